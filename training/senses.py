"""From an observation to tensors sorted by role, for any algorithm that plans in the plane."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sim.task import Description

_MOST_SECTORS = 24
_EVERYWHERE = 1e9
"""The sight of a robot that has learned a map."""


class Percept(NamedTuple):
    """Each tensor is (batch, size)."""

    body: Tensor
    pose: Tensor
    goal: Tensor
    view: Tensor
    """A scan's ranges in metres or, where the robot has none, its pose."""


class Senses:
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

        self.view_size = 3
        if roles.scan:
            # A fine scan is pooled into sectors, each with its nearest return.
            rays = fields[roles.scan.field].shape[0]
            self.view_size = count = min(rays, _MOST_SECTORS)
            sectors = np.array_split(np.arange(rays), count)
            self._pools = None if count == rays else torch.tensor(_widened(sectors))
            bearings = [roles.scan.bearings(rays)[sector].mean() for sector in sectors]
            self.bearings = torch.tensor(bearings, dtype=torch.float32)

    def __call__(self, observation: Mapping[str, Tensor]) -> Percept:
        goal = observation[self.roles.require("goal", by="this algorithm")]
        return Percept(self.body(observation), self.pose(observation), goal, self.view(observation))

    def body(self, observation: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([observation[name] for name in self.roles.body], dim=-1).float()

    def pose(self, observation: Mapping[str, Tensor]) -> Tensor:
        return observation[self._pose]

    def view(self, observation: Mapping[str, Tensor]) -> Tensor:
        if not (scan := self.roles.scan):
            return self.pose(observation).float()
        ranges = scan.ranges(observation[scan.field].float())
        ranges = ranges.clamp(max=self.sight) if self.sight < scan.max_range else ranges
        return ranges if self._pools is None else ranges[..., self._pools].amin(dim=-1)

    def tilt(self, body: Tensor) -> Tensor:
        """0 for a robot that is upright or cannot fall, and 1 for one on its side."""
        if self._vertical is None:
            return torch.zeros_like(body[..., 0])
        return 1 - body[..., self._vertical]

    def upright(self, body: Tensor) -> Tensor:
        return self.tilt(body) < 1


def _widened(sectors: list[np.ndarray]) -> np.ndarray:
    """A narrower one repeats a ray."""
    return np.array([np.resize(sector, len(sectors[0])) for sector in sectors])
