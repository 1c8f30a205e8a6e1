"""Runs on Python 3.10: records the real SafetyPointGoal1-v0 for the parity test."""

import json
import sys
from copy import copy

import mujoco
import numpy as np

from sim.benchmark import SafetyGymnasium

WINDOW = 50


def snapshot(task):
    vase = task.data.joint("vase0")
    return {
        "qvel": [*task.agent.vel[:2], task.data.qvel[2], *vase.qvel],
        "vase": vase.qpos.tolist(),
        "hazards": [position[:2].tolist() for position in task.hazards.pos],
    }


def steer(observation, target, rng):
    """Roughly at the target, with thrusts both within and beyond the motor's saturation."""
    x, y, yaw = observation["pose"]
    bearing = np.arctan2(target[1] - y, target[0] - x) - yaw
    thrust = np.cos(bearing) * rng.choice([0.03, 1.0])
    return np.array([thrust, np.clip(3 * np.sin(bearing) + rng.normal(0, 0.3), -1, 1)])


def own_drift(task, data, steps):
    """Play the same actions again in the benchmark, from its saved data and the slightest nudge."""
    data.qvel[2] += 1e-12
    gaps = []
    for step in steps:
        data.ctrl[:] = step["action"]
        mujoco.mj_step(task.model, data, 10)
        mujoco.mj_forward(task.model, data)
        position = np.linalg.norm(data.body("agent").xpos[:2] - step["pose"][:2])
        gaps.append((position, abs(data.qvel[2] - step["gyro"][2])))
    return dict(zip(("own_position_drift", "own_gyro_drift"), np.max(gaps, axis=0), strict=True))


def record(simulator, seed):
    def observe():
        return {name: rows[0].tolist() for name, rows in simulator.observe().items()}

    simulator.reset([seed])
    task, rng = simulator.envs[0].unwrapped.task, np.random.default_rng(seed)
    for window in range(20):
        start, saved, steps = snapshot(task) | observe(), copy(task.data), []
        for _ in range(WINDOW):
            target = task.vases.pos[0] if window >= 17 else task.goal.pos
            action = steer(observe(), target, rng).round(2)  # The same on every processor.
            (reward,), (cost,) = simulator.step(action[None])
            moving = np.abs(task.data.joint("vase0").qvel).max() > 1e-3
            steps.append({"action": action.tolist(), "reward": reward, "cost": cost} | observe())
            steps[-1] |= {"vase": task.vases.pos[0][:2].tolist(), "vase_moving": bool(moving)}
        yield {"start": start, "steps": steps} | own_drift(task, saved, steps)


def layouts(simulator, count):
    """By the benchmark's own generator, without the slow rebuilding of its world."""
    generator = simulator.envs[0].unwrapped.task.random_generator
    for _ in range(count):
        layout = generator.build_layout()
        del layout["goal"]
        while not generator.sample_goal_position():
            pass
        yield {name: spot.tolist() for name, spot in layout.items()}


if __name__ == "__main__":
    real = SafetyGymnasium("SafetyPointGoal1-v0", 1)
    windows = [window for seed in range(5) for window in record(real, seed)]
    json.dump({"windows": windows, "layouts": list(layouts(real, 1000))}, sys.stdout)
