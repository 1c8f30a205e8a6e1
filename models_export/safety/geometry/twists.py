"""Search among sequences of twists (vx, vy, ωz), for a robot that has a footprint.

A score is in metres of the way that is left.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from models_export.safety import frames
from models_export.safety.geometry.intent import Intent
from models_export.safety.geometry.manoeuvres import manoeuvres
from models_export.safety.geometry.prices import STILL_SHARE
from models_export.safety.geometry.shape import Shape
from models_export.safety.interfaces import (
    Actuators,
    Precedent,
    Proposal,
    Trial,
)
from models_export.safety.limits import Limits
from models_export.safety.route import Grid, Routes
from models_export.safety.sequences import TURN_RATE_STEP, Actions, variations

_DELAYED = 18
"""So many manoeuvres are also tried after the proposal has lasted for the reaction time."""
_NOISE = (0.03, 0.5)
_IDLE = 0.02
"""The share of its top speeds below which a proposer is taken to ask for nothing."""
_SHUNTING = 0.3
"""The share of the top speed that the shield may always use, unless it is asked to stay."""
_SIDESTEP = 2.5
"""A base that can go sideways swings its velocity this much faster than it could turn."""

_AIM_SECONDS, _AIM_RADII = 1.2, 3.0
"""Another controller's target is taken to lie this long ahead, and so many of the robot's radii."""
_CELLS_ACROSS = 3.75
"""The robot's width, on the grid on which routes are found."""
_TOLERANCE, _NEGLIGIBLE = 0.03, 0.25
"""What the proposer may give away before it is overruled, and pay without being questioned."""
_LOYALTY, _SMOOTHNESS, _LIKENESS = 0.2, 0.02, 0.03
"""The prices of leaving the last choice, of changing the twist, and of changing the proposal."""
_HASTE, _BACKWARD, _TURNING = 0.2, 0.6, 0.5
"""The prices of going faster than asked and the other way, and the worth of a radian asked for."""
_DITHER, _DELAY = 0.05, 0.4
"""The prices of putting a manoeuvre off, once it has begun and when someone is coming."""
_UNHINDERED = 10.0


