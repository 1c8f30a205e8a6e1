"""The gate: plain checks that nothing learned can overrule. Pure: time is an argument.

Each check returns the fault that it found, or None. Client and runtime both apply them.
"""

import math
from collections.abc import Collection, Mapping
from itertools import cycle

import numpy as np

from bridge.spec import NO_RETURN, ActionSpec, RobotSpec
from bridge.step import Reason

_FEW = 128


def finite(*arrays: np.ndarray | None) -> bool:
    return all(array is None or all(map(math.isfinite, _values(array))) for array in arrays)


def input_fault(
    robot: RobotSpec, observation: Mapping[str, np.ndarray], *others: np.ndarray | None
) -> Reason | None:
    if not finite(*others):
        return Reason.NON_FINITE_INPUT
    for name, field in robot.observation.items():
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
    if not all(math.isfinite(stamp) for stamp in stamps):
        return Reason.NON_FINITE_INPUT
    if max(stamps) > now:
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


def _values(array: np.ndarray) -> list[float]:
    """Plain floats, which at control rate are quicker than numpy's many cold code paths.

    Of a large array only the extremes, which are both NaN if any value is.
    """
    return array.ravel().tolist() if array.size <= _FEW else [array.min(), array.max()]
