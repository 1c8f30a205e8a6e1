"""What a request's stamps say: how old each field is, and how long ago the last step was."""

import math
from typing import NamedTuple

import numpy as np

from bridge.errors import FaultError
from bridge.spec import Field, RobotSpec
from bridge.step import Reason
from bridge.transport.protocol import Message, take

_NEGLIGIBLE = 0.1
"""The share of a control period below which an age is not worth aligning."""


class Timing(NamedTuple):
    ages: np.ndarray | None
    """For each field, the seconds by which it is older than `delay` allows for. None if none is."""
    sensed: float | None
    """The moment from which `delay` counts, on the client's clock, if the client gave stamps."""
    stamps: list[float] | None = None
    """Of each field, if the client gave them singly."""

    def since(self, earlier: float | None) -> float:
        """Return the seconds since an earlier step's `sensed`, or 0 if they are not known."""
        if self.sensed is None or earlier is None:
            return 0.0
        return min(max(self.sensed - earlier, 0.0), 60.0)


def read_timing(request: Message, robot: RobotSpec, delay: float) -> Timing:
    """The delay counts from the newest reading, but no action begins before it is asked for."""
    oldest, sent = (take(request, key, int | float, optional=True) for key in ("stamp", "sent"))
    if oldest is None or sent is None:
        return Timing(None, None)
    stamps = [oldest] * len(robot.observation)
    if "stamps" in request:
        stamps = (
            Field((len(stamps),), dtype="float64").conform("stamps", request["stamps"]).tolist()
        )
    if not math.isfinite(sent + sum(stamps)):
        raise FaultError(Reason.NON_FINITE_INPUT)
    # A goal is no reading, and is as good however old it is.
    goal = robot.roles and robot.roles.goal
    readings = {
        name: stamp for name, stamp in zip(robot.observation, stamps, strict=True) if name != goal
    }
    sensed = max(*readings.values(), sent - delay)
    ages = [min(sensed - readings.get(name, sensed), 1e3) for name in robot.observation]
    late = max(ages) > _NEGLIGIBLE * robot.control_period
    return Timing(
        np.array(ages, np.float32) if late else None,
        sensed,
        stamps if "stamps" in request else None,
    )
