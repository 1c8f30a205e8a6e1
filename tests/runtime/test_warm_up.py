"""Warming the caches comes just before a paced step, and leaves no trace."""

import numpy as np
import pytest

from bridge.step import Shield
from bridge.transport import protocol
from runtime.policy import Policy
from runtime.service import Service
from runtime.warm_up import WarmUpTimer

PERIOD = 0.04


def test_it_has_time_to_end_before_each_paced_step_though_some_are_held_up():
    timer, rng = WarmUpTimer(PERIOD), np.random.default_rng(0)
    timer.next(-PERIOD, 0.002)
    for tick in range(100):
        seconds = rng.choice([0.002, 0.005])
        due = timer.next(tick * PERIOD + 0.002 * (rng.random() < 0.1), seconds)
        assert seconds < (tick + 1) * PERIOD - due < 2 * seconds


@pytest.mark.parametrize("interval", [0.001, PERIOD / 2, 3 * PERIOD])
def test_steps_off_the_schedule_get_none(interval):
    timer = WarmUpTimer(PERIOD)
    assert not any(timer.next(1 + tick * interval, 0.002) for tick in range(10))


def test_a_step_that_took_much_of_the_period_is_not_repeated():
    timer, seconds = WarmUpTimer(PERIOD), [0.002, 0.002, PERIOD / 2, 0.002]
    offered = [timer.next(tick * PERIOD, one) is not None for tick, one in enumerate(seconds)]
    assert offered == [False, True, False, True]


def test_a_rehearsal_changes_no_state_and_is_not_counted(toy_file, toy_robot, toy_sees):
    service = Service(Policy(toy_file), Shield.ON)
    common = {"v": 1, "client": 16 * "a", "instance": service.info.instance}

    def act(seq):
        seen = toy_robot.conform(toy_sees())
        return common | {"op": "act", "seq": seq, "after": seq - 1, "observation": seen}

    service.handle(act(1))
    service.rehearse(act(2))
    service.rehearse(act(3))
    assert protocol.decode(service.handle(act(2)))["action"][0] == 2
    status = protocol.decode(service.handle(common | {"op": "status", "seq": 9}))
    assert status["steps"] == 2
