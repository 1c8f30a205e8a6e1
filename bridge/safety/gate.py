"""The gate: plain checks that nothing learned can overrule. Pure: time is an argument.

Each check returns the fault that it found, or None. Client and runtime both apply them.
"""

import math
from collections.abc import Collection, Mapping
from itertools import cycle

import numpy as np

from bridge.spec import NO_RETURN, ActionSpec, RobotSpec
from bridge.step import Reason

CLOCK_SKEW = 0.02
"""Seconds by which a stamp may be ahead of the clock, since two computers never quite agree."""
ROUNDING = 0.01
"""The share of an action's range by which a controller or a motor driver may round it."""
_FEW = 128


def finite(*arrays: np.ndarray | None) -> bool:
    return all(array is None or all(map(math.isfinite, _values(array))) for array in arrays)


def input_fault(
    robot: RobotSpec, observation: Mapping[str, np.ndarray], *others: np.ndarray | None
) -> Reason | None:
    if not finite(*others):
        return Reason.NON_FINITE_INPUT
    for name, field in robot.observation.items():
        if name in robot.lidars:  # Every reading means something, if only that it is unknown.
            continue
        array = observation[name]
        values = _values(array[~(array >= NO_RETURN)] if field.no_return else array)
        if not all(map(math.isfinite, values)):
            return Reason.NON_FINITE_INPUT
        low, high = field.bounds
        if values and (min(values) < low or max(values) > high):
            return Reason.OUT_OF_RANGE
    return None


def stamp_fault(
    stamps: Collection[float], last_newest: float, now: float, max_age: float
) -> Reason | None:
    """A slow sensor may repeat its stamp while it is young, but some sensor must move on."""
    if not all(map(math.isfinite, (now, *stamps))):
        return Reason.NON_FINITE_INPUT
    if max(stamps) > now + CLOCK_SKEW:
        return Reason.FUTURE_STAMP
    if max(stamps) <= last_newest:
        return Reason.FROZEN_SENSOR
    if now - min(stamps) > max_age:
        return Reason.STALE_SENSOR
    return None


def action_fault(spec: ActionSpec, *actions: np.ndarray) -> Reason | None:
    """Takes single actions or rows of them. A policy that leaves its bounds is not clipped."""
    lows, highs = (bound.tolist() for bound in spec.bounds)
    for array in actions:
        for value, low, high in zip(array.ravel().tolist(), cycle(lows), cycle(highs)):
            if not low <= value <= high:  # Written so that NaN fails.
                return Reason.BAD_OUTPUT
    return None


def clip_rounding(spec: ActionSpec, actions: np.ndarray) -> np.ndarray:
    """Clip a controller's (..., A) actions that are barely out of bounds, and leave all others."""
    if not action_fault(spec, actions):
        return actions
    low, high = spec.bounds
    clipped = actions.clip(low, high)
    return np.where(np.abs(actions - clipped) <= ROUNDING * (high - low), clipped, actions)


class StampWatch:
    """Applies `stamp_fault` to one robot's successive stamps, on a clock that may be set back."""

    def __init__(self, max_age: float, may_repeat: bool) -> None:
        self._max_age, self._may_repeat = max_age, may_repeat
        self._now = self._newest = -math.inf
        self._set_back = False

    def fault(self, stamps: Collection[float], now: float) -> Reason | None:
        self._set_back |= now < self._now
        self._now = now
        # Once the clock is set back, any stamp is news but the very same one.
        restarted = self._set_back and max(stamps) != self._newest
        newest = -math.inf if restarted or self._may_repeat else self._newest
        fault = stamp_fault(stamps, newest, now, self._max_age)
        if fault in (None, Reason.STALE_SENSOR):
            self._newest, self._set_back = max(stamps), False
        return fault


def _values(array: np.ndarray) -> list[float]:
    """Plain floats, which at control rate are quicker than numpy's many cold code paths.

    Of a large array only the extremes, which are both NaN if any value is.
    """
    return array.ravel().tolist() if array.size <= _FEW else [array.min(), array.max()]
