"""What another controller wants, guessed from the twists that it asks for.

One that has been turned aside slows down to turn back, and a turn at its limit says only that it is
far off. What it wanted before then still holds.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from models_export.safety import frames
from models_export.safety.interfaces import Precedent

_TURN_SECONDS = 0.55
"""It is taken to want the heading that its turn gives in this long."""
_ASIDE, _SATURATED = 0.1, 0.9
"""The shares of the top turn rate above which it is turning back, and is at its limit."""
_WIDEST = 2.0
"""Radians."""
_FADING = 0.9
"""The share of its cruising speed that is remembered after a second."""


class Intent(NamedTuple):
    heading: Tensor
    """(1,): radians from the robot's own."""
    speed: Tensor
    """(1,): m/s."""

    @classmethod
    def guess(cls, asked: Tensor, precedent: Precedent, top_turn: float) -> "Intent":
        """Take the (1, 3) twist that it asks for now."""
        heading, cruise = precedent.intent.split(1)
        speed, turn = frames.magnitude(asked[:, :2]), asked[:, 2]
        aside = (precedent.intervened > 0) & (turn * heading > _ASIDE * top_turn * heading.abs())
        further = aside & (heading.abs() > _TURN_SECONDS * turn.abs())
        saturated = turn.abs() > _SATURATED * top_turn
        return cls(
            torch.where(further & saturated, heading, _TURN_SECONDS * turn),
            torch.where(aside, torch.maximum(speed, cruise), speed),
        )

    def remembered(self, motion: Tensor, seconds: float) -> Tensor:
        """Return it as (2,), as it holds after a (1, 3) motion that takes so long."""
        heading = (self.heading - motion[:, 2]).clamp(-_WIDEST, _WIDEST)
        return torch.cat([heading, _FADING**seconds * self.speed])
