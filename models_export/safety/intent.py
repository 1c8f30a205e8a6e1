"""Where another controller wants to go, as far as its actions tell."""

import math

import torch
from torch import Tensor, nn

from models_export.safety import frames
from models_export.safety.limits import Limits

_AIM = 1.0
"""How far away the target is taken to lie, in reaches."""
_TURN_SECONDS = 0.17
"""A controller is taken to want the heading that its turn gives in this long."""
_SMOOTHING_SECONDS = 0.08
_SATURATED = 0.8
"""A turn above this share of the greatest tells only on which side the target lies."""
_IDLE = 0.05
"""A drive below this share of the top speed tells no direction."""


class IntentEstimator(nn.Module):
    """Its memory is the target, and the direction in which the controller last drove."""

    memory_size = 4
    gains: Tensor

    def __init__(self, limits: Limits) -> None:
        super().__init__()
        motion, self.distance = limits.motion, _AIM * limits.reach
        self.register_buffer("gains", torch.tensor(motion.gains))
        self.idle, self.periods = _IDLE * motion.stride, _TURN_SECONDS / limits.period
        self.saturated = _SATURATED * min(motion.turn, float(self.gains[:, 2].abs().sum()))
        self.share = 1 - math.exp(-limits.period / _SMOOTHING_SECONDS)

    def forward(self, effort: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Take in a (1, A) action less the rest action.

        Returns the (1, 2) target and direction of driving, and whether it drives at all.
        """
        before, facing = memory[None].split(2, dim=1)
        drive, turn = (effort @ self.gains).split([2, 1], dim=1)
        driving = frames.length(drive) > self.idle
        facing = torch.where(driving, drive / frames.length(drive), facing)
        angle = turn * self.periods
        wanted = frames.rotate(facing, angle.cos(), angle.sin())
        beyond = turn * frames.cross(wanted, before) > 0
        target = before + self.share * (self.distance * wanted - before)
        target = torch.where(beyond & (turn.abs() > self.saturated), before, target)
        return target * (self.distance / frames.length(target)), facing, driving[0, 0]
