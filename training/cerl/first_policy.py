"""The safe first policy, which the paper assumes and does not give.

Holding still would be safe, and would teach the model neither motion nor hazards. A slow drift
costs most, since it stays long in each hazard. So it wanders briskly until it meets one.
"""

import torch
from torch import Tensor

from training.episodes import hold_random_actions


class FirstPolicy:
    """It reads nothing but the cost: after the first, it drives on until it is clear, and rests."""

    def __init__(self, robots: int, rest: Tensor, hold: int) -> None:
        self._rest, self._hold = rest, hold
        self._action = 2 * torch.rand(robots, len(rest)) - 1
        self._struck = torch.zeros(robots, 1, dtype=torch.bool)

    def act(self, last_cost: Tensor) -> Tensor:
        costing = last_cost[:, None] > 0
        self._struck |= costing
        self._action = hold_random_actions(self._action, self._hold)
        calm = torch.where(self._struck, self._rest, self._action)
        return torch.where(costing, self._action.sign(), calm)
