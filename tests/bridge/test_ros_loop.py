"""The node's decisions, on plain objects that have the fields of ROS's messages."""

import math
from types import SimpleNamespace as Message

import numpy as np
import pytest

from bridge import Client, ForestallError
from bridge.launch import launch
from bridge.ros2.loop import ControlLoop


@pytest.fixture(scope="module")
def amr():
    with launch("ites-amr") as running:
        yield running


@pytest.fixture
def loop(amr, clock):
    with Client(amr.endpoint, deadline=10, clock=clock, slow_sensors=True) as client:
        loop = ControlLoop(client, command_timeout=0.5, goal_tolerance=0.3)
        assert (loop.step(clock.now), loop.missing()) == (None, ["odometry", "scan"])
        facing_left = Message(x=0, y=0, z=math.sqrt(0.5), w=math.sqrt(0.5))
        pose = Message(pose=Message(position=Message(x=5, y=1), orientation=facing_left))
        loop.take_odometry(
            Message(header=header("/odom"), child_frame_id="base", pose=pose, twist=twist(0, 0))
        )
        ranges = np.full(541, math.inf)
        loop.take_scan(
            "scan",
            Message(header=header("laser"), angle_min=-2.356, angle_max=2.356, ranges=ranges),
        )
        yield loop


def header(frame):
    return Message(stamp=Message(sec=100, nanosec=0), frame_id=frame)


def twist(vx, wz):
    return Message(linear=Message(x=vx, y=0), angular=Message(z=wz))


def goal(frame):
    return Message(header=header(frame), pose=Message(position=Message(x=2, y=0)))


def test_a_command_beyond_the_limits_keeps_its_arc_and_one_that_is_old_stops(loop, clock):
    loop.take_command(Message(twist=twist(4.0, 0.04)), clock.now - 0.45)
    np.testing.assert_allclose(loop.step(clock.now).action, [1.0, 0.01], atol=1e-6)
    clock.now += 0.1
    assert not loop.step(clock.now).action.any()


@pytest.mark.parametrize(
    ("frame", "place"), [("odom", [2, 0]), ("base", [5, 3]), ("map", None), ("", None)]
)
def test_a_goal_is_placed_by_its_frame_or_refused(loop, frame, place):
    loop.take_goal(goal("odom")), loop.take_goal(goal(frame))
    assert (loop.goal if place is None else loop.goal.round(6).tolist()) == place
    assert ("goal" in loop.refusals) == (place is None)


def test_a_rearm_never_sets_the_robot_off(loop, clock):
    loop.client.stop(), loop.take_goal(goal("base")), loop.rearm()
    step = loop.step(clock.now)
    assert (step.latched, step.action.any()) == (False, False)


def test_a_policy_without_a_robot_file_is_refused(client):
    with pytest.raises(ForestallError, match="made from a robot file"):
        ControlLoop(client, 0.5, 0.3)
