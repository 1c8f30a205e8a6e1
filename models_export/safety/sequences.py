"""Search among sequences of actions, for a robot that rolls."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from models_export.safety import frames
from models_export.safety.imagination import play
from models_export.safety.interfaces import (
    Belief,
    Candidates,
    Dynamics,
    Precedent,
    Proposal,
    Rollout,
)
from models_export.safety.limits import Limits

_DIRECTIONS = 8
_SWERVE_SHARES = (0.12, 0.28, 0.5)
"""Of the lookahead, for which a manoeuvre turns before it goes straight."""
_VARIATIONS = 22
_KNOTS = 4
_NOISE = (0.1, 1.0)

# A score is in units of the distance that the robot can cover within the lookahead.
_HAZARD_WEIGHT = 0.03
_DISCOUNT = 0.3
"""What a hazard at the end of the lookahead weighs against one at its start."""
_TOLERANCE = 0.01
"""The progress that the proposer may give away before it is overruled."""
_SMOOTHNESS = 0.003
_HASTE_WEIGHT = 1.0


def extremes(size: int, count: int) -> Tensor:
    """Return (count, size) actions at full effort. For two actuators they go round the square."""
    turns, axes = torch.arange(count)[:, None] / count, torch.arange(size)
    waves = torch.cos(2 * torch.pi * (turns * (1 + axes // 2) + (axes % 2) / 4))
    return (waves / waves.abs().amax(dim=1, keepdim=True)).round(decimals=3)


class ActionSequences(Candidates):
    """The last choice and variations of it, and manoeuvres that turn and then go straight.

    Each is tried twice: at once, and after the proposal has lasted for the reaction time. So the
    proposal is overruled only if following it would lose something.
    """

    rest: Tensor
    least: Tensor
    most: Tensor
    straighten: Tensor
    reacting: Tensor
    manoeuvres: Tensor
    cruising: Tensor
    noise: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, limits: Limits, rest: Tensor, least: Tensor, most: Tensor) -> None:
        """`least` and `most` are the (A,) bounds of the actions whose effect the models know."""
        super().__init__()
        self.limits, self.size, steps = limits, len(rest), limits.lookahead
        steering, time = torch.tensor(limits.motion.steering), torch.arange(steps)[:, None, None]
        straighten = torch.eye(self.size) - steering[:, None] * steering

        # After its turn a manoeuvre keeps its own drive or, if it has none, takes the proposal's.
        turns = extremes(self.size, _DIRECTIONS).repeat(len(_SWERVE_SHARES), 1)
        drives = turns @ straighten
        efforts = drives.abs().amax(dim=1, keepdim=True)
        lasts = torch.tensor(_SWERVE_SHARES).repeat_interleave(_DIRECTIONS)[:, None] * steps
        turning, driven = time < lasts, efforts > 0.2
        manoeuvres = torch.where(turning, turns, driven * drives / efforts.clamp(min=0.2))

        random = torch.Generator().manual_seed(0)
        knots = torch.randn(_VARIATIONS // 2, self.size, _KNOTS, generator=random)
        knots *= torch.linspace(*_NOISE, len(knots))[:, None, None]
        noise = interpolate(knots, steps, mode="linear", align_corners=True).permute(2, 0, 1)
        noise = torch.cat([torch.zeros(steps, 1, self.size), noise, -noise], dim=1)

        self.keeping = 1 + noise.shape[1] + len(turns)
        buffers = {
            "rest": rest,
            "least": least,
            "most": most,
            "straighten": straighten,
            "reacting": time < limits.reaction,
            "manoeuvres": manoeuvres,
            "cruising": (~turning & ~driven).float(),
            "noise": noise,
            "weights": _HAZARD_WEIGHT * _DISCOUNT ** (torch.arange(steps) / steps),
            "bias": _TOLERANCE * (torch.arange(2 * self.keeping) >= self.keeping),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value.clone())

    def imagine(
        self, dynamics: Dynamics, belief: Belief, commands: Tensor, braking: Tensor | None
    ) -> Rollout:
        return play(dynamics, belief.state, commands, braking)

    def course(self, proposal: Proposal) -> Tensor:
        """The proposal's turn lasts for the reaction time, and its drive goes on."""
        return torch.where(self.reacting, proposal.action, self._straight(proposal.action))

    def sample(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        drive = self._straight(proposal.action)
        manoeuvres = self.manoeuvres + self.cruising * drive
        variations = precedent.commands[:, None] + self.noise
        free = torch.cat([self.course(proposal), variations, manoeuvres], dim=1)
        free = free.clamp(self.least, self.most)
        return torch.cat([torch.where(self.reacting, proposal.action, free), free], dim=1)

    def score(
        self,
        commands: Tensor,
        rollout: Rollout,
        excess_log_odds: Tensor,
        proposal: Proposal,
        precedent: Precedent,
    ) -> Tensor:
        """Rank by the way left to the target, the hazards met and the jerk."""
        paths, reach = rollout.paths[:, 0], self.limits.reach
        distances = frames.length(paths - proposal.target)[..., 0]
        way_left = (distances.amin(dim=0) + distances.mean(dim=0)) / reach

        actions = torch.cat([precedent.action.expand(1, commands.shape[1], -1), commands])
        changes = actions[1:] - actions[:-1]
        jerk = (changes * changes).sum(dim=(0, 2))

        # Another controller has its reasons for going no faster. Its course is the first rollout.
        strides = frames.length(rollout.motions[:, 0, :, :2])[..., 0]
        haste = (strides - strides[:, :1].amax(dim=0)).relu().sum(dim=0) / reach
        hazards = self.weights @ excess_log_odds
        return (
            way_left
            + hazards
            + _SMOOTHNESS * jerk
            + _HASTE_WEIGHT * proposal.foreign * haste
            + self.bias
        )

    def _straight(self, actions: Tensor) -> Tensor:
        return self.rest + (actions - self.rest) @ self.straighten
