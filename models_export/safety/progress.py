"""Ranking a rolling robot's candidates by their progress toward what the proposer wanted.

A score is in reaches: the distance that the robot can cover within the lookahead.
"""

import torch
from torch import Tensor, nn

from models_export.safety import frames
from models_export.safety.interfaces import Precedent, Proposal, Trial
from models_export.safety.limits import Limits
from models_export.safety.route import Grid, Routes

_CELLS_PER_REACH = 9
_MARKS = 3
"""The way left is measured from so many places along a rollout, and from one beyond its end."""
_ONWARD = 0.2
"""The share of the lookahead for which a rollout is carried on to that last place."""
_HAZARD_WEIGHT = 0.1
"""The price of each unit of excess log-odds in the first period."""
_DISCOUNT = 0.3
"""What a hazard at the end of the lookahead weighs against one at its start."""
_SMOOTHNESS = 0.003
"""The price of the squared changes of the action."""
_LOYALTY = 0.15
"""The price of leaving the way that was chosen last, without which noise makes the robot dither."""
_UNHINDERED = 10.0
"""The bonus of a course with nothing in its way, so that no quicker way overrules it."""

# Another controller tells only its action, from which its target is guessed.
_AIM = 1.3
"""The reaches at which that target is taken to lie."""
_TURN_SECONDS = 0.22
"""It is taken to want the heading that its turn gives in this long."""
_IDLE = 0.05
"""Below this share of the top speed it is taken to want to stay."""
_HASTE_WEIGHT, _BACKWARD_WEIGHT = 0.3, 0.8
"""The prices of going faster than it asks, and the other way. It has its reasons."""


class Progress(nn.Module):
    rest: Tensor
    gains: Tensor
    marks: Tensor
    weights: Tensor

    def __init__(self, limits: Limits, rest: Tensor, mapped: bool) -> None:
        """With `mapped`, far hazards are placed exactly, and routes are found on a wider grid."""
        super().__init__()
        grid = Grid(limits.reach / _CELLS_PER_REACH)
        if mapped:
            grid = Grid(grid.cell, behind=14, ahead=26, aside=20, longest=56, berth=0.1, toll=30.0)
        self.limits, self.routes, steps = limits, Routes(grid), limits.lookahead
        self.idle = _IDLE * limits.motion.stride
        self.register_buffer("rest", rest.clone())
        self.register_buffer("gains", torch.tensor(limits.motion.gains))
        self.register_buffer("marks", torch.linspace(0, steps - 1, 1 + _MARKS).round().long()[1:])
        self.register_buffer("weights", _HAZARD_WEIGHT * _DISCOUNT ** (torch.arange(steps) / steps))

    def forward(
        self, trial: Trial, proposal: Proposal, precedent: Precedent, chosen: int
    ) -> tuple[Tensor, Tensor]:
        """Return (N,) scores, and (1,): 1 if a hazard lies on the line to the target.

        The first candidate is the proposer's course, and number `chosen` is the last choice.
        """
        (commands, rollout, excess, blocked), reach = trial, self.limits.reach
        paths, (facing, heading, driving) = rollout.paths[:, 0], self._read(proposal.action)
        target = torch.where(proposal.foreign, (_AIM * reach) * driving * heading, proposal.target)
        onward = paths[-1:] + (_ONWARD * len(paths)) * (paths[-1:] - paths[-2:-1])
        marks = torch.cat([paths.index_select(0, self.marks), onward])
        ways, obstructed = self.routes(marks.flatten(0, 1), target, blocked)
        ways, end = ways.view(len(marks), -1), paths[-1, chosen]
        swing = torch.minimum(frames.magnitude(paths[-1] - end), frames.magnitude(end))
        metres = ways.amin(dim=0) + ways.mean(dim=0) + _LOYALTY * precedent.intervened * swing

        strides = rollout.motions[:, 0, :, :2]
        speeds = frames.magnitude(strides)
        haste = (speeds - speeds[:, :1].amax(dim=0)).relu().sum(dim=0)
        backward = (strides[-1] @ -facing[0]).relu() * len(strides)
        metres = metres + proposal.foreign * (_HASTE_WEIGHT * haste + _BACKWARD_WEIGHT * backward)

        actions = torch.cat([precedent.action.expand(1, commands.shape[1], -1), commands])
        changes, hazards = actions[1:] - actions[:-1], self.weights @ excess
        scores = metres / reach + hazards + _SMOOTHNESS * (changes * changes).sum(dim=(0, 2))
        obstructed = obstructed * (driving[0] | ~proposal.foreign)
        unhindered = (obstructed + hazards[0] == 0) & (torch.arange(len(scores)) == 0)
        return scores - _UNHINDERED * unhindered, obstructed

    def _read(self, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return a (1, A) action's (1, 2) directions now and after its turn, and if it drives."""
        drive, turn = ((action - self.rest) @ self.gains).split([2, 1], dim=1)
        facing = drive / frames.length(drive).clamp(min=self.idle)
        angle = (_TURN_SECONDS / self.limits.period) * turn
        return (
            facing,
            frames.rotate(facing, angle.cos(), angle.sin()),
            frames.length(drive) > self.idle,
        )
