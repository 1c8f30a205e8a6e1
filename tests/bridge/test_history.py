import numpy as np
import pytest

from bridge import ActionSpec, RobotSpec
from bridge.safety.history import History

ROBOT = RobotSpec("cart", {}, ActionSpec(("a", "b"), (0, 0), (100, 100), (0, 0)), 1.0)


def after(delay, *speeds):
    history = History(ROBOT, delay)
    for speed in speeds:
        history.add(np.float32([speed, 0]))
    return history


def in_flight(history):
    return [action[0] for action in history.in_flight]


def test_a_robot_starts_with_rest_actions_in_flight():
    assert (in_flight(after(0)), in_flight(after(0, 10)), in_flight(after(2))) == (
        [0],
        [10],
        [0, 0],
    )
    assert after(0).in_flight[0].dtype == np.float32
    assert not after(1, 10).correct(np.float32([0, 0]))


@pytest.mark.parametrize(
    ("delay", "applied", "foreign", "then"),
    [
        (0, [31, 0], False, [31]),
        (0, [31.1, 0], True, [np.float32(31.1)]),
        (0, [30, 5], True, [30]),
        (0, [20, 0], True, [20]),
        (1, [20, 0], False, [30]),
        (1, [10, 0], True, [10]),
        (2, [10, 0], False, [20, 30]),
        (2, [50, 0], True, [20, 50]),
    ],
)
def test_what_ran_is_foreign_unless_it_may_be_one_of_ours(delay, applied, foreign, then):
    history = after(delay, 10, 20, 30)
    assert history.correct(np.float32(applied)) == foreign
    assert in_flight(history) == then


def test_a_joystick_that_is_held_still_stays_foreign():
    history, verdicts = after(0), []
    for ours, applied in ((10, 50), (50, 50), (60, 60), (60, 60)):
        history.add(np.float32([ours, 0]))
        verdicts.append(history.correct(np.float32([applied, 0])))
    assert verdicts == [True, True, False, False]
