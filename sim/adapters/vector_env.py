"""Many copies of a Gymnasium environment, behind our simulator interface."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bridge.errors import DescriptionError
from bridge.spec import Observation, RobotSpec
from sim.task import Simulator, Status, narrow_seed


class VectorEnv(Simulator):
    def __init__(
        self,
        copies: int,
        make_env: Callable[[], Any],
        read: Callable[[Any], Observation],
        robot: RobotSpec,
    ) -> None:
        self._envs, self._read, self._robot = [make_env() for _ in range(copies)], read, robot
        self._latest: list[Any] = []
        self._over, self._terminal, self._success = np.zeros((3, copies), bool)
        self._tells_success = False

    def reset(self, seeds: Sequence[int]) -> None:
        pairs = zip(self._envs, seeds, strict=True)
        self._latest = [env.reset(seed=narrow_seed(seed))[0] for env, seed in pairs]
        self._over[:] = self._terminal[:] = self._success[:] = False

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards, costs = np.zeros((2, len(self._envs)))
        actions = actions.astype(np.float32).clip(*self._robot.action.bounds)
        for i in np.flatnonzero(~self._over):
            self._latest[i], reward, *cost, terminated, truncated, info = self._envs[i].step(
                actions[i]
            )
            rewards[i], costs[i] = _signals(reward, cost[0] if cost else info.get("cost"))
            self._over[i], self._terminal[i] = terminated or truncated, terminated
            self._success[i] |= bool(info.get("is_success"))
            self._tells_success |= "is_success" in info
        return rewards, costs

    def observe(self) -> Observation:
        rows = [self._read(observation) for observation in self._latest]
        return {
            name: np.array([row[name] for row in rows], field.dtype)
            for name, field in self._robot.observation.items()
        }

    def status(self) -> Status:
        success = self._success.copy() if self._tells_success else None
        return Status(self._over.copy(), self._terminal.copy(), success)


def _signals(reward: Any, cost: Any) -> tuple[float, float]:
    if cost is None:
        raise DescriptionError('the environment\'s step gives neither info["cost"] nor six values')
    if not (math.isfinite(reward) and 0 <= cost < math.inf):
        raise DescriptionError(
            f"the environment gave the reward {reward} and the cost {cost}; "
            "both must be finite, and the cost zero or more"
        )
    return reward, cost
