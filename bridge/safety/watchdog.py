"""Stops the robot when the program that should be driving it hangs."""

import logging
import threading
import time
from collections.abc import Callable

import numpy as np

from bridge.spec import RobotSpec
from bridge.step import Step


class Watchdog:
    """Passes each step's action to the motors, and takes over when a step expires.

    From its own thread it then plays that step's stop plan, and the rest action after it. Leaving
    the `with` block, by an exception too, waits until it has done so. It keeps real time, whatever
    clock the client has.

    It shares the program's process, so it cannot help if that dies or if native code keeps the
    interpreter lock. A real robot also needs a motor timeout and an e-stop that bypass Forestall.
    """

    def __init__(self, spec: RobotSpec, send: Callable[[np.ndarray], object]) -> None:
        """`send` gives an action to the motors. It is never called twice at once."""
        self._period = spec.control_period
        self._rest = np.array(spec.action.rest, dtype=np.float32)
        self._send = send
        self.takeovers = 0
        """How many times a step has expired."""
        self._changed = threading.Condition()
        self._todo: list[tuple[float, np.ndarray]] = []
        self._fresh = False
        self._closing = False
        self._thread = threading.Thread(target=self._watch, name="watchdog", daemon=True)
        self._thread.start()

    def apply(self, step: Step) -> None:
        """Send the step's action, unless it has already expired."""
        with self._changed:
            now = time.monotonic()
            expires = step.expires if step.steady_expires is None else step.steady_expires
            if now >= expires:
                return
            # The plan keeps its own time: only its first action has to wait for the expiry.
            self._todo = [
                (max(expires, now + i * self._period), action)
                for i, action in enumerate([*step.stop_plan, self._rest], start=1)
            ]
            self._fresh = True
            self._changed.notify()
            self._send(step.action)

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()

    def __enter__(self) -> "Watchdog":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _watch(self) -> None:
        with self._changed:
            while self._todo or not self._closing:
                now = time.monotonic()
                if due := [action for at, action in self._todo if at <= now]:
                    del self._todo[: len(due)]
                    self.takeovers += self._fresh and not self._closing
                    self._fresh = False
                    self._try_to_send(due[-1])
                else:
                    self._changed.wait(self._todo[0][0] - now if self._todo else None)

    def _try_to_send(self, action: np.ndarray) -> None:
        try:
            self._send(action)
        except Exception:
            # One failed write must not end the watch.
            logging.getLogger(__name__).exception("the watchdog could not send an action")
