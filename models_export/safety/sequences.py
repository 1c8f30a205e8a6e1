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
_LOYALTY = 0.15
_AIM = 1.3
_TURN_SECONDS = 0.22
_IDLE = 0.05
_BACKWARD_WEIGHT = 0.8
_JOLT = 0.15
_SHARP = 16
_ONWARD = 0.2
_MARKS = 3
"""The places along a rollout from which the way to the target is measured."""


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
    steering: Tensor
    gains: Tensor
    slews: Tensor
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
        self.routes = Routes(limits.reach)
        slew = _TURN_RATE_STEP * limits.period / float(frames.length(turn_gains))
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
            "bias": torch.tensor(
                [0.0] * self.keeping + [_TOLERANCE] * self.keeping + [_JOLT] * _SHARP
            ),
            "steering": steering,
            "gains": torch.tensor(limits.motion.gains),
            "slews": slew * (time + 1.0),
            "marks": torch.linspace(0, steps - 1, 1 + _MARKS).round().long()[1:],
        }
        for name, value in buffers.items():
            self.register_buffer(name, value.clone())

    def imagine(
        self, dynamics: Dynamics, belief: Belief, commands: Tensor, braking: Tensor | None
    ) -> Rollout:
        return play(dynamics, belief.state, commands, braking)

    def course(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        """The proposal's turn lasts for the reaction time, and its drive goes on.

        After an intervention the steering goes over to it gradually.
        """
        course = torch.where(self.reacting, proposal.action, self._straight(proposal.action))
        return torch.where(precedent.intervened > 0, self._eased(course, precedent.action), course)

    def sample(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        course = self.course(proposal, precedent)
        manoeuvres = self.manoeuvres + self.cruising * self._straight(proposal.action)
        variations = precedent.commands[:, None] + self.noise
        free = torch.cat([course, variations, manoeuvres], dim=1).clamp(self.least, self.most)
        sharp = free[:, -_SHARP:]
        kept, eased = torch.where(self.reacting, course, free), self._eased(free, precedent.action)
        return torch.cat([kept, eased, sharp], dim=1)

    def score(
        self, trial: Trial, proposal: Proposal, precedent: Precedent
    ) -> tuple[Tensor, Tensor]:
        """Rank by the way left to the target, the hazards met and the jerk."""
        (commands, rollout, excess, blocked), reach = trial, self.limits.reach
        paths, (heading, driving) = rollout.paths[:, 0], self._wish(proposal.action)
        guess = (_AIM * reach) * driving * heading
        onward = paths[-1:] + (_ONWARD * len(paths)) * (paths[-1:] - paths[-2:-1])
        marks = torch.cat([paths.index_select(0, self.marks), onward])
        target = torch.where(proposal.foreign, guess, proposal.target)
        ways, obstructed = self.routes(marks.flatten(0, 1), target, blocked)
        ways = ways.view(len(marks), -1)
        # Leaving the way that was chosen last has a price, or noise would make the robot dither.
        swing = torch.minimum(
            frames.magnitude(paths[-1] - paths[-1, self.keeping + 1]),
            frames.magnitude(paths[-1, self.keeping + 1]),
        )
        metres = ways.amin(dim=0) + ways.mean(dim=0) + _LOYALTY * precedent.intervened * swing

        # Another controller has its reasons for going no faster, and for not going backward.
        strides = rollout.motions[:, 0, :, :2]
        speeds = frames.magnitude(strides)
        haste = (speeds - speeds[:, :1].amax(dim=0)).relu().sum(dim=0)
        backward = (strides[-1] @ -self._drive(proposal.action)[0]).relu() * len(strides)
        metres = metres + proposal.foreign * (_HASTE_WEIGHT * haste + _BACKWARD_WEIGHT * backward)

        actions = torch.cat([precedent.action.expand(1, commands.shape[1], -1), commands])
        changes = actions[1:] - actions[:-1]
        hazards = self.weights @ excess
        scores = metres / reach + hazards + _SMOOTHNESS * (changes * changes).sum(dim=(0, 2))
        # With nothing in its way the proposer is left alone, even if there are quicker ways.
        obstructed = obstructed * (driving[0] | ~proposal.foreign)
        unhindered = (obstructed + hazards[0] == 0) & (torch.arange(len(scores)) == 0)
        return scores + self.bias - _UNHINDERED * unhindered, obstructed

    def _wish(self, action: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (1, 2) direction that an action is taken to aim for, and whether it drives."""
        effort = action - self.rest
        angle = (_TURN_SECONDS / self.limits.period) * (effort @ self.gains[:, 2:])
        driving = frames.length(effort @ self.gains[:, :2]) > _IDLE * self.limits.motion.stride
        return frames.rotate(self._drive(action), angle.cos(), angle.sin()), driving

    def _drive(self, action: Tensor) -> Tensor:
        drive = (action - self.rest) @ self.gains[:, :2]
        return drive / frames.length(drive).clamp(min=_IDLE * self.limits.motion.stride)

    def _eased(self, actions: Tensor, before: Tensor) -> Tensor:
        """Limit how fast the steering of (T, N, A) actions moves away from the last action's."""
        turn = (actions - before) @ self.steering[:, None]
        surplus = turn - turn.clamp(-self.slews, self.slews)
        return (actions - surplus * self.steering).clamp(self.least, self.most)

    def _straight(self, actions: Tensor) -> Tensor:
        return self.rest + (actions - self.rest) @ self.straighten
