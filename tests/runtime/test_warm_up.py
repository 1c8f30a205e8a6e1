"""Warming the caches comes just before a paced step, and leaves no trace."""

import numpy as np
import pytest

from bridge.step import Shield
from bridge.transport import protocol
from runtime.policy import Policy
from runtime.service import Service
from runtime.warm_up import WarmUpTimer

PERIOD = 0.04


def test_it_ends_just_before_each_paced_step_though_some_are_held_up():
    timer, rng = WarmUpTimer(PERIOD), np.random.default_rng(0)
    for tick in range(100):
        timer.stepped(tick * PERIOD + 0.002 * (rng.random() < 0.1))
        if tick > 1:
            assert timer.due + 0.002 == pytest.approx((tick + 1) * PERIOD, abs=0.001)
        timer.warmed(0.002)


@pytest.mark.parametrize("interval", [0.001, PERIOD / 2, 3 * PERIOD])
def test_steps_off_the_schedule_get_none(interval):
    timer = WarmUpTimer(PERIOD)
    for tick in range(10):
        timer.stepped(tick * interval)
        assert timer.due is None


def test_it_pauses_while_it_would_take_much_of_the_period():
    timer, offered = WarmUpTimer(PERIOD), []
    timer.warmed(PERIOD / 2)
    for tick in range(10):
        timer.stepped(tick * PERIOD)
        offered.append(timer.due is not None)
    assert offered == sorted(offered)
    assert (offered[2], offered[-1]) == (False, True)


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
