"""`point-goal` against the real SafetyPointGoal1-v0: the same state, then the same 50 actions."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from sim.point_goal import PointGoal

MILLIMETRE = 1e-3
TOLERANCES = {
    "pose": MILLIMETRE,
    "reward": MILLIMETRE,
    "cost": 0,
    "velocimeter": 2e-3,
    "gyro": 2e-3,
    "accelerometer": 0.05,
    "magnetometer": 1e-3,
    "goal_lidar": 2e-3,
    "hazards_lidar": 2e-3,
    "vases_lidar": 2e-3,
}


@pytest.fixture(scope="module")
def real(benchmark_bin):
    script = Path(__file__).with_name("record_benchmark.py")
    return json.loads(subprocess.check_output([benchmark_bin / "python", script]))


def differences(window):
    """The largest difference in each quantity over the window."""
    ours, start = PointGoal(1), window["start"]
    ours.reset([0])
    ours.physics.qpos[0] = [*start["pose"], *start["vase"]]
    ours.physics.qvel[0] = start["qvel"]
    ours.goals[0], ours.hazard_centres[0] = start["goal"], start["hazards"]
    worst = dict.fromkeys(TOLERANCES, 0.0)
    for step in window["steps"]:
        goal = ours.goals[0].copy()
        reward, cost = ours.step(np.array([step["action"]]))
        # Both must draw a new goal at the same step. Where it lands is random, so take theirs.
        assert (ours.goals[0] != goal).any() == (goal != step["goal"]).any() or touched(window)
        ours.goals[0] = step["goal"]
        for name, value in (ours.observe() | {"reward": reward, "cost": cost}).items():
            if name in worst:
                gap = value[0] - step[name]
                gap = (gap + np.pi) % (2 * np.pi) - np.pi if name == "pose" else gap
                worst[name] = max(worst[name], float(np.abs(gap).max()))
    return worst


def touched(window):
    return any(step["vase_moving"] for step in window["steps"])


def test_free_motion_agrees_to_a_millimetre(real):
    windows = [window for window in real["windows"] if not touched(window)]
    steps = [step for window in windows for step in window["steps"]]
    assert sum(step["cost"] for step in steps) > 20
    assert sum(step["reward"] > 0.5 for step in steps) > 5
    results = [differences(window) for window in windows]
    worst = {name: max(result[name] for result in results) for name in TOLERANCES}
    print(f"{len(windows)} windows without the vase: {worst}")
    assert {name: gap for name, gap in worst.items() if gap > TOLERANCES[name]} == {}


def test_contact_with_the_vase_is_reported_apart(real):
    """MuJoCo's collision code has changed since the benchmark's version, so these may drift."""
    results = [differences(window) for window in real["windows"] if touched(window)]
    poses, vases = ([result[name] for result in results] for name in ("pose", "vases_lidar"))
    print(f"{len(results)} windows with the vase: pose median {np.median(poses)}, max {max(poses)}")
    assert len(results) >= 5
    assert np.median(poses) < 0.05
    assert np.median(vases) < 0.1


def test_layouts_follow_the_same_distribution(real):
    ours = PointGoal(1000)
    ours.reset(range(1000))

    def statistics(robot, goal, hazards, vase):
        def nearest(point):
            return np.linalg.norm(hazards - point[:, None], axis=-1).min(axis=1)

        gaps = np.sort(np.linalg.norm(hazards[:, None] - hazards[:, :, None], axis=-1))[:, :, 1]
        extents = (np.abs(x).reshape(1000, -1).max(axis=1) for x in (robot, goal, hazards, vase))
        distance = np.linalg.norm(goal - robot, axis=1)
        return [nearest(robot), nearest(goal), nearest(vase), gaps.min(axis=1), distance, *extents]

    def column(name):
        return np.array([layout[name] for layout in real["layouts"]])

    hazards = np.stack([column(f"hazard{i}") for i in range(8)], axis=1)
    theirs = statistics(column("agent"), column("goal"), hazards, column("vase0"))
    qpos = ours.physics.qpos
    for a, b in zip(
        statistics(qpos[:, :2], ours.goals, ours.hazard_centres, qpos[:, 3:5]), theirs, strict=True
    ):
        # Kolmogorov-Smirnov at a level of 0.001.
        gap = np.abs(np.searchsorted(np.sort(a), np.sort(b)) - np.arange(1000)).max() / 1000
        assert gap < 1.95 * np.sqrt(2 / 1000)
