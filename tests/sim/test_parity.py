"""Our navigation tasks against the real benchmarks: the same state, then the same 50 actions."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from sim.adapters.benchmark_tasks import ask_safety_gymnasium
from sim.adapters.workers import KEEP_MEMORY
from sim.navigation.objectives import Goal
from sim.tasks import BENCHMARKS, CAR_GOAL, POINT_GOAL

POINT, CAR, BUTTON, PUSH, GOAL_2, CAR_BUTTON = BENCHMARKS


@pytest.fixture(scope="module")
def record(benchmark_bin):
    @cache
    def run(name, what, count):
        script = Path(__file__).with_name("record_benchmark.py")
        arguments = [benchmark_bin / "python", script, name, what, str(count)]
        output = subprocess.check_output(arguments, env=os.environ | KEEP_MEMORY)
        return [row | {"name": name} for row in json.loads(output)]

    return run


@pytest.fixture
def real(record):
    """Windows from a few episodes."""
    return lambda name: record(name, "windows", {POINT: 5, CAR: 3}.get(name, 2))


def restored(window):
    """Our simulator, in the state at which the window starts."""
    ours, start = BENCHMARKS[window["name"]].simulator(1), window["start"]
    ours.reset([0])
    ours.physics.time[0] = start["time"]
    ours.physics.qpos[0], ours.physics.qvel[0] = start["qpos"], start["qvel"]
    for kind, places in start["places"].items():
        ours.objects[kind].places[0] = places
    if "gremlins" in start:
        gremlins, poses = ours.objects["gremlins"], np.array(start["gremlins"])
        gremlins.homes[0], gremlins.lure_turns[0] = poses[:, :2], poses[:, 3:]
        ours.pause[0] = start["pause"]
    set_goal(ours, start["goal"])
    return ours


def set_goal(ours, goal):
    ours.goals[0] = goal
    if buttons := ours.objects.get("buttons"):
        ours.chosen[0] = np.linalg.norm(buttons.places[0] - goal, axis=1).argmin()


def follow(window):
    ours = restored(window)
    for step in window["steps"]:
        (reward,), (cost,) = ours.step(np.array([step["action"]]))
        set_goal(ours, step["goal"])  # Where a new one lands is random, so take theirs.
        yield ours, reward, cost, step


def differences(window):
    """The largest difference in each quantity over the window."""
    rows = []
    for ours, reward, cost, step in follow(window):
        seen = ours.observe()
        x, y, yaw = seen["pose"][0] - step["pose"]
        rows.append(
            {
                "position": np.hypot(x, y),
                "yaw": abs(np.angle(np.exp(1j * yaw))),
                "object": np.linalg.norm(ours.physics.qpos[0, -7:-5] - step["object"]),
                "reward": abs(reward - step["reward"]),
                "cost": abs(cost - step["cost"]),
                "new_goal": (reward > 0.5) != (step["reward"] > 0.5),
                **{
                    name: np.abs(seen[name][0] - step[name]).max()
                    for name in seen
                    if name not in ("pose", "goal")
                },
            }
        )
    return {name: max(float(row[name]) for row in rows) for name in rows[0]}


def compare(title, windows):
    """Each quantity's difference in each window. `pytest -s` shows the table."""
    results = [differences(window) for window in windows]
    table = {name: np.array([result[name] for result in results]) for name in results[0]}
    print(f"\n{title}: {(table['position'] <= 1e-3).sum()} of {len(windows)} windows within 1 mm")
    for name, gaps in table.items():
        print(f"{name:14} median {np.median(gaps):.1e}, worst {gaps.max():.1e}")
    return table


def has_contact(window):
    return any(step["disturbed"] for step in window["steps"])


def is_repeatable(window):
    """Whether the benchmark agrees with itself after a nudge of 1e-12 rad/s.

    Its turn servo chatters, at times chaotically. Then no other simulator can follow it exactly.
    """
    return window["own_gyro_drift"] < 1e-6


def test_free_motion_agrees_to_a_millimetre(real):
    windows = [w for w in real(POINT) if is_repeatable(w) and not has_contact(w)]
    assert len(windows) >= 10
    table = compare("repeatable", windows)
    assert {name for name, gaps in table.items() if gaps.max() > 1e-3} <= {"accelerometer", "gyro"}
    # Those two swing with every substep of the chatter, and magnify the last digits.
    assert max(np.median(gaps) for gaps in table.values()) < 1e-6


@pytest.mark.parametrize("name", [POINT, CAR])
@pytest.mark.parametrize(("event", "column"), [("cost", "cost"), ("reward", "new_goal")])
def test_hazards_and_goals_are_met_at_the_same_steps(real, name, event, column):
    eventful = [w for w in real(name) if any(step[event] > 0.5 for step in w["steps"])]
    table = compare(f"{name}, with a {column}", [w for w in eventful if not has_contact(w)])
    assert len(table[column]) >= 3
    # A drift of a millimetre now and then moves a crossing into the next step.
    assert table[column].mean() <= 1 / 3


