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
    """Like the reward, summed over the action repeat."""
    unsafe: Tensor
    """Whether the place where the decision ended had a cost."""


class Arena:
    def __init__(self, task: Task, copies: int) -> None:
        self.task, self.copies = task, copies
        self._simulator = task.simulator(copies)

    def reset(self, seeds: Sequence[int]) -> dict[str, Tensor]:
        self._simulator.reset(seeds)
        return self._observe()

    def step(self, actions: Tensor) -> Outcome:
        held = actions.numpy(force=True)
        results = np.array([self._simulator.step(held) for _ in range(self.task.action_repeat)])
        rewards, costs = _tensor(results).unbind(dim=1)
        return Outcome(self._observe(), rewards.sum(dim=0), costs.sum(dim=0), costs[-1] > 0)

    def _observe(self) -> dict[str, Tensor]:
        return {name: _tensor(value) for name, value in self._simulator.observe().items()}


def _tensor(array: np.ndarray) -> Tensor:
    return torch.as_tensor(array, dtype=None if array.dtype == np.uint8 else torch.float32)
