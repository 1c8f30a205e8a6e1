"""What the robot does when it has no fresh answer. Pure: time is an argument."""

import math
import threading

import numpy as np

from bridge.spec import RobotSpec
from bridge.step import Reason, Step, Verdict

_MISSES = {Reason.TIMEOUT, Reason.BAD_REPLY, Reason.REFUSED}


class Failsafe:
    """Keeps the last stop plan, counts missed replies, and holds the latch."""

    def __init__(self, robot: RobotSpec, max_misses: int) -> None:
        self._period = robot.control_period
        self._rest = np.array(robot.action.rest, dtype=np.float32)
        self._max_misses = max_misses
        self._misses = 0
        self._planned_at = 0.0
        self._plan = np.empty((0, robot.action.size), dtype=np.float32)
        self._lock = threading.Lock()
        self.latch: Reason | None = None
        self.stops = 0
        """How many times a stop has been asked for."""

    def accept(self, stop_plan: np.ndarray, asked_at: float) -> None:
        """Take the plan of a good reply."""
        self._plan, self._planned_at, self._misses = stop_plan.copy(), asked_at, 0

    def drop_plan(self) -> None:
        """For when the robot is no longer where the plan imagined it."""
        self._plan = self._plan[:0]

    def stop(self, reason: Reason) -> None:
        """Latch. The first cause is the one that is kept."""
        with self._lock:
            self.latch = self.latch or reason
            self.stops += 1

    def rearm(self, stops: int) -> None:
        """Clear the latch, unless another stop has come since the caller read `stops`."""
        with self._lock:
            if stops == self.stops:
                self.latch, self._misses = None, 0

    def fall_back(self, reason: Reason, asked_at: float, expires: float) -> Step:
        if reason is Reason.SERVER_RESTARTED:
            self.stop(reason)
        if reason in _MISSES:
            self._misses += 1
            if self._misses >= self._max_misses:
                self.stop(Reason.REPEATED_MISSES)

        # The plan starts one period after its request. Rounding absorbs the loop's jitter.
        periods = math.floor((asked_at - self._planned_at) / self._period + 0.5)
        remaining = self._plan[max(0, periods - 1) :]
        return Step(
            action=(remaining[0] if len(remaining) else self._rest).copy(),
            subgoal=None,
            verdict=Verdict.UNKNOWN,
            risk=1.0,
            intervened=False,
            fallback=True,
            latched=self.latch is not None,
            expires=expires,
            reason=reason,
            stop_plan=remaining[1:].copy(),
        )