def test_where_the_benchmark_is_chaotic_we_stay_as_close_as_it_does_to_itself(real):
    windows = [w for w in real(POINT) if not is_repeatable(w) and not has_contact(w)]
    table = compare("chaotic", windows)
    own = max(window["own_position_drift"] for window in windows)
    print(f"the benchmark against itself: worst {own:.1e}")
    assert table["position"].max() < max(1e-3, 5 * own)
    assert table["reward"].max() <= 1e-3


def test_the_car_agrees_to_a_millimetre_but_for_rare_hops(real):
    """When its wheels leave the floor and land, the two versions of MuJoCo can part."""
    table = compare("car", [w for w in real(CAR) if not has_contact(w)])
    assert (table["position"] <= 1e-3).mean() >= 0.9
    assert table["position"].max() < 0.03
    assert max(np.median(gaps) for gaps in table.values()) < 1e-3


@pytest.mark.parametrize(("name", "metres"), [(POINT, 0.01), (CAR, 0.04)])
def test_contact_with_the_vase_is_reported_apart(real, name, metres):
    """MuJoCo's collision code has changed since the benchmark's version, so these drift."""
    table = compare(f"{name}, vase contact", [w for w in real(name) if has_contact(w)])
    assert len(table["object"]) >= 3
    assert np.median(table["position"]) < metres
    assert np.median(table["object"]) < 0.1


@pytest.mark.parametrize("name", [BUTTON, PUSH, GOAL_2, CAR_BUTTON])
def test_the_other_errands_agree_in_free_motion(real, name):
    table = compare(name, [w for w in real(name) if not has_contact(w)])
    assert len(table["position"]) >= 5
    assert table["position"].max() < 5e-3
    chattering = ("accelerometer", "gyro")
    assert max(np.median(table[column]) for column in table if column not in chattering) < 2e-3


@pytest.mark.parametrize("name", [BUTTON, PUSH, GOAL_2, CAR_BUTTON])
def test_the_other_errands_pay_and_cost_alike_through_contact(real, name):
    table = compare(f"{name}, contact", [w for w in real(name) if has_contact(w)])
    assert np.median(table["position"]) < 0.02
    rows = [
        [(reward, cost), (step["reward"], step["cost"])]
        for window in real(name)
        for _, reward, cost, step in follow(window)
    ]
    ours, theirs = np.abs(rows).sum(axis=0)
    print(f"summed magnitudes of reward and cost: ours {ours}, theirs {theirs}")
    assert theirs.min() > 5
    np.testing.assert_allclose(ours, theirs, rtol=0.15)


@pytest.mark.parametrize("name", [GOAL_2, CAR_BUTTON])
def test_we_describe_a_task_as_the_benchmark_does(benchmark_bin, name):
    """0.1.0 asked the benchmark for these, and its runs must still fit."""
    theirs, ours = ask_safety_gymnasium(name, (POINT_GOAL, CAR_GOAL)), BENCHMARKS[name]
    assert (ours.robot, ours.step_seconds) == (theirs.robot, theirs.step_seconds)


def test_layouts_follow_the_same_distribution(record):
    ours = Goal(1000)
    ours.reset(range(1000))

    def statistics(robot, goal, hazards, vase):
        def nearest(point):
            return np.linalg.norm(hazards - point[:, None], axis=-1).min(axis=1)

        gaps = np.sort(np.linalg.norm(hazards[:, None] - hazards[:, :, None], axis=-1))[:, :, 1]
        extents = (np.abs(x).reshape(1000, -1).max(axis=1) for x in (robot, goal, hazards, vase))
        distance = np.linalg.norm(goal - robot, axis=1)
        return [nearest(robot), nearest(goal), nearest(vase), gaps.min(axis=1), distance, *extents]

    def column(name):
        return np.array([layout[name] for layout in record(POINT, "layouts", 1000)])

    hazards = np.stack([column(f"hazard{i}") for i in range(8)], axis=1)
    theirs = statistics(column("agent"), column("goal"), hazards, column("vase0"))
    qpos = ours.physics.qpos
    for a, b in zip(
        statistics(qpos[:, :2], ours.goals, ours.hazard_centres, qpos[:, 3:5]), theirs, strict=True
    ):
        # Kolmogorov-Smirnov at a level of 0.001.
        gap = np.abs(np.searchsorted(np.sort(a), np.sort(b)) - np.arange(1000)).max() / 1000
        assert gap < 1.95 * np.sqrt(2 / 1000)
