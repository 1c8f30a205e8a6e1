import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from bridge import Reason, Step, Verdict, Watchdog

REST = [-1, 0.5]


def step(action, lifetime, plan=((10, 1), (20, 2))):
    expires, plan = time.monotonic() + lifetime, np.array(plan).reshape(-1, 2)
    return Step(
        np.array(action), None, Verdict.SAFE, 0, False, False, False, expires, Reason.OK, plan
    )


class Motors:
    def __init__(self):
        self.sent, self.times, self.resting = [], [], threading.Event()

    def __call__(self, action):
        self.sent.append(action.tolist())
        self.times.append(time.monotonic())
        if self.sent[-1] == REST:
            self.resting.set()


@pytest.fixture
def slow_robot(toy_robot):
    return replace(toy_robot, control_period=0.3)


def test_it_plays_the_stop_plan_while_the_program_hangs(slow_robot):
    motors = Motors()
    with Watchdog(slow_robot, motors) as watchdog:
        watchdog.apply(last := step([1, 1], lifetime=0.35))
        assert motors.resting.wait(10)
        assert watchdog.takeovers == 1
    assert motors.sent == [[1, 1], [10, 1], [20, 2], REST]
    assert motors.times[1] >= last.expires


def test_it_keeps_out_of_the_way_of_a_live_program(toy_robot):
    motors = Motors()
    with Watchdog(toy_robot, motors) as watchdog:
        for i in range(5):
            watchdog.apply(step([i, 0], lifetime=60))
            time.sleep(0.05)
        assert motors.sent == [[i, 0] for i in range(5)]
        watchdog.apply(step([5, 0], lifetime=0.2))
    assert watchdog.takeovers == 0


def test_an_expired_step_is_not_applied(toy_robot):
    motors = Motors()
    with Watchdog(toy_robot, motors) as watchdog:
        watchdog.apply(step([1, 1], lifetime=-0.001))
    assert motors.sent == []


def test_a_crash_of_the_program_ends_at_rest_even_if_a_write_fails(slow_robot):
    motors = Motors()

    def flaky(action):
        if action[0] == 10:
            raise OSError("the bus is busy")
        motors(action)

    with pytest.raises(ZeroDivisionError), Watchdog(slow_robot, flaky) as watchdog:
        watchdog.apply(step([1, 1], lifetime=0.35))
        raise ZeroDivisionError
    assert motors.sent == [[1, 1], [20, 2], REST]
