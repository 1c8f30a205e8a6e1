"""Align: bring every field, by its own age, to the moment at which the next action begins.

The fields of the body are first taken back, along their own history, to the age of the oldest.
From there the dynamics replay the actions that have run since. The scan is not changed: it is
placed where the robot was when it was taken.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bridge.spec import RobotSpec
from models_export.onnx.control_flow import Tensors, scan
from models_export.safety import frames
from models_export.safety.interfaces import Dynamics
from models_export.safety.settings import MAX_AGE


class FieldHistory(nn.Module):
    """The latest values of some vector fields, each row with the times at which it was sensed.

    A row is those times and then the values, in doubles, with a pose last if there is one.
    """

    columns: Tensor
    angles: Tensor

    def __init__(self, robot: RobotSpec, names: tuple[str, ...], pose: str | None) -> None:
        super().__init__()
        self.names = (*names, pose) if pose else names
        self.sizes = [math.prod(robot.observation[name].shape) for name in self.names]
        self.rows, self.width = robot.periods(MAX_AGE) + 2, len(self.names) + sum(self.sizes)
        self.size = self.rows * self.width
        owners = torch.arange(len(self.names)).repeat_interleave(torch.tensor(self.sizes).long())
        self.register_buffer("columns", owners)
        angles = torch.zeros(len(owners), dtype=torch.float64)
        angles[len(owners) - bool(pose) :] = 2 * torch.pi
        self.register_buffer("angles", angles)

    def push(self, history: Tensor, row: Tensor, restart: Tensor) -> Tensor:
        """Append a row to a flat history or, at a restart, fill the history with it."""
        return torch.where(
            restart, row, torch.cat([history[self.width :], row]).view(self.rows, -1)
        )

    def at(self, history: Tensor, time: Tensor) -> Tensor:
        """Interpolate every value of a (rows, width) history at one time, or take the nearest."""
        stamps, values = history.split([len(self.names), sum(self.sizes)], dim=1)
        lags = (stamps.index_select(1, self.columns) - time).float()
        changes = (values - values[-1]).float()
        changes = changes - self.angles.float() * torch.round(changes / (2 * torch.pi))
        # Where no sample lies on one side, the nearest on the other side is found twice.
        before = torch.where(lags <= 0, -lags, 1e3 + lags).argmin(dim=0, keepdim=True)
        after = torch.where(lags >= 0, lags, 1e3 - lags).argmin(dim=0, keepdim=True)
        start, end = lags.gather(0, before), lags.gather(0, after)
        share = (-start / (end - start).clamp(min=1e-6)).clamp(0, 1)
        first, last = changes.gather(0, before), changes.gather(0, after)
        return values[-1] + (first + share * (last - first))[0].double()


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
