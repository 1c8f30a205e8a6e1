"""The safe first policy, which the paper assumes and does not give.

Holding still would be safe, and would teach the model neither motion nor hazards. Any motion that
does not yet avoid them breaks the budget. So only some robots move, and only for a while. The
others stay where they start, which is safer than wherever a drive happens to end.
"""

import math

import torch
from torch import Tensor

from training.rl.episodes import hold_random_actions

_STEADIER = 4
"""A random action lasts this many times longer inside a hazard, where dithering is costly."""


class FirstPolicy:
    """Lets a driver act until a round has spent its allowance. It reads nothing but the cost.

    Then all robots rest, and any that has a cost drives at full effort until it is clear.
    """

    def __init__(
        self, robots: int, rest: Tensor, hold: int, allowance: float, share: float
    ) -> None:
        """The driver gets this `share` of the robots.

        The `allowance` is for each of all the robots, on average, in the units of `last_cost`.
        """
        self._rest, self._hold, self._allowance = rest, hold, allowance
        self._random = 2 * torch.rand(robots, len(rest)) - 1
        self._chosen = torch.arange(robots)[:, None] < math.ceil(share * robots)
        self._spent, self._driven = 0.0, 0.0

    @property
    def driving(self) -> bool:
        return self._spent < self._allowance

    @property
    def cost_rate(self) -> float:
        """The mean cost of a decision that the driver made."""
        return self._spent / (self._driven or 1)

    def act(self, last_cost: Tensor, proposal: Tensor | None) -> Tensor:
        """Return actions (robots, A) in [-1, 1]. Without a proposal, the driver is random."""
        if self.driving:
            self._spent += float(last_cost.mean())
            self._driven += float(self._chosen.float().mean())
        costing = last_cost[:, None] > 0
        steady, restless = (
            hold_random_actions(self._random, n * self._hold) for n in (_STEADIER, 1)
        )
        self._random = torch.where(costing, steady, restless)
        parked = torch.where(costing, self._random.sign(), self._rest)
        driven = self._random if proposal is None else proposal
        return torch.where(self._chosen & self.driving, driven, parked)
