"""The unmodified `safety-gymnasium` package, behind our simulator interface. Python 3.10 only."""

from collections.abc import Sequence

import numpy as np
import safety_gymnasium
from gymnasium.spaces import unflatten

from bridge.spec import Observation


class SafetyGymnasium:
    """Its own sensors, plus `pose` and `goal`, which a real robot's localisation would give."""

    def __init__(self, copies: int, name: str) -> None:
        self.envs = [safety_gymnasium.make(name) for _ in range(copies)]
        self._sensors: list[np.ndarray] = []

    def reset(self, seeds: Sequence[int]) -> None:
        pairs = zip(self.envs, seeds, strict=True)
        self._sensors = [env.reset(seed=seed)[0] for env, seed in pairs]

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards, costs = np.zeros((2, len(self.envs)))
        for i, (env, action) in enumerate(zip(self.envs, actions, strict=True)):
            if not env.unwrapped.done:  # It ends an episode early if it has no room for a goal.
                self._sensors[i], rewards[i], costs[i], *_ = env.step(action)
        return rewards, costs

    def observe(self) -> Observation:
        rows = []
        for env, sensors in zip(self.envs, self._sensors, strict=True):
            task = env.unwrapped.task
            yaw = np.arctan2(task.agent.mat[1, 0], task.agent.mat[0, 0])
            place = {"pose": np.append(task.agent.pos[:2], yaw), "goal": task.goal.pos[:2]}
            rows.append(unflatten(env.unwrapped.obs_space_dict, sensors) | place)
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def hazards(self) -> np.ndarray:
        groups = [env.unwrapped.task.hazards for env in self.envs]
        return np.array([[(x, y, group.size) for x, y, _ in group.pos] for group in groups])
