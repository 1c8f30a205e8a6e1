"""The node's decisions, without ROS: the latest of each input, and what a step makes of them."""

import math
from typing import Any

import numpy as np

from bridge.client import Client
from bridge.errors import DescriptionError, ForestallError
from bridge.ros2 import messages
from bridge.step import Step

_QUIET_SECONDS = 2.0
"""After so long with nothing to do it sends no more, so that a multiplexer can let others drive."""


class ControlLoop:
    """Times are seconds on the node's clock, which may pause or jump."""

    def __init__(self, client: Client, command_timeout: float, goal_tolerance: float) -> None:
        robot = self.robot = client.spec
        if not (robot.roles and robot.roles.drive):
            raise ForestallError(
                f"the node needs a guard or policy made from a robot file, and "
                f"{client.server.policy} is not; see `training guard`"
            )
        self.client, self.roles, self.axes = client, robot.roles, robot.roles.drive.axes
        self._timeout, self._tolerance = command_timeout, goal_tolerance
        self.odometry: messages.Odometry | None = None
        self.goal: np.ndarray | None = None
        self.refusals: dict[str, str] = {}
        """For each input whose last message was refused, why."""
        self._scans: dict[str, tuple[float, np.ndarray]] = {}
        self._command, self._commanded_at = np.zeros(len(self.axes)), -math.inf
        self._busy_at = self._now = -math.inf

    def take_odometry(self, message: Any) -> None:
        self.odometry = messages.read_odometry(message)

    def take_scan(self, name: str, message: Any) -> None:
        """A refused scan leaves the last good one to go stale, which stops the robot."""
        try:
            ranges = messages.read_scan(
                message, self.robot.lidars[name], *self.robot.observation[name].shape
            )
            self._scans[name] = messages.seconds(message), ranges
            self.refusals.pop(name, None)
        except DescriptionError as error:
            self.refusals[name] = str(error)

    def take_command(self, message: Any, now: float) -> None:
        """One beyond the robot's limits is slowed along the same arc. Any but zero ends a goal."""
        command, (low, high) = messages.read_twist(message)[self.axes], self.robot.action.bounds
        command = command * ((command >= 0) | (low < 0))
        excess = np.abs(command) / np.where(command < 0, -low, high)
        self._command, self._commanded_at = command / max(1.0, excess.max()), now
        self.goal = None if command.any() else self.goal

    def take_goal(self, message: Any) -> None:
        """A refused goal ends the last one too, since the sender no longer wants that."""
        self.goal = None
        try:
            self.goal = messages.read_goal(message, self.odometry)
            self.refusals.pop("goal", None)
        except ForestallError as error:
            self.refusals["goal"] = str(error)

    def rearm(self) -> None:
        """Clear the latch. Any goal is dropped, so that this never sets the robot off."""
        self.goal = None
        self.client.rearm()

    def missing(self) -> list[str]:
        """Name the inputs of which nothing usable has come yet."""
        return [
            *["odometry"] * (self.odometry is None),
            *sorted(self.robot.lidars.keys() - self._scans),
        ]

    @property
    def is_quiet(self) -> bool:
        """Whether nobody has wanted the robot to move for a while."""
        return self._now - self._busy_at > _QUIET_SECONDS

    def step(self, now: float) -> Step | None:
        """Return this period's step, or None while an input is missing."""
        if now < self._now:  # A simulator has been reset, and nothing from before holds.
            self.odometry, self.goal, self._scans = None, None, {}
            self._commanded_at, self._busy_at = -math.inf, now
            self.client.reset()
        self._now, commanded = now, now - self._commanded_at <= self._timeout
        if commanded or self.goal is not None:
            self._busy_at = now
        if self.missing() or not (odometry := self.odometry):
            return None

        here = odometry.pose[:2]
        if self.goal is not None and np.linalg.norm(self.goal - here) < self._tolerance:
            self.goal = None
        samples: dict[Any, tuple[float, np.ndarray]] = {
            self.roles.speed: (odometry.stamp, odometry.twist),
            self.roles.pose: (odometry.stamp, odometry.pose),
            self.roles.goal: (odometry.stamp, here if self.goal is None else self.goal),
            **self._scans,
        }
        stamps = {name: samples[name][0] for name in self.robot.observation}
        seen = {name: samples[name][1] for name in self.robot.observation}
        if self.goal is not None:
            return self.client.act(seen, stamp=stamps)
        return self.client.filter(
            seen, self._command if commanded else 0 * self.robot.action.bounds[1], stamp=stamps
        )
