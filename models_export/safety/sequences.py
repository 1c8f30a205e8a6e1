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
    Probe,
    Proposal,
    Rollout,
    Trial,
)
from models_export.safety.limits import Limits
from models_export.safety.progress import Progress

_DIRECTIONS = 8
_SWERVE_SHARES = (0.12, 0.28, 0.5)
"""The shares of the lookahead for which manoeuvres turn before they go straight."""
_VARIATIONS, _KNOTS, _NOISE = 22, 4, (0.1, 1.0)
"""The last choice is varied so many times, at so many knots, with noise in this range."""
_TOLERANCE = 0.01
"""The score that the proposer may give away before it is overruled."""
TURN_RATE_STEP = 0.9
"""Radians a second by which the shield may change the turn rate from one period to the next."""
_SHARP, _JOLT = 16, 0.15
"""So many manoeuvres are also tried without that limit, at this price."""


def extremes(size: int, count: int) -> Tensor:
    """Return (count, size) actions at full effort. For two actuators they go round the square."""
    turns, axes = torch.arange(count)[:, None] / count, torch.arange(size)
    waves = torch.cos(2 * torch.pi * (turns * (1 + axes // 2) + (axes % 2) / 4))
    return (waves / waves.abs().amax(dim=1, keepdim=True)).round(decimals=3)


def variations(steps: int, size: int, scales: tuple[float, float]) -> Tensor:
    """Return (steps, count, size) smooth noise from the least scale to the most. The first is 0."""
    random = torch.Generator().manual_seed(0)
    knots = torch.randn(_VARIATIONS // 2, size, _KNOTS, generator=random)
    knots *= torch.linspace(*scales, len(knots))[:, None, None]
    noise = interpolate(knots, steps, mode="linear", align_corners=True).permute(2, 0, 1)
    return torch.cat([torch.zeros(steps, 1, size), noise, -noise], dim=1)


class Actions(Candidates):
    """Candidates whose commands are the actions themselves."""

    def imagine(
        self, dynamics: Dynamics, belief: Belief, commands: Tensor, braking: Tensor | None
    ) -> Rollout:
        return play(dynamics, belief.state, commands, braking)


class ActionSequences(Actions):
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
    bias: Tensor
    steering: Tensor
    slews: Tensor

    def __init__(
        self, limits: Limits, rest: Tensor, least: Tensor, most: Tensor, mapped: bool = False
    ) -> None:
        """`least` and `most` are the (A,) bounds of the actions whose effect the models know."""
        super().__init__()
        self.size, steps, self.mapped = len(rest), limits.lookahead, mapped
        turn_gains = torch.tensor(limits.motion.gains)[:, 2]
        time = torch.arange(steps)[:, None, None]
        steering = turn_gains / frames.length(turn_gains)
        straighten = torch.eye(self.size) - steering[:, None] * steering

        # After its turn a manoeuvre keeps its own drive or, if it has none, takes the proposal's.
        turns = extremes(self.size, _DIRECTIONS).repeat(len(_SWERVE_SHARES), 1)
        drives = turns @ straighten
        efforts = drives.abs().amax(dim=1, keepdim=True)
        lasts = torch.tensor(_SWERVE_SHARES).repeat_interleave(_DIRECTIONS)[:, None] * steps
        turning, driven = time < lasts, efforts > 0.2
        manoeuvres = torch.where(turning, turns, driven * drives / efforts.clamp(min=0.2))

        noise = variations(steps, self.size, _NOISE)
        self.keeping = 1 + noise.shape[1] + len(turns)
        self.progress = Progress(limits, rest, mapped)
        slew = TURN_RATE_STEP * limits.period / float(frames.length(turn_gains))
        buffers = {
            "rest": rest,
            "least": least,
            "most": most,
            "straighten": straighten,
            "reacting": time < limits.reaction,
            "manoeuvres": manoeuvres,
            "cruising": (~turning & ~driven).float(),
            "noise": noise,
            "bias": torch.tensor(
                [0.0] * self.keeping + [_TOLERANCE] * self.keeping + [_JOLT] * _SHARP
            ),
            "steering": steering,
            "slews": slew * (time + 1.0),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value.clone())

    def course(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        """The proposal's turn lasts for the reaction time, and its drive goes on.

        After an intervention the steering goes over to it gradually.
        """
        course = torch.where(self.reacting, proposal.action, self._straight(proposal.action))
        easing = self._eases(proposal) & (precedent.intervened > 0)
        return torch.where(easing, self._eased(course, precedent.action), course)

    def sample(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        course = self.course(proposal, precedent)
        manoeuvres = self.manoeuvres + self.cruising * self._straight(proposal.action)
        variations = precedent.commands[:, None] + self.noise
        free = torch.cat([course, variations, manoeuvres], dim=1).clamp(self.least, self.most)
        sharp = free[:, -_SHARP:]
        kept, eased = torch.where(self.reacting, course, free), self._eased(free, precedent.action)
        return torch.cat([kept, torch.where(self._eases(proposal), eased, free), sharp], dim=1)

    def score(
        self, trial: Trial, proposal: Proposal, precedent: Precedent
    ) -> tuple[Tensor, Tensor]:
        scores, obstructed = self.progress(trial, proposal, precedent, chosen=self.keeping + 1)
        return scores + self.bias, obstructed

    def obstructed(self, proposal: Proposal, blocked: Probe) -> Tensor:
        return self.progress.routes.obstructed(proposal.target, blocked)[0] * ~proposal.foreign

    def _eases(self, proposal: Proposal) -> Tensor:
        """Among mapped things a file's own policy needs all its steering, for the narrow gaps."""
        return proposal.foreign if self.mapped else torch.ones((), dtype=torch.bool)

    def _eased(self, actions: Tensor, before: Tensor) -> Tensor:
        """Limit how fast the steering of (T, N, A) actions moves away from the last action's."""
        turn = (actions - before) @ self.steering[:, None]
        surplus = turn - turn.clamp(-self.slews, self.slews)
        return (actions - surplus * self.steering).clamp(self.least, self.most)

    def _straight(self, actions: Tensor) -> Tensor:
        return self.rest + (actions - self.rest) @ self.straighten
