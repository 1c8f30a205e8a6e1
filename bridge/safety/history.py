"""The latest actions: those that the client returned, and those that the robot really took."""

from collections import deque

import numpy as np

from bridge.safety.gate import ROUNDING
from bridge.spec import RobotSpec


class History:
    def __init__(self, robot: RobotSpec, delay: float) -> None:
        rest, depth = np.array(robot.action.rest, np.float32), robot.periods(delay)
        low, high = robot.action.bounds
        self._tolerance = ROUNDING * (high - low)
        # With a delay, the action that ran last may be any of these.
        self._returned = deque([rest] * (depth + 1), maxlen=depth + 1)
        self.in_flight = deque([rest] * max(1, depth), maxlen=max(1, depth))
        """Oldest first. Without a delay it holds just the last action."""
        self._foreign: np.ndarray | None = None

    def add(self, action: np.ndarray) -> None:
        self._returned.append(action.copy())
        self.in_flight.append(self._returned[-1])

    def correct(self, applied: np.ndarray) -> bool:
        """Note the action that really ran last. True if someone else must have commanded it."""
        ours = (np.abs(applied - np.array(self._returned)) <= self._tolerance).all(axis=1).any()
        # A joystick that is held still stays foreign when one of our own actions comes near it.
        ours &= self._foreign is None or not np.array_equal(applied, self._foreign)
        self._foreign = None if ours else applied.copy()
        if not ours or len(self._returned) == 1:
            self.in_flight[-1] = applied.copy()
        return not ours
