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
    Trial,
)
from models_export.safety.limits import Limits
from models_export.safety.route import Routes

_DIRECTIONS = 8
_SWERVE_SHARES = (0.12, 0.28, 0.5)
"""Of the lookahead, for which a manoeuvre turns before it goes straight."""
_VARIATIONS = 22
_KNOTS = 4
_NOISE = (0.1, 1.0)

# A score is in units of the distance that the robot can cover within the lookahead.
_HAZARD_WEIGHT = 0.1
_DISCOUNT = 0.3
"""What a hazard at the end of the lookahead weighs against one at its start."""
_TOLERANCE = 0.01
"""The progress that the proposer may give away before it is overruled."""
_SMOOTHNESS = 0.003
_HASTE_WEIGHT = 0.3
_TURN_RATE_STEP = 0.9
"""Radians a second by which the shield may change the turn rate from one period to the next."""
_UNHINDERED = 10.0
_LOYALTY = 0.3
_ONWARD = 0.1
_MARKS = 3
"""The places along a rollout from which the way to the target is measured."""
_ROUTE_SHARE = 0.9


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
    imposed: Tensor
    steering: Tensor
    periods: Tensor
    marks: Tensor

    def __init__(self, limits: Limits, rest: Tensor, least: Tensor, most: Tensor) -> None:
        """`least` and `most` are the (A,) bounds of the actions whose effect the models know."""
        super().__init__()
        self.limits, self.size, steps = limits, len(rest), limits.lookahead
        turn_gains, time = (
            torch.tensor(limits.motion.gains)[:, 2],
            torch.arange(steps)[:, None, None],
        )
        steering = turn_gains / frames.length(turn_gains)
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
        self.routes = Routes(_ROUTE_SHARE * limits.reach)
        self.slew = _TURN_RATE_STEP * limits.period / float(frames.length(turn_gains))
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
            "imposed": (torch.arange(2 * self.keeping) >= self.keeping).float(),
            "steering": steering,
            "periods": time + 1.0,
            "marks": torch.linspace(0, steps - 1, 1 + _MARKS).round().long()[1:],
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
        eased = self._eased(free, precedent.action, self.periods)
        return torch.cat([torch.where(self.reacting, proposal.action, free), eased], dim=1)

    def score(
        self, trial: Trial, proposal: Proposal, precedent: Precedent
    ) -> tuple[Tensor, Tensor]:
        """Rank by the way left to the target, the hazards met and the jerk."""
        (commands, rollout, excess, blocked), reach = trial, self.limits.reach
        paths = rollout.paths[:, 0]
        onward = paths[-1:] + (_ONWARD * len(paths)) * (paths[-1:] - paths[-2:-1])
        marks = torch.cat([paths.index_select(0, self.marks), onward])
        ways, side = self.routes(marks.flatten(0, 1), proposal.target, precedent.side, blocked)
        ways = ways.view(len(marks), -1)
        way_left = (ways.amin(dim=0) + ways.mean(dim=0)) / reach

        actions = torch.cat([precedent.action.expand(1, commands.shape[1], -1), commands])
        changes = actions[1:] - actions[:-1]
        jerk = _SMOOTHNESS * (changes * changes).sum(dim=(0, 2))

        # Another controller has its reasons for going no faster. Its course is the first rollout.
        strides = frames.length(rollout.motions[:, 0, :, :2])[..., 0]
        haste = (strides - strides[:, :1].amax(dim=0)).relu().sum(dim=0) / reach
        haste = _HASTE_WEIGHT * proposal.foreign * haste
        hazards = self.weights @ excess
        # Leaving the way that was chosen last has a price, or noise would make the robot dither.
        chosen = paths[-1, self.keeping + 1]
        way_left = (
            way_left
            + (_LOYALTY / reach) * precedent.intervened * frames.length(paths[-1] - chosen)[:, 0]
        )
        # With nothing in its way the proposer is left alone, even if there are quicker ways.
        unhindered = ((side == 0) & (hazards[0] == 0)) * (torch.arange(len(hazards)) == 0)
        return (
            way_left
            + hazards
            + jerk
            + haste
            + _TOLERANCE * self.imposed
            - _UNHINDERED * unhindered,
            side,
        )

    def hand_back(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        return torch.where(
            precedent.intervened > 0,
            self._eased(proposal.action, precedent.action),
            proposal.action,
        )

    def _eased(self, actions: Tensor, before: Tensor, periods: Tensor | float = 1.0) -> Tensor:
        """Limit how far the steering of (..., A) actions has changed within so many periods."""
        turn = (actions - before) @ self.steering[:, None]
        surplus = turn - turn.clamp(-self.slew * periods, self.slew * periods)
        return (actions - surplus * self.steering).clamp(self.least, self.most)

    def _straight(self, actions: Tensor) -> Tensor:
        return self.rest + (actions - self.rest) @ self.straighten
