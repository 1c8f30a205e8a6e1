"""A robot file as a task, and a controller for it that sees nothing."""

from dataclasses import replace
from functools import partial

import numpy as np

from bridge.spec import POSITION, Observation, RobotSpec
from sim.planar.world import World, hall_scale
from sim.task import Task

ENGINE = "planar"
_SECONDS = 30.0
"""Of an episode, for a robot of the usual size that does 1 m/s."""
_STEERING = 2.0
"""Radians a second for each radian that the robot points away from its goal."""


def planar_task(robot: RobotSpec) -> Task:
    """Make a task for a robot that `bridge.read_robot` has described."""
    assert robot.roles and robot.roles.drive
    seconds = _SECONDS * np.clip(hall_scale(robot) / robot.roles.drive.speed, 0.7, 3.0)
    fields = dict(robot.observation) | {"goal": POSITION}
    robot = replace(robot, observation=fields, roles=replace(robot.roles, goal="goal"))
    return Task(
        name=robot.name,
        robot=robot,
        saturation=tuple((np.subtract(robot.action.high, robot.action.low) / 2).tolist()),
        step_seconds=robot.control_period,
        episode_steps=robot.periods(seconds),
        engine=ENGINE,
        simulator=partial(World, robot=robot),
        solid=True,
        controller=partial(steer, robot),
    )


def steer(robot: RobotSpec, observation: Observation) -> np.ndarray:
    """Return the (..., A) actions that head straight for the goal, whatever is in the way."""
    assert robot.roles and robot.roles.drive
    drive, pose = robot.roles.drive, np.asarray(observation["pose"])
    x, y = np.moveaxis(np.asarray(observation["goal"]) - pose[..., :2], -1, 0)
    error = np.angle((x + 1j * y) * np.exp(-1j * pose[..., 2]))
    ahead = np.cos(error) if len(drive.axes) == 3 else np.cos(error).clip(min=0)
    twist = np.stack([drive.speed * ahead, drive.speed * np.sin(error), _STEERING * error], axis=-1)
    return twist[..., drive.axes].clip(robot.action.low, robot.action.high)
