"""A task's simulator as a learner meets it: in tensors, one decision at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sim.task import Task


class Outcome(NamedTuple):
    observation: dict[str, Tensor]
    reward: Tensor
    cost: Tensor
    """The cost, which like the reward is summed over the action repeat."""
    unsafe: Tensor
    """Whether the place where the decision ended had a cost."""
    live: Tensor
    """Whether the episode was still running when the decision began. If not, ignore the row."""
    over: Tensor
    terminal: Tensor
    """Whether the episode terminated, so that no further reward could have followed."""


class TorchVecEnv:
    def __init__(self, task: Task, copies: int) -> None:
        self.task, self.copies = task, copies
        self._simulator = task.simulator(copies)

    def reset(self, seeds: Sequence[int]) -> dict[str, Tensor]:
        self._simulator.reset(seeds)
        self._over = torch.zeros(self.copies, dtype=torch.bool)
        return self._observe()

    def step(self, actions: Tensor) -> Outcome:
        held = actions.numpy(force=True)
        results = np.array([self._simulator.step(held) for _ in range(self.task.action_repeat)])
        rewards, costs = _tensor(results).unbind(dim=1)
        live, terminal, unsafe = ~self._over, self._over, costs[-1] > 0
        if status := self._simulator.status():
            self._over, terminal = torch.as_tensor(status.over), torch.as_tensor(status.terminal)
            unsafe |= self._over & costs.any(dim=0)  # A crash may cut the action repeat short.
        reward, cost = rewards.sum(dim=0), costs.sum(dim=0)
        return Outcome(self._observe(), reward, cost, unsafe, live, self._over, terminal)

    def _observe(self) -> dict[str, Tensor]:
        return {name: _tensor(value) for name, value in self._simulator.observe().items()}


def _tensor(array: np.ndarray) -> Tensor:
    return torch.as_tensor(array, dtype=None if array.dtype == np.uint8 else torch.float32)
