import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from bridge import Reason, Step, Verdict, Watchdog
from bridge.safety import watchdog as watchdog_module

REST = [-1, 0.5]


def step(action, expires, **others):
    plan = np.array([(10, 1), (20, 2)])
    flags = (False, False, False)
    return Step(np.array(action), None, Verdict.SAFE, 0, *flags, expires, Reason.OK, plan, **others)


class Motors:
    def __init__(self, clock=time.monotonic):
        self.sent, self.times, self.resting, self._clock = [], [], threading.Event(), clock

    def __call__(self, action):
        self.sent.append(action.tolist())
        self.times.append(self._clock())
        self.last, self.thread = action, threading.current_thread()
        if self.sent[-1] == REST:
            self.resting.set()


@pytest.fixture
def slow_robot(toy_robot):
    return replace(toy_robot, control_period=0.25)


@pytest.fixture
def instant(clock, monkeypatch):
    """Makes every wait of the watchdog's pass at once, on a clock that starts at 100."""

    class Condition(threading.Condition):
        def wait(self, timeout=None):
            if timeout is None:
                super().wait()
            else:
                clock.now += max(timeout + clock.lateness, 1 / 64)

    clock.lateness = 0
    monkeypatch.setattr(watchdog_module, "time", SimpleNamespace(monotonic=clock))
    fake = SimpleNamespace(Condition=Condition, Thread=threading.Thread)
    monkeypatch.setattr(watchdog_module, "threading", fake)
    return clock


def test_it_plays_the_stop_plan_while_the_program_hangs(slow_robot):
    motors = Motors()
    with Watchdog(slow_robot, motors) as watchdog:
        watchdog.apply(last := step([1, 1], time.monotonic() + 0.3))
        assert motors.resting.wait(10)
        assert watchdog.takeovers == 1
    assert (motors.sent[0], motors.sent[-1]) == ([1, 1], REST)
    assert motors.times[1] >= last.expires
    assert (motors.last.dtype, motors.thread.name, motors.thread.daemon) == ("f4", "watchdog", True)


@pytest.mark.parametrize(
    "expiry", [{"expires": 100.375}, {"expires": 2e9, "steady_expires": 100.375}], ids=len
)
def test_only_the_plans_first_action_waits_for_the_expiry(slow_robot, instant, expiry):
    motors = Motors(instant)
    with Watchdog(slow_robot, motors) as watchdog:
        watchdog.apply(step([1, 1], **expiry))
        assert motors.resting.wait(10)
    assert motors.sent == [[1, 1], [10, 1], [20, 2], REST]
    assert motors.times == [100, 100.375, 100.5, 100.75]


def test_when_it_wakes_late_it_skips_what_is_past(slow_robot, instant):
    motors, instant.lateness = Motors(instant), 0.25
    with Watchdog(slow_robot, motors) as watchdog:
        watchdog.apply(step([1, 1], 100.375))
    assert motors.sent == [[1, 1], [20, 2], REST]


def test_each_expiry_is_one_takeover(slow_robot, instant):
    motors = Motors(instant)
    with Watchdog(slow_robot, motors) as watchdog:
        for _ in range(2):
            motors.resting.clear()
            watchdog.apply(step([1, 1], instant.now + 0.375))
            assert motors.resting.wait(10)
    assert watchdog.takeovers == 2


def test_it_keeps_out_of_the_way_of_a_live_program(toy_robot):
    motors = Motors()
    with Watchdog(toy_robot, motors) as watchdog:
        for i in range(5):
            watchdog.apply(step([i, 0], time.monotonic() + 60))
            time.sleep(0.05)
        assert motors.sent == [[i, 0] for i in range(5)]
        watchdog.apply(step([5, 0], time.monotonic() + 0.2))
    assert watchdog.takeovers == 0


def test_an_expired_step_is_not_applied(toy_robot, instant):
    motors = Motors()
    with Watchdog(toy_robot, motors) as watchdog:
        watchdog.apply(step([1, 1], instant.now))
    assert motors.sent == []


def test_a_crash_of_the_program_ends_at_rest_even_if_a_write_fails(slow_robot, instant, caplog):
    motors = Motors()

    def flaky(action):
        if action[0] == 10:
            raise OSError("the bus is busy")
        motors(action)

    with pytest.raises(ZeroDivisionError), Watchdog(slow_robot, flaky) as watchdog:
        watchdog.apply(step([1, 1], 100.375))
        raise ZeroDivisionError
    assert motors.sent == [[1, 1], [20, 2], REST]
    (record,) = caplog.records
    assert record.name == watchdog_module.__name__
    assert record.message == "the watchdog could not send an action"
