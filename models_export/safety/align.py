"""Align: bring every field, by its own age, to the moment at which the next action begins.

The fields of the body are first taken back, along their own history, to the age of the oldest.
From there the dynamics replay the actions that have run since. The scan is not changed: it is
placed where the robot was when it was taken.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from bridge.spec import RobotSpec
from models_export.onnx.control_flow import Tensors, scan
from models_export.safety import frames
from models_export.safety.interfaces import Dynamics
from models_export.safety.settings import MAX_AGE

_SPEED_ROOM, _POSE_ROOM = 1.5, 0.06
"""A pose may move this many times as far as its speed says, and so many metres more."""


class FieldHistory(nn.Module):
    """The latest values of some vector fields, of which the last is the pose if there is one.

    A row holds each field's age in seconds, and then their values less those of the newest row.
    """

    owners: Tensor
    angles: Tensor

    def __init__(self, robot: RobotSpec, names: tuple[str, ...], has_pose: bool) -> None:
        super().__init__()
        self.names, self.sizes = names, [math.prod(robot.observation[n].shape) for n in names]
        self.rows, self.width = robot.periods(MAX_AGE) + 2, len(names) + sum(self.sizes)
        self.size = self.rows * self.width
        owners = torch.arange(len(names)).repeat_interleave(torch.tensor(self.sizes))
        self.register_buffer("owners", owners)
        angles = torch.zeros(len(owners))
        angles[-1] = 2 * torch.pi * has_pose
        self.register_buffer("angles", angles)

    def push(
        self, history: Tensor, elapsed: Tensor, ages: Tensor, changes: Tensor, keep: Tensor
    ) -> Tensor:
        """Return the (rows, width) history after the fields have changed, or else begin anew."""
        shift = torch.cat([elapsed.expand(len(ages)), -changes])
        newest = pad(ages, (0, len(changes)))[None]
        earlier = torch.where(keep, history[self.width :].view(-1, self.width) + shift, newest)
        return torch.cat([earlier, newest])

    def at(self, history: Tensor, age: Tensor) -> Tensor:
        """Interpolate every value, less its newest, at one age, or else take the nearest."""
        ages, values = history.split([len(self.names), sum(self.sizes)], dim=1)
        lags = age - ages.index_select(1, self.owners)
        values = values - self.angles * torch.round(values / (2 * torch.pi))
        # Where no sample lies on one side, the nearest on the other side is found twice.
        before = torch.where(lags <= 0, -lags, 1e3 + lags).argmin(dim=0, keepdim=True)
        after = torch.where(lags >= 0, lags, 1e3 - lags).argmin(dim=0, keepdim=True)
        start, end = lags.gather(0, before), lags.gather(0, after)
        share = (-start / (end - start).clamp(min=1e-6)).clamp(0, 1)
        return torch.lerp(values.gather(0, before), values.gather(0, after), share)[0]

    def outruns(self, history: Tensor, name: str, velocity: Tensor) -> Tensor:
        """Whether the pose has moved much further than a field's newest (2,) velocity, and those
        before it, can explain."""
        ages, *fields = history.split([len(self.names), *self.sizes], dim=1)
        speeds = frames.magnitude(velocity + fields[self.names.index(name)][:, :2])
        explained = _SPEED_ROOM * speeds.max() * (ages[:, -1] - ages[-1, -1]) + _POSE_ROOM
        return (frames.magnitude(fields[-1][:, :2]) - explained).max() > 0

    def reaches(self, history: Tensor, age: Tensor) -> Tensor:
        """Whether every field has been seen that long ago."""
        return history[:, : len(self.names)].amax(dim=0).min() >= age


class Timeline(NamedTuple):
    """The actions that run until the next one begins."""

    actions: Tensor
    """(slots, A), newest last. The last slot ends as the next action begins."""
    period: float

    def since(self, age: Tensor) -> Tensor:
        """Return (slots,): how much of each slot lies within the last `age` seconds."""
        return (age / self.period - torch.arange(len(self.actions) - 1, -1, -1)).clamp(0, 1)

    def action_before(self, age: Tensor) -> Tensor:
        """Return the (1, A) mean action in the control period that ended so many seconds ago."""
        return (self.since(age + self.period) - self.since(age))[None] @ self.actions


def catch_up(
    dynamics: Dynamics, state: Tensor, timeline: Timeline, age: Tensor, scan_age: Tensor
) -> tuple[Tensor, Tensor]:
    """Replay the last `age` seconds from a (1, S) state.

    Returns the state now, and (2, 3) poses from where it began: now, and at `scan_age` if that
    is more recent.
    """
    shares = timeline.since(age)
    until_scan = (shares - timeline.since(scan_age)).relu()
    both = torch.stack([shares, until_scan], dim=1)[..., None]

    def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
        (state, poses), (action, share) = carry, row
        states, motions = dynamics.step(state.expand(dynamics.members, -1, -1), action[None])
        moved = frames.advance(poses[:1], motions.mean(dim=0)) - poses[:1]
        return (state + share[0] * (states.mean(dim=0) - state), poses + share * moved), ()

    first = (shares[:-1] == 0).long().sum()
    (state, poses), _ = scan(step, (state, torch.zeros(2, 3)), (timeline.actions, both), first)
    return state, poses
