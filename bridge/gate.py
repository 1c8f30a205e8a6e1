"""The gate: plain checks that nothing learned can overrule. Pure: time is an argument.

Each check returns the fault that it found, or None. Client and runtime both apply them.
"""

import math
from collections.abc import Collection, Mapping

import numpy as np

from bridge.spec import ActionSpec, RobotSpec
from bridge.step import Reason


def finite(*arrays: np.ndarray | None) -> bool:
    return all(array is None or np.isfinite(array).all() for array in arrays)


def input_fault(
    robot: RobotSpec, observation: Mapping[str, np.ndarray], *others: np.ndarray | None
) -> Reason | None:
    if not finite(*others):
        return Reason.NON_FINITE_INPUT
    for name, field in robot.observation.items():
        # Both extremes are NaN if any value is.
        least, most = float(observation[name].min()), float(observation[name].max())
        if not (math.isfinite(least) and math.isfinite(most)):
            return Reason.NON_FINITE_INPUT
        if field.low is not None and least < np.float32(field.low):
            return Reason.OUT_OF_RANGE
        if field.high is not None and most > np.float32(field.high):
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
    rows = np.vstack(actions)
    low, high = spec.bounds
    # Written so that NaN fails.
    return None if ((rows >= low) & (rows <= high)).all() else Reason.BAD_OUTPUT
