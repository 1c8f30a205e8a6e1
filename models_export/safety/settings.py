"""What a user may tell the safety layer. What depends on the robot is measured: see limits.py."""

import math
from dataclasses import dataclass, replace

from bridge.errors import ForestallError

MAX_AGE = 0.3
"""Seconds by which a field may lag behind the newest, and still be aligned with it."""
_FEWEST_STEPS, _MOST_STEPS = 3, 200
_USUAL_LOOKAHEAD = (14, 0.56)
"""Control periods or seconds, whichever is longer."""
_USUAL_HORIZON = (32, 1.28)
_BRAKING_SHARE = 0.55
"""The most of the lookahead that braking from top speed may take."""
_PEOPLE_SECONDS = 2.0
"""The least lookahead of a robot with a footprint, which must get out of people's way in time."""


@dataclass(frozen=True)
class ShieldSettings:
    risk_limit: float = 0.1
    """The highest probability of being in a hazard that is not yet unsafe."""
    margin: float = 0.0
    """Metres to keep from every hazard. The models' measured error is kept if it is more."""
    lookahead_seconds: float | None = None
    """How far ahead each step is imagined. By default it follows from how the robot brakes."""
    horizon_seconds: float | None = None
    """How far ahead a check may ask. By default it is 32 control periods, or 1.28 s if longer."""
    reaction: int | None = None
    """For how many of its own decisions a controller is taken to keep to an action. By default
    it is a fifth of the lookahead."""
    max_delay: float = 0.2
    """The longest action delay to make up for, in seconds."""

    def lookahead_steps(self, period: float, braking_seconds: float = 0.0) -> int:
        """Return the control periods that a step imagines, for a robot that brakes this slowly."""
        periods, seconds = _USUAL_LOOKAHEAD
        needed = min(braking_seconds / _BRAKING_SHARE, _MOST_STEPS / 2 * period)
        usual = max(periods * period, seconds, needed)
        return _steps("lookahead", self.lookahead_seconds or usual, period)

    def among_people(self, period: float, braking_seconds: float) -> "ShieldSettings":
        """Return them with the longer default lookahead of a robot that has a footprint."""
        usual = max(_PEOPLE_SECONDS, 2.5 * braking_seconds, 2 * _FEWEST_STEPS * period)
        seconds = self.lookahead_seconds or min(usual, _MOST_STEPS * period)
        return replace(self, lookahead_seconds=seconds)

    def reaction_steps(self, lookahead: int) -> int:
        return min(self.reaction or max(1, round(lookahead / 5)), lookahead - 1)

    def horizon_steps(self, period: float, lookahead: int = 0) -> int:
        """Return the control periods that a check imagines, which cover a step's lookahead."""
        periods, seconds = _USUAL_HORIZON
        usual = min(max(periods * period, seconds), _MOST_STEPS * period)
        return max(lookahead, _steps("horizon", self.horizon_seconds or usual, period))


def _steps(name: str, seconds: float, period: float) -> int:
    if not _FEWEST_STEPS <= (steps := math.ceil(seconds / period - 1e-6)) <= _MOST_STEPS:
        raise ForestallError(
            f"the shield's {name} must be {_FEWEST_STEPS} to {_MOST_STEPS} control periods of "
            f"{period:g} s, and {seconds:g} s is {steps}"
        )
    return steps
