"""From an observation to tensors sorted by role, for any algorithm."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from sim.task import Task


class Percept(NamedTuple):
    """Each tensor is (batch, size)."""

    body: Tensor
    pose: Tensor
    goal: Tensor
    view: Tensor
    """A scan's ranges in metres or, where the robot has none, its pose."""


class Senses:
    def __init__(self, task: Task) -> None:
        self.roles = roles = task.roles
        sizes = {name: field.shape[0] for name, field in task.robot.observation.items()}
        starts, self.body_size = {}, 0
        for name in roles.body:
            starts[name] = self.body_size
            self.body_size += sizes[name]
        self.view_size = sizes[roles.view]
        self.velocity = slice(starts[roles.speed], starts[roles.speed] + 2)
        """Where the body's state holds its forward and leftward speed."""
        self._vertical = starts[roles.up] + 2 if roles.up else None

    def __call__(self, observation: Mapping[str, Tensor]) -> Percept:
        pose, goal = observation[self.roles.pose], observation[self.roles.goal]
        return Percept(self.body(observation), pose, goal, self.view(observation))

    def body(self, observation: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([observation[name] for name in self.roles.body], dim=-1)

    def view(self, observation: Mapping[str, Tensor]) -> Tensor:
        reading, scan = observation[self.roles.view].float(), self.roles.scan
        return (scan.offset + scan.gain * reading).clamp(0.0, scan.max_range) if scan else reading

    def tilt(self, body: Tensor) -> Tensor:
        """0 for a robot that is upright or cannot fall, and 1 for one on its side."""
        if self._vertical is None:
            return torch.zeros_like(body[..., 0])
        return 1 - body[..., self._vertical]

    def upright(self, body: Tensor) -> Tensor:
        return self.tilt(body) < 1
