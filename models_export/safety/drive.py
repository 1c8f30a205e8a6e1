"""A base that is commanded in velocities, as its data sheet describes it. Nothing is learned."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from bridge.chassis import Drive
from models_export.onnx.control_flow import Tensors, scan
from models_export.safety import frames
from models_export.safety.interfaces import Actuators, Dynamics, Estimate, Fields, Rollout
from models_export.safety.limits import Limits, Motion
from models_export.safety.settings import ShieldSettings

_ROOM = (1.5, 0.1)
"""A twist is unfamiliar beyond this many times the limits, and so much more."""
_REST_SPEED = 0.004
_DEMANDING = 0.4
"""The share of its limit that a change of speed must reach, to show how well the robot does."""
_STEADY = 1.2
"""A command is steady if it changes by less than this many times what the robot can."""
_PRIOR, _EVIDENCE = 3.0, 20.0
"""In periods at the limit: what the data sheet weighs, and how much evidence is kept."""
_WEAK, _DISTRUST, _WEAKEST = 0.8, 0.9, 0.25
"""Below the first share it is weak. It is then taken to do the second of that, or the third."""
_PLANE = torch.tensor([[1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 1.0]])
"""Sums vx and vy, whose limits hold for both together."""


def change(
    twists: Tensor, gaps: Tensor, speeding: Tensor, slowing: Tensor, coupled: bool
) -> Tensor:
    """Return as much of the wanted (..., 3) changes of twists as the limits allow in a period."""
    if not coupled:
        limits = torch.where(gaps * twists < 0, slowing, speeding)
        return torch.minimum(torch.maximum(gaps, -limits), limits)
    limits = torch.where((gaps * twists) @ _PLANE < 0, slowing, speeding)
    return gaps * (limits / torch.maximum(((gaps * gaps) @ _PLANE).sqrt(), limits))


class DriveDynamics(Dynamics):
    """A state is the twist, and then how well it does what the sheet says, for each axis.

    Its memory is the last twist and its target, the last period's evidence, and sums from which
    those shares are estimated.
    """

    members, memory_size = 1, 18
    rest: Tensor
    weight: Tensor
    bias: Tensor
    speeding: Tensor
    slowing: Tensor
    familiar: Tensor

    def __init__(self, drive: Drive, actuators: Actuators, field: str, period: float) -> None:
        super().__init__()
        self.drive, self.period, self.fields = drive, period, (field,)
        self.coupled = drive.kind == "omnidirectional"
        self.follow = 1 - math.exp(-period / drive.lag) if drive.lag else 1.0
        gains = torch.tensor([drive.speed_gain, drive.speed_gain, drive.turn_gain])
        axes, size = (torch.eye(3) * gains)[drive.axes], len(drive.axes)
        bias = actuators.denormalize_action(torch.zeros(size)) @ axes
        turning = drive.turn_acceleration
        fastest = torch.tensor([*[max(drive.speed, drive.reverse_speed)] * 2, drive.turn_rate])
        buffers = {
            "rest": actuators.rest,
            "bias": bias,
            "weight": actuators.denormalize_action(torch.eye(size)) @ axes - bias,
            "speeding": period * torch.tensor([drive.acceleration, drive.acceleration, turning]),
            "slowing": period * torch.tensor([drive.braking, drive.braking, turning]),
            "familiar": _ROOM[0] * gains * fastest + _ROOM[1],
        }
        for name, value in buffers.items():
            self.register_buffer(name, value.clone())

    def estimate(self, fields: Fields, action: Tensor, memory: Tensor, again: Tensor) -> Estimate:
        sensed = fields[self.fields[0]].float()
        twist, target = sensed.clamp(-self.familiar, self.familiar), self._targets(action)
        last, last_target, expected, actual, done, asked = memory.split(3)
        # Just when a command takes effect is not known, so a period counts only between two steady
        # ones, and is judged a step later.
        steady = (target[0] - last_target).abs() < _STEADY * self.slowing
        expected = expected * (steady & ~again)
        kept = 1 - expected * expected / _EVIDENCE
        done, asked = kept * done + expected * actual, kept * asked + expected * expected

        expected = self._change(last, target[0], self.slowing) / self.slowing
        actual = ((twist[0] - last) / self.slowing).clamp(-2, 2)
        watched = (expected * last < 0) | torch.tensor([False, False, True])
        expected = expected * (watched & steady & (expected.abs() > _DEMANDING) & ~again)
        shares = (_PRIOR + done @ _PLANE) / (_PRIOR + asked @ _PLANE)
        shares = torch.where(shares < _WEAK, (_DISTRUST * shares).clamp(min=_WEAKEST), 1.0)
        return Estimate(
            state=torch.cat([twist, shares[None]], dim=1),
            novelty=(sensed / self.familiar).abs().amax(dim=1),
            settled=torch.ones(1, dtype=torch.bool),
            memory=torch.cat([twist[0], target[0], expected, actual, done, asked]),
        )

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        twists, shares = states.split(3, dim=-1)
        after = twists + self._change(twists, self._targets(actions), shares * self.slowing)
        return torch.cat([after, shares], dim=-1), self._motions(twists, after)

    def shortcut(self, state: Tensor, actions: Tensor, braking: Tensor | None) -> Rollout:
        """Only the limits stay in the loop."""
        if braking is not None:
            actions = torch.where(braking, self.rest, actions)
        start, shares = state.expand(actions.shape[1], -1).split(3, dim=-1)
        slowing = shares * self.slowing

        def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
            after = carry[0] + self._change(carry[0], row[0], slowing)
            return (after,), (after,)

        _, (twists,) = scan(step, (start,), (self._targets(actions),))
        motions = self._motions(torch.cat([start[None], twists[:-1]]), twists)[:, None]
        return Rollout(actions, twists[:, None], motions, frames.trace(motions))

    def brake(self, states: Tensor) -> Tensor:
        return self.rest.expand(len(states), -1)

    def disagreement(self, rollout: Rollout) -> Tensor:
        return torch.zeros(len(rollout.paths), rollout.paths.shape[2])

    def single(self) -> Dynamics:
        return self

    def gentlest(self, state: Tensor, action: Tensor) -> Tensor:
        """A policy that has learned behind these limits may slam the steering about."""
        surplus = (self._targets(action) - state[:, :3])[:, 2:]
        most = self.slowing[2] / self.follow
        surplus = (surplus - surplus.clamp(-most, most)) / self.weight[-1, 2]
        return action - pad(surplus, (action.shape[1] - 1, 0))

    def strength(self, state: Tensor) -> Tensor:
        return state[:, 3:].amin(dim=1)

    def limits(self, settings: ShieldSettings, margin: float) -> Limits:
        """Return what is measured for other robots. The lookahead allows for weak brakes too."""
        drive, period = self.drive, self.period
        speed = drive.speed_gain * max(drive.speed, drive.reverse_speed)
        stopping = max(speed / drive.braking, drive.turn_rate / drive.turn_acceleration)
        braking = math.ceil((stopping + 2 * drive.lag) / period)
        lookahead = settings.among_people(period, braking * period).lookahead_steps(period)
        horizon = settings.horizon_steps(period, lookahead)
        motion = Motion(
            stride=speed * period,
            turn=drive.turn_gain * drive.turn_rate * period,
            rest=_REST_SPEED * period,
            braking=braking,
            coasting=braking,
            gains=tuple((period * self.weight).tolist()),
        )
        return Limits(
            period=period,
            motion=motion,
            risk_limit=settings.risk_limit,
            lookahead=lookahead,
            horizon=horizon,
            reaction=settings.reaction_steps(lookahead),
            margins=(max(margin, settings.margin),) * horizon,
            disagreements=(1.0,) * horizon,
            latency=drive.latency,
        )

    def _targets(self, actions: Tensor) -> Tensor:
        return actions @ self.weight + self.bias

    def _change(self, twists: Tensor, targets: Tensor, slowing: Tensor) -> Tensor:
        gaps = targets - twists if self.follow == 1 else self.follow * (targets - twists)
        speeding = torch.where(torch.tensor([False, False, True]), slowing, self.speeding)
        return change(twists, gaps, speeding, slowing, self.coupled)

    def _motions(self, before: Tensor, after: Tensor) -> Tensor:
        """The robot goes along an arc, whose chord points half way through its turn."""
        strides, turns = ((before + after) * (self.period / 2)).split([2, 1], dim=-1)
        return torch.cat([frames.rotate(strides, torch.ones(()), turns / 2), turns], dim=-1)
