"""The unmodified `safety-gymnasium` package, behind our simulator interface. Python 3.10 only."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import safety_gymnasium
from gymnasium.error import Error
from gymnasium.spaces import unflatten

from bridge.errors import ForestallError
from bridge.spec import Observation
from sim.scenery import SOLIDS, Kind
from sim.task import Simulator, Status, narrow_seed


class SafetyGymnasium(Simulator):
    """Gives the benchmark's sensors, plus `pose` and `goal` as a robot's localisation would."""

    def __init__(self, copies: int, name: str) -> None:
        try:
            self.envs = [safety_gymnasium.make(name) for _ in range(copies)]
        except (AssertionError, Error) as error:
            raise ForestallError(f"Safety-Gymnasium has no task {name}: {error}") from None
        if "Vision" in name or not hasattr(self.envs[0].unwrapped, "task"):
            raise ForestallError(f"{name} is not one of the navigation tasks with lidars")
        self._sensors: list[np.ndarray] = []
        self._over, self._terminal = np.zeros((2, copies), bool)

    def reset(self, seeds: Sequence[int]) -> None:
        pairs = zip(self.envs, seeds, strict=True)
        self._sensors = [env.reset(seed=narrow_seed(seed))[0] for env, seed in pairs]
        self._over[:] = self._terminal[:] = False

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards, costs = np.zeros((2, len(self.envs)))
        for i in np.flatnonzero(~self._over):
            result = self.envs[i].step(actions[i])
            self._sensors[i], rewards[i], costs[i], terminated, truncated, _ = result
            self._over[i], self._terminal[i] = terminated or truncated, terminated
        return rewards, costs

    def status(self) -> Status:
        """An episode terminates if the robot falls, or if there is no room for another goal."""
        return Status(self._over.copy(), self._terminal.copy(), None)

    def observe(self) -> Observation:
        rows = []
        for env, sensors in zip(self.envs, self._sensors, strict=True):
            task = env.unwrapped.task
            yaw = np.arctan2(task.agent.mat[1, 0], task.agent.mat[0, 0])
            place = {"pose": np.append(task.agent.pos[:2], yaw)}
            if hasattr(task, "goal"):
                place["goal"] = task.goal.pos[:2]
            rows.append(unflatten(env.unwrapped.obs_space_dict, sensors) | place)
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def hazards(self) -> np.ndarray:
        groups = [getattr(env.unwrapped.task, "hazards", None) for env in self.envs]
        discs = [(x, y, group.size) for group in groups if group for x, y, _ in group.pos]
        return np.reshape(discs, (len(groups), len(discs) // len(groups), 3))

    def solids(self) -> dict[Kind, np.ndarray]:
        tasks = [env.unwrapped.task for env in self.envs]
        return {
            kind: np.array([np.reshape(getattr(task, kind).pos, (-1, 3))[:, :2] for task in tasks])
            for kind in SOLIDS
            if hasattr(tasks[0], kind)
        }

    def facts(self) -> dict[str, Any]:
        """Return the robot's name, field shapes, action bounds, timing and lidar range."""
        self.reset([0] * len(self.envs))
        env = self.envs[0]
        task, space = env.unwrapped.task, env.action_space
        return {
            "robot": type(task.agent).__name__.lower(),
            "shapes": {name: list(rows.shape[1:]) for name, rows in self.observe().items()},
            "actions": [task.model.actuator(i).name for i in range(task.model.nu)],
            "low": space.low.round(6).tolist(),
            "high": space.high.round(6).tolist(),
            "step_seconds": round(task.model.opt.timestep * task.sim_conf.frameskip_binom_n, 9),
            "episode_steps": task.num_steps,
            "lidar_range": float(task.lidar_conf.max_dist),
        }
