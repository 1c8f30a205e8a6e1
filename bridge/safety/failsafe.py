"""What the robot does when it has no fresh answer. Pure: time is an argument."""

import math
import threading
from typing import NamedTuple

import numpy as np

from bridge.spec import RobotSpec
from bridge.step import Reason, Step, Verdict

_MISSES = {Reason.TIMEOUT, Reason.BAD_REPLY, Reason.REFUSED}


class Instant(NamedTuple):
    """One moment, in seconds on two clocks."""

    robot: float
    """The client's clock, which may jump, stall or run at a simulator's pace."""
    steady: float
    """`time.monotonic()`."""

    def after(self, seconds: float) -> "Instant":
        return Instant(self.robot + seconds, self.steady + seconds)


class StopPlan:
    """The actions that follow one reply, and how far the robot has got through them.

    Its age is counted on both clocks, and the higher count holds, so that no fault of the robot's
    clock can lengthen it.
    """

    def __init__(self, actions: np.ndarray, period: float, asked_at: Instant) -> None:
        self._actions, self._period, self._last = actions, period, asked_at
        self._robot_age = self._steady_age = 0.0

    def remaining(self, now: Instant) -> np.ndarray:
        """Return the (periods, actions) rows that are still to run, of which the first is due."""
        robot, steady = now.robot - self._last.robot, now.steady - self._last.steady
        self._last = now
        if 0 < robot < math.inf:
            self._robot_age += robot
            # A simulator may be slower than real time, and must not skip rows for that.
            self._steady_age += min(steady, self._period)
        else:
            self._steady_age += max(steady, self._period)
        # The plan starts one period after its request. Rounding absorbs the loop's jitter.
        periods = math.floor(max(self._robot_age, self._steady_age) / self._period + 0.5)
        return self._actions[max(0, periods - 1) :]


class Failsafe:
    """Keeps the last stop plan, counts missed replies, and holds the latch."""

    def __init__(self, robot: RobotSpec, max_misses: int) -> None:
        self._period = robot.control_period
        self._rest = np.array([robot.action.rest], dtype=np.float32)
        self._max_misses = max_misses
        self._misses = 0
        self._plan: StopPlan | None = None
        self._lock = threading.Lock()
        self.latch: Reason | None = None
        self.last_stop = object()
        """A token that every stop replaces."""

    def accept(self, stop_plan: np.ndarray, asked_at: Instant) -> None:
        """Take the plan of a good reply."""
        self._plan, self._misses = StopPlan(stop_plan.copy(), self._period, asked_at), 0

    def drop_plan(self) -> None:
        """Forget the plan, because the robot is no longer where the plan imagined it."""
        self._plan = None

    def stop(self, reason: Reason) -> None:
        """Latch a stop. The first cause is the one that is kept."""
        with self._lock:
            self.latch, self.last_stop = self.latch or reason, object()

    def rearm(self, last_stop: object) -> None:
        """Clear the latch, unless another stop has come since the caller read `last_stop`."""
        with self._lock:
            if last_stop is self.last_stop:
                self.latch, self._misses = None, 0

    def fall_back(self, reason: Reason, now: Instant, expires: Instant) -> Step:
        """Return the stop plan's action for this moment or, past its end, the rest action."""
        if reason is Reason.SERVER_RESTARTED:
            self.stop(reason)
        if reason in _MISSES:
            self._misses += 1
            if self._misses >= self._max_misses:
                self.stop(Reason.REPEATED_MISSES)

        remaining = self._plan.remaining(now) if self._plan else self._rest
        return Step(
            action=(remaining if len(remaining) else self._rest)[0].copy(),
            subgoal=None,
            verdict=Verdict.UNKNOWN,
            risk=1.0,
            intervened=False,
            fallback=True,
            latched=self.latch is not None,
            expires=expires.robot,
            reason=reason,
            stop_plan=remaining[1:].copy(),
            steady_expires=expires.steady,
        )