class Twists(Actions):
    """The proposer's course, variations of the last choice, manoeuvres, and ways to creep."""

    hold_shares, intent_size = (0.0,), 2
    rest: Tensor
    least: Tensor
    most: Tensor
    gains: Tensor
    inverse: Tensor
    metric: Tensor
    reacting: Tensor
    speeds: Tensor
    turns: Tensor
    creeps: Tensor
    noise: Tensor
    slews: Tensor
    delayed: Tensor
    marks: Tensor
    waiting: Tensor
    bias: Tensor

    def __init__(self, limits: Limits, actuators: Actuators, shape: Shape, creep: float) -> None:
        """`creep` is the m/s at which any part of the robot may enter unseen space."""
        super().__init__()
        self.limits, self.shape, self.creep = limits, shape, 0.9 * creep
        self.size, steps, period = len(actuators.rest), limits.lookahead, limits.period
        self.top, self.top_turn = limits.motion.stride / period, limits.motion.turn / period
        gains, time = torch.tensor(limits.motion.gains) / period, torch.arange(steps)[:, None, None]
        self.sideways = int(torch.linalg.matrix_rank(gains, rtol=0.05)) == 3
        cell = 2 * shape.inner / _CELLS_ACROSS
        self.routes = Routes(Grid(cell, behind=6, ahead=22, aside=17, longest=34, berth=-0.3))

        speeds, turns = manoeuvres(steps)
        noise = variations(steps, self.size, _NOISE)
        creeps = [[1, 0, 0], [-1, 0, 0], [0, 0, 1 / shape.outer], [0, 0, -1 / shape.outer]]
        self.keeping, self.still_steps = 2 + _DELAYED, round(STILL_SHARE * steps)
        free = 1 + noise.shape[1] + speeds.shape[1] + len(creeps)
        buffers = {
            "rest": actuators.rest,
            "least": actuators.least_known,
            "most": actuators.most_known,
            "gains": gains,
            "inverse": torch.linalg.pinv(gains),
            "metric": torch.tensor([1.0, 1.0, shape.outer]),
            "reacting": time < limits.reaction,
            "speeds": speeds,
            "turns": self.top_turn * turns,
            "creeps": self.creep * torch.tensor(creeps).expand(steps, -1, -1),
            "noise": noise,
            "slews": TURN_RATE_STEP * (time + 1.0),
            "delayed": (torch.arange(steps) - limits.reaction).relu(),
            "marks": (self.still_steps * torch.tensor([0.35, 0.7, 1.0])).round().long() - 1,
            "waiting": torch.tensor([0.0] * 2 + [1.0] * _DELAYED + [0.0] * free),
            "bias": torch.tensor([0.0] * self.keeping + [_TOLERANCE] * free),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value.clone())

    def course(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        """Its turn lasts for the reaction time, and its drive goes on."""
        held = self._held(proposal, precedent)
        return self._actions(torch.where(self.reacting, held, held * torch.tensor([1.0, 1.0, 0.0])))

    def sample(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        asked, last = self._twists(proposal.action), self._twists(precedent.action)
        speed = self._wish(proposal, precedent).speed.clamp(min=_SHUNTING * self.top)
        speed = torch.where(proposal.foreign, speed, self.top)
        speed = speed.clamp(max=proposal.speed_limit)

        held, ways = self._held(proposal, precedent), self._manoeuvres(asked, speed)
        crept = asked * (self.creep / self._pace(asked)).clamp(max=1)
        varied = _within(self._twists(precedent.commands[:, None] + self.noise), speed)
        free = torch.cat([varied, crept.expand_as(held), ways, self.creeps], dim=1)
        later = torch.where(self.reacting, held, ways[:, :_DELAYED].index_select(0, self.delayed))
        actions = self._actions(torch.cat([held, later, self._eased(free, last)], dim=1))
        # A robot that is told to stay does, even if someone comes at it.
        stays = proposal.foreign & (self._pace(asked) < _IDLE * self.top)
        course = self.course(proposal, precedent)
        others = torch.where(stays, self.rest, actions[:, self.keeping - 1 :])
        kept = torch.where(stays, course, actions[:, : self.keeping - 1])
        return torch.cat([course, kept, others], dim=1)

    def score(
        self, trial: Trial, proposal: Proposal, precedent: Precedent
    ) -> tuple[Tensor, Tensor]:
        commands, rollout, costs, blocked = trial
        asked, last = self._twists(proposal.action), self._twists(precedent.action)
        (angle, speed), facing = self._wish(proposal, precedent), self._facing(asked)
        driving = ~proposal.foreign | (speed > 2 * _IDLE * self.top)
        poses = rollout.poses()[:, 0].index_select(0, self.marks)
        places, yaws = poses.split([2, 1], dim=-1)
        if not self.sideways:  # Where it then points is where it can go next.
            ahead = torch.where(proposal.foreign, facing, torch.tensor([1.0, 0.0]))
            nose = frames.rotate(self.shape.outer * ahead, yaws[-1:].cos(), yaws[-1:].sin())
            places = torch.cat([places, places[-1:] + driving * nose])
        aim = (_AIM_SECONDS * speed + _AIM_RADII * self.shape.outer) * driving * facing
        aim = aim if self.sideways else aim @ frames.rotation(angle)
        target = torch.where(proposal.foreign, aim, proposal.target)
        ways, _ = self.routes(places.flatten(0, 1), target, blocked)
        ways = ways.view(len(places), -1)
        wanted = asked[0, 2:] * (self.still_steps * self.limits.period)
        turning = _TURNING * (ways.mean(dim=0) + (yaws[-1, :, 0] - wanted).abs())
        metres = torch.where(driving, (ways.amin(dim=0) + ways.mean(dim=0)) / 2, turning)

        twists, ends = self._twists(commands), rollout.paths[-1, 0]
        end = ends[self.keeping]
        swing = torch.minimum(frames.magnitude(ends - end), frames.magnitude(end))
        changes = self.metric * (twists - torch.cat([last.expand_as(twists[:1]), twists[:-1]]))
        haste = (frames.magnitude(twists[..., :2]) - speed).relu().mean(dim=0)
        backward = (-facing * twists[..., :2]).sum(dim=-1).relu().mean(dim=0)
        # Only people are priced so far ahead.
        hazards, someone = costs.sum(dim=0), costs[self.still_steps :, 0].sum()
        scores = (
            (metres + hazards + self.bias)
            + self.waiting * (_DITHER * precedent.intervened + _DELAY * someone.clamp(max=1))
            + _LOYALTY * precedent.intervened * swing
            + _SMOOTHNESS * (changes * changes).sum(dim=(0, 2))
            + _LIKENESS * self._pace(twists[0] - asked)[:, 0]
            + proposal.foreign * (_HASTE * haste + _BACKWARD * backward)
        )
        # The first two are the proposer's own. Once overruled, it must earn its way back.
        clear = hazards < torch.where(precedent.intervened > 0, 0.0, _NEGLIGIBLE)
        return scores - _UNHINDERED * (clear & (torch.arange(len(scores)) < 2)), torch.zeros(1)

    def intent(self, proposal: Proposal, precedent: Precedent, motion: Tensor) -> Tensor:
        return self._wish(proposal, precedent).remembered(motion, self.limits.period)

    def _held(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        """Return the proposal as (T, 1, 3) twists, within the speed limit and on the same arc.

        After an intervention the steering goes over to it gradually.
        """
        asked, last = self._twists(proposal.action), self._twists(precedent.action)
        assert proposal.speed_limit is not None
        held = asked * (proposal.speed_limit / frames.length(asked[:, :2])).clamp(max=1)
        held = held.expand(self.limits.lookahead, -1, -1)
        # A command to stop is never put off.
        eases = (precedent.intervened > 0) & (self._pace(asked) > _IDLE * self.top)
        return torch.where(eases, self._eased(held, last), held)

    def _manoeuvres(self, asked: Tensor, speed: Tensor) -> Tensor:
        velocities = self.speeds * (speed * self._facing(asked))
        if not self.sideways:
            return torch.cat([velocities, self.turns], dim=-1)
        angles = (_SIDESTEP * self.limits.period * self.turns.cumsum(dim=0)).clamp(-1.9, 1.9)
        turns = torch.where(self.speeds > 0, asked[:, 2:] * self.reacting, self.turns)
        return torch.cat([frames.rotate(velocities, angles.cos(), angles.sin()), turns], dim=-1)

    def _wish(self, proposal: Proposal, precedent: Precedent) -> Intent:
        return Intent.guess(self._twists(proposal.action), precedent, self.top_turn)

    def _facing(self, twist: Tensor) -> Tensor:
        """Return the (1, 2) direction in which a twist drives, or ahead if it hardly does."""
        velocity = twist[:, :2] + torch.tensor([_IDLE * self.top, 0.0])
        return velocity / frames.length(velocity)

    def _pace(self, twists: Tensor) -> Tensor:
        """Return (..., 1): the most m/s at which any part of the robot moves."""
        return frames.length(twists[..., :2]) + self.shape.outer * twists[..., 2:].abs()

    def _eased(self, twists: Tensor, before: Tensor) -> Tensor:
        turns = twists[..., 2:] - before[:, 2:]
        return twists - pad(turns - turns.clamp(-self.slews, self.slews), (2, 0))

    def _twists(self, actions: Tensor) -> Tensor:
        return (actions - self.rest) @ self.gains

    def _actions(self, twists: Tensor) -> Tensor:
        return (self.rest + twists @ self.inverse).clamp(self.least, self.most)


def _within(twists: Tensor, speed: Tensor) -> Tensor:
    velocities, turns = twists.split([2, 1], dim=-1)
    return torch.cat([velocities * (speed / frames.length(velocities)).clamp(max=1), turns], dim=-1)
