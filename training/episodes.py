"""Episodes played for their data, and not for their score."""

from typing import NamedTuple

import torch
from torch import Tensor

_WINDOWS = 2000


class Episodes(NamedTuple):
    """Each tensor is (decisions, episodes, ...)."""

    observation: dict[str, Tensor]
    actions: Tensor
    """In the robot's units."""
    cost: Tensor
    """Of the period that follows the observation."""
    states: Tensor | None = None
    """The graph's state before each observation, where a check depends on the past."""

    def windows(self, steps: int) -> tuple[Tensor, Tensor]:
        """Random stretches: their (steps, count) times, and the (count) episodes that hold them."""
        decisions, count = self.cost.shape
        starts = torch.randint(1, decisions - steps, (_WINDOWS,))
        return starts + torch.arange(steps)[:, None], torch.randint(count, (_WINDOWS,))


def hold_random_actions(actions: Tensor, hold: int) -> Tensor:
    """Redraw only now and then: white noise averages out before a wheeled robot gets anywhere."""
    redraw = torch.rand(len(actions), 1) < 1 / hold
    return torch.where(redraw, 2 * torch.rand_like(actions) - 1, actions)
