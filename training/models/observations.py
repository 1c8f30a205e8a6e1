"""From an observation to tensors sorted by role, for any algorithm that plans in the plane."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from bridge.spec import RobotSpec
from models_export.reckoning.reckoner import THING_SIZE, THINGS
from models_export.safety import frames
from models_export.safety.geometry.lidar import make_lidars
from models_export.safety.sensors import Sectors
from sim.task import Description

_FINE_SECTORS = 48
_TOUCHING = 0.11
"""The share of the sight within which a thing's centre may be that of something solid."""
_EVERYWHERE = 1e9
"""The sensing range, in metres, of a robot that has learned a map: in effect unlimited."""


class Features(NamedTuple):
    """An observation split by role. Each tensor is (batch, size)."""

    body: Tensor
    pose: Tensor
    goal: Tensor
    view: Tensor
    """A scan's ranges in metres, or the reckoned things, or else the robot's pose."""


class PooledReturns(Sectors):
    """Any lidars as one plain ring at the robot's origin. What none of them sees reads as free."""

    directions: Tensor

    def __init__(self, robot: RobotSpec) -> None:
        name, scan = next(iter(robot.lidars.items()))
        # A ring that no model has to learn can be finer.
        most = _FINE_SECTORS if robot.roles and robot.roles.drive else _FINE_SECTORS // 2
        super().__init__(replace(scan, end=None), robot.observation[name].shape[0], most)
        self.lidars = make_lidars(robot)
        directions = torch.stack([self.bearings.cos(), self.bearings.sin()])
        self.register_buffer("directions", directions, False)

    def forward(self, fields: Mapping[str, Tensor]) -> Tensor:
        shape = fields[self.scan.field].shape[:-1]
        rows = {one.scan.field: fields[one.scan.field].flatten(0, -2) for one in self.lidars}
        points = torch.cat([lidar(rows).points for lidar in self.lidars], dim=1)
        sectors, ranges = (points @ self.directions).argmax(dim=-1), frames.magnitude(points)
        nothing = torch.full_like(ranges[:, : self.count], self.scan.max_range)
        return nothing.scatter_reduce(1, sectors, ranges, "amin").view(*shape, self.count)


class ObservationParser:
    def __init__(self, description: Description, sight: float = math.inf) -> None:
        """A scan is cut off at `sight` metres."""
        self.roles, scan = description.roles, description.roles.scan
        self.sight = min(sight, scan.max_range) if scan else _EVERYWHERE
        roles, fields = self.roles, description.robot.observation
        self._pose = roles.require("pose", by="this algorithm")
        starts, self.body_size = {}, 0
        for name in roles.body:
            starts[name] = self.body_size
            self.body_size += fields[name].shape[0]
        self.velocity = slice(starts[roles.speed], starts[roles.speed] + 2)
        """Where the body's state holds its forward and leftward speed."""
        self._vertical = starts[roles.up] + 2 if roles.up else None

        self.sectors = Sectors(scan, fields[scan.field].shape[0]) if scan else None
        if roles.lidars:
            self.sectors = PooledReturns(description.robot)
        self.view_size = self.sectors.count if self.sectors else 3
        self.sees_things = bool(description.orientation and THINGS in fields)
        if self.sees_things:
            self.sectors, (self.view_size,) = None, fields[THINGS].shape

    def __call__(self, observation: Mapping[str, Tensor]) -> Features:
        goal = observation[self.roles.require("goal", by="this algorithm")]
        return Features(
            self.body(observation), self.pose(observation), goal, self.view(observation)
        )

    def body(self, observation: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([observation[name] for name in self.roles.body], dim=-1).float()

    def pose(self, observation: Mapping[str, Tensor]) -> Tensor:
        return observation[self._pose]

    def view(self, observation: Mapping[str, Tensor]) -> Tensor:
        if self.sees_things:
            return observation[THINGS]
        if not self.sectors:
            return self.pose(observation).float()
        ranges = self.sectors(observation)
        return ranges.clamp(max=self.sight) if self.sight < self.sectors.scan.max_range else ranges

    def is_near(self, view: Tensor) -> Tensor:
        """Return (...) flags: whether a thing is so near that the robot may be touching it."""
        if not self.sees_things:
            return torch.zeros_like(view[..., 0], dtype=torch.bool)
        things = view.unflatten(-1, (-1, THING_SIZE))
        near = frames.magnitude(things[..., :2]) < _TOUCHING * self.sight
        return (near & (things[..., 2] > 0)).any(dim=-1)

    def tilt(self, body: Tensor) -> Tensor:
        """Return 0 for a robot that is upright or cannot fall, rising to 1 on its side."""
        if self._vertical is None:
            return torch.zeros_like(body[..., 0])
        return 1 - body[..., self._vertical]

    def upright(self, body: Tensor) -> Tensor:
        return self.tilt(body) < 1
