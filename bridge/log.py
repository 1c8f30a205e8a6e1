"""A recording of a robot that no runtime serves yet, for `training fit` to learn from."""

import time
from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from bridge.errors import ForestallError
from bridge.recording import Header, Recorder
from bridge.spec import RobotSpec, as_number

_PATIENCE = 0.25
"""The share of a control period for which `write` waits for a slow disk."""


class Log:
    """A new MCAP file, which holds every step even if the program never closes it."""

    def __init__(self, path: str | Path, robot: RobotSpec) -> None:
        robot.check()
        self._robot, self._recorder = robot, Recorder(Path(path), Header(robot), lossless=True)
        self._seq = self._after = 0
        self._closed = False

    def write(
        self,
        observation: Mapping[str, ArrayLike],
        action: ArrayLike,
        *,
        cost: float = 0.0,
        stamp: float | None = None,
    ) -> None:
        """Call it once in each control period. Raises if the disk is full or has failed.

        Args:
            observation: Named arrays. Fields that the robot's description lacks are ignored.
            action: What the robot does from this observation until the next.
            cost: Above zero if the robot is now somewhere unsafe, as when its bumper is pressed.
            stamp: When the sensors were read, in seconds on any steady clock; by default now.
        """
        if self._closed:
            raise ForestallError(f"the log {self._recorder.path} is closed")
        request = {
            "observation": self._robot.conform(observation),
            "stamp": time.monotonic() if stamp is None else as_number("stamp", stamp),
            "cost": as_number("cost", 1 * cost),  # Or a bool.
            "seq": self._seq + 1,
            "after": self._after,
        }
        self._recorder.write(0, request, {"action": self._robot.action.conform("action", action)})
        self._seq = self._after = self._seq + 1
        self._recorder.flush(_PATIENCE * self._robot.control_period)
        self._raise_failure()

    def reset(self) -> None:
        """The next step does not follow from the last, as when the robot has been carried."""
        self._after = 0

    def close(self) -> None:
        """Wait until every step is on the disk. Raises if some could not be written."""
        self._closed = True
        self._recorder.close()
        self._raise_failure()

    def __enter__(self) -> "Log":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _raise_failure(self) -> None:
        if failure := self._recorder.failure:
            raise ForestallError(f"the log {self._recorder.path} ends early: {failure}")
