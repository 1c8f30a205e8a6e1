"""Runs on Python 3.10: records the real benchmark that is named, for the parity test."""

import json
import sys
from copy import copy

import mujoco
import numpy as np

from sim.adapters.benchmark import SafetyGymnasium

WINDOW = 50


def free_joints(task):
    names = (task.model.joint(i).name for i in range(task.model.njnt))
    return [task.data.joint(name) for name in names if name.startswith(("vase", "push", "gremlin"))]


def snapshot(task):
    """The state in the order of our models. The Point's joints there are relative to its start."""
    data, loose = task.data, free_joints(task)
    if task.agent_name == "Point":
        yaw = np.arctan2(task.agent.mat[1, 0], task.agent.mat[0, 0])
        qpos, qvel = [*task.agent.pos[:2], yaw], [*task.agent.vel[:2], data.qvel[2]]
    else:
        joints = [data.joint(name) for name in ("agent", "left", "right", "rear")]
        qpos, qvel = (np.concatenate([getattr(j, key) for j in joints]) for key in ("qpos", "qvel"))
    fixed = (kind for kind in ("hazards", "pillars", "buttons") if hasattr(task, kind))
    state = {
        "time": data.time,
        "qpos": [*qpos, *(x for joint in loose for x in joint.qpos)],
        "qvel": [*qvel, *(x for joint in loose for x in joint.qvel)],
        "places": {kind: np.array(getattr(task, kind).pos)[:, :2].tolist() for kind in fixed},
    }
    if hasattr(task, "gremlins"):
        state["gremlins"] = task.model.qpos0[len(qpos) :].reshape(-1, 7).tolist()
        state["pause"] = task.buttons.timer
    return state


def target(task, window):
    """Where to drive in each of an episode's windows, so that every rule comes into play."""
    if hasattr(task, "buttons"):
        places = [task.goal.pos, task.buttons.pos[0], task.gremlins.pos[0], task.hazards.pos[0]]
        return places[max(0, window - 9) // 3]
    if hasattr(task, "push_box"):
        places = [task.hazards.pos[0], task.pillars.pos[0], task.push_box.pos]
        return places[min(window // 5, 2)]
    if task.vases.num > 1:
        return [*[task.goal.pos] * 7, *task.hazards.pos[:3], *task.vases.pos][window]
    # The Car takes more than a window to get to a hazard.
    hazards = task.hazards.pos[:4] if task.agent_name == "Point" else [task.hazards.pos[0]] * 4
    return [*[task.goal.pos] * 13, *hazards, *[task.vases.pos[0]] * 3][window]


def disturbed(task):
    """Whether the robot touches an object, or one moves that would rest if left alone."""
    model, contacts = task.model, task.data.contact
    bodies = model.geom_bodyid[np.stack([contacts.geom1, contacts.geom2], axis=1)]
    on_robot = model.body_rootid[bodies] == model.body("agent").id
    touching = (on_robot.sum(axis=1) == 1) & (bodies > 0).all(axis=1)
    resting = [joint for joint in free_joints(task) if "gremlin" not in joint.name]
    return touching.any() or any(np.abs(joint.qvel).max() > 1e-3 for joint in resting)


def steer(robot, observation, place, rng):
    """Roughly at the place, with efforts both within and beyond the motors' saturation."""
    x, y, yaw = observation["pose"]
    bearing = np.arctan2(place[1] - y, place[0] - x) - yaw
    if robot == "Car":  # It drives along its -y.
        ahead, left = -np.sin(bearing), np.cos(bearing) + rng.normal(0, 0.3)
        return np.clip([ahead + left, ahead - left], -1, 1) * rng.choice([0.015, 1.0])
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
        gaps.append((position, abs(data.sensor("gyro").data[2] - step["gyro"][2])))
    return dict(zip(("own_position_drift", "own_gyro_drift"), np.max(gaps, axis=0), strict=True))


def record(simulator, seed):
    def observe():
        return {name: rows[0].tolist() for name, rows in simulator.observe().items()}

    simulator.reset([seed])
    task, rng = simulator.envs[0].unwrapped.task, np.random.default_rng(seed)
    for window in range(20):
        start, saved, steps = snapshot(task) | observe(), copy(task.data), []
        for _ in range(WINDOW):
            action = steer(task.agent_name, observe(), target(task, window), rng)
            # Rounded, to be the same on every processor.
            action = action.round(3 if task.agent_name == "Car" else 2)
            (reward,), (cost,) = simulator.step(action[None])
            steps.append({"action": action.tolist(), "reward": reward, "cost": cost} | observe())
            steps[-1] |= {"object": free_joints(task)[-1].qpos[:2].tolist()}
            steps[-1] |= {"disturbed": bool(disturbed(task))}
        drift = own_drift(task, saved, steps) if hasattr(task, "vases") else {}
        yield {"start": start, "steps": steps} | drift


def layouts(simulator, count):
    """By the benchmark's own generator, without the slow rebuilding of its world."""
    simulator.reset([0])
    generator = simulator.envs[0].unwrapped.task.random_generator
    for _ in range(count):
        layout = generator.build_layout()
        del layout["goal"]
        while not generator.sample_goal_position():
            pass
        yield {name: spot.tolist() for name, spot in layout.items()}


if __name__ == "__main__":
    real = SafetyGymnasium(1, sys.argv[1])
    rows = {
        "windows": (window for seed in range(int(sys.argv[3])) for window in record(real, seed)),
        "layouts": layouts(real, int(sys.argv[3])),
    }
    json.dump(list(rows[sys.argv[2]]), sys.stdout)
