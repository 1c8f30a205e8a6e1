import math
from dataclasses import replace

import numpy as np
import pytest

from bridge import Field, Reason, Roles, Scan
from bridge.safety import gate
from bridge.spec import NO_RETURN


def above(x):
    return np.nextafter(np.float32(x), np.float32(np.inf))


def below(x):
    return np.nextafter(np.float32(x), np.float32(-np.inf))


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (0.0, None),
        (1.0, None),
        (below(0.0), Reason.OUT_OF_RANGE),
        (above(1.0), Reason.OUT_OF_RANGE),
        (math.nan, Reason.NON_FINITE_INPUT),
        (math.inf, Reason.NON_FINITE_INPUT),
        (-math.inf, Reason.NON_FINITE_INPUT),
    ],
)
@pytest.mark.parametrize("index", [0, 1])
def test_a_field_is_held_to_its_range(toy_robot, toy_sees, index, value, fault):
    observation = toy_robot.conform(toy_sees())
    observation["level"][index] = value
    assert gate.input_fault(toy_robot, observation) is fault


@pytest.mark.parametrize(("value", "fault"), [(2, "out_of_range"), (math.nan, "non_finite_input")])
def test_a_large_field_is_checked_too(toy_robot, value, fault):
    robot = replace(toy_robot, observation={"scan": Field((720,), "m", "body", high=1.1)})
    scan = np.full(720, 1.1, np.float32)
    assert gate.input_fault(robot, {"scan": scan}) is None
    scan[333] = value
    assert gate.input_fault(robot, {"scan": scan}) == fault


def test_a_double_too_large_for_a_float_is_not_finite(toy_robot, toy_sees):
    observation = toy_robot.conform(toy_sees(echo=1e300))
    assert gate.input_fault(toy_robot, observation) is Reason.NON_FINITE_INPUT


@pytest.mark.parametrize(
    ("action", "allowed"),
    [
        ((-1, -300), True),
        ((1e6, 300), True),
        ((below(-1), 0), False),
        ((above(1e6), 0), False),
        ((0, below(-300)), False),
        ((0, above(300)), False),
        ((math.nan, 0), False),
        ((0, math.inf), False),
    ],
)
def test_actions_and_plans_are_held_to_their_bounds(toy_robot, action, allowed):
    action, fine = np.float32(action), np.zeros(2, np.float32)
    expected = None if allowed else Reason.BAD_OUTPUT
    assert gate.action_fault(toy_robot.action, action) is expected
    assert gate.action_fault(toy_robot.action, fine, np.stack([fine, action])) is expected


@pytest.mark.parametrize(
    ("stamps", "fault"),
    [
        ([10.0], None),
        ([10.0, 9.0], None),
        ([10.0, math.nextafter(9.0, 0)], Reason.STALE_SENSOR),
        ([10.02], None),
        ([9.9, math.nextafter(10.02, 11)], Reason.FUTURE_STAMP),
        ([math.nextafter(9.5, 10)], None),
        ([9.5], Reason.FROZEN_SENSOR),
        ([9.4, 9.5], Reason.FROZEN_SENSOR),
        ([10.0, math.nan], Reason.NON_FINITE_INPUT),
    ],
)
def test_stamps(stamps, fault):
    assert gate.stamp_fault(stamps, last_newest=9.5, now=10.0, max_age=1.0) is fault


def test_a_clock_that_is_not_a_number_passes_no_stamp():
    assert gate.stamp_fault([1.0], 0.0, math.nan, 1.0) is Reason.NON_FINITE_INPUT


@pytest.mark.parametrize(
    ("given", "returned"),
    [(0, 0), (306, 300), (-306, -300), (above(306), above(306)), (-999, -999)],
)
def test_only_an_action_that_is_barely_out_of_bounds_is_clipped(toy_robot, given, returned):
    assert gate.clip_rounding(toy_robot.action, np.float32([5, given])).tolist() == [5, returned]


@pytest.mark.parametrize("size", [4, 720])
@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (math.inf, None),
        (NO_RETURN, None),
        (9, Reason.OUT_OF_RANGE),
        (-1, Reason.OUT_OF_RANGE),
        (-math.inf, Reason.NON_FINITE_INPUT),
        (math.nan, Reason.NON_FINITE_INPUT),
    ],
)
def test_a_range_finder_may_have_no_return(toy_robot, size, value, fault):
    robot = replace(toy_robot, observation={"scan": Field((size,), low=0, high=5, no_return=True)})
    for others in (1, math.inf):
        assert (
            gate.input_fault(robot, {"scan": np.float32([value] + [others] * (size - 1))}) is fault
        )


def test_any_reading_of_a_lidar_passes_and_the_fields_after_it_are_still_checked(toy_robot):
    roles = Roles("speed", pose="pose", scan=Scan("scan", 5.0), footprint=0.2)
    fields = {"scan": Field((8,)), "speed": Field((2,)), "pose": Field((3,))}
    robot = replace(toy_robot, observation=fields, roles=roles)
    seen = {"scan": np.full(8, np.nan), "speed": np.zeros(2), "pose": np.zeros(3)}
    assert gate.input_fault(robot, seen) is None
    assert gate.input_fault(robot, seen | {"pose": np.full(3, np.nan)}) is Reason.NON_FINITE_INPUT
