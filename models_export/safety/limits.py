"""What the safety layer must know of one robot, and how that is measured."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from models_export.safety import frames
from models_export.safety.imagination import play
from models_export.safety.interfaces import Dynamics, Rollout
from models_export.safety.settings import ShieldSettings

_REST_SHARE = 0.04
"""A robot is at rest below this share of its top speed, unless it never gets so slow."""
_LONGEST_STOP = 200
"""Control periods."""
_SETTLING = 8
"""Control periods for which an action is held to see its effect."""
_FAST_STATES = 200
_ERROR_QUANTILE = 0.97
"""The share of the models' errors that the margin covers."""
_SPREAD_ROOM = 2.0
"""How many times as far as ever before the members may be apart."""


class Experience(NamedTuple):
    """Windows of what a robot really did."""

    states: Tensor
    """(N, S), at the start of each."""
    actions: Tensor
    """(T, N, A), normalised."""
    first_motions: Tensor | None = None
    """(N, 3): what the first action did, if the robot has a pose."""


@dataclass(frozen=True)
class Motion:
    """How fast the robot goes and how it stops, with time in control periods."""

    stride: float
    """The most metres in one period."""
    turn: float
    """The most radians in one period."""
    rest: float
    """The metres in one period below which it counts as at rest."""
    braking: int
    """The periods that it takes to brake from top speed to rest."""
    coasting: float
    """Given the rest action, it goes on for this many periods' worth of its speed."""
    gains: tuple[list[float], ...]
    """For each action, the forward, leftward and turn in a period that a unit of it settles at."""


@dataclass(frozen=True)
class Limits:
    """The settings in control periods, and the models' errors after each of those."""

    period: float
    motion: Motion
    risk_limit: float
    lookahead: int
    horizon: int
    reaction: int
    margins: tuple[float, ...]
    """Metres to keep from a hazard."""
    disagreements: tuple[float, ...]
    """The most that is familiar."""
    latency: float = 0.0
    """Seconds until the motors obey, which are made up for unless the client gives more."""

    @property
    def reach(self) -> float:
        """The metres that the robot can cover within the lookahead."""
        return self.motion.stride * self.lookahead

    def summary(self) -> dict[str, float]:
        """Return what a user would ask about, in metres and seconds."""
        motion, period = self.motion, self.period
        facts = {
            "top_speed": motion.stride / period,
            "rest_speed": motion.rest / period,
            "braking_seconds": motion.braking * period,
            "coasting_seconds": motion.coasting * period,
            "lookahead_seconds": self.lookahead * period,
            "margin": self.margins[-1],
            "latency": self.latency,
        }
        return {name: round(value, 3) for name, value in facts.items()}


@torch.no_grad()
def measure_motion(dynamics: Dynamics, rest: Tensor, experience: Experience) -> Motion:
    """Imagine the fastest states that were seen braking, and coasting."""
    states, actions = experience.states, experience.actions
    motions = play(dynamics, states, actions).motions.mean(dim=1)
    strides, turns = frames.magnitude(motions[..., :2]), motions[..., 2]
    if (first := experience.first_motions) is not None:
        strides, turns = strides.clamp(max=frames.length(first[:, :2]).max()), first[:, 2]
    stride = max(float(strides.quantile(0.999)), 1e-4)
    fast = states[strides[0].topk(min(len(states), _FAST_STATES)).indices]
    resting = rest.expand(_LONGEST_STOP, len(fast), -1)

    def slow_down(braking: Tensor | None) -> tuple[Tensor, float]:
        """Return the (periods, states) strides until rest, and the stride that counts as rest."""
        motions = play(dynamics, fast, resting, braking).motions.mean(dim=1)
        lengths = frames.magnitude(motions[..., :2])
        # No gait quite holds still, and a model creeps by its own error.
        still = max(_REST_SHARE * stride, 2 * float(lengths.median(dim=1).values.min()))
        return lengths * (lengths > still).cumprod(dim=0), still

    coasted, _ = slow_down(None)
    braked, still = slow_down(torch.ones(*resting.shape[:2], 1, dtype=torch.bool))
    return Motion(
        stride=stride,
        turn=max(float(turns.abs().max()), 1e-4),
        rest=still,
        braking=1 + int((braked > 0).sum(dim=0).median()),
        coasting=float((coasted.sum(dim=0) / coasted[0].clamp(min=1e-6)).median()),
        gains=tuple(_gains(dynamics, states[strides[0].argsort()], len(rest)).tolist()),
    )


def _gains(dynamics: Dynamics, states: Tensor, size: int) -> Tensor:
    """Return (A, 3), by holding each actuator at its two extremes from the slowest states."""
    pushes, some = torch.cat([torch.eye(size), -torch.eye(size)]), states[:_FAST_STATES]
    held = pushes.repeat_interleave(len(some), dim=0).expand(_SETTLING, -1, -1)
    motions = play(dynamics, some.repeat(2 * size, 1), held).motions[-1].mean(dim=0)
    forth, back = motions.view(2, size, -1, 3).mean(dim=2)
    return (forth - back) / 2


@torch.no_grad()
def measure_limits(
    dynamics: Dynamics,
    settings: ShieldSettings,
    period: float,
    motion: Motion,
    rollout: Rollout,
    overestimates: Tensor | None = None,
) -> Limits:
    """Take the limits from a rollout of actions that really ran, as long as the horizon.

    `overestimates` is (T, N): the metres by which a hazard turned out to be nearer than it was
    imagined, and NaN where none was near.
    """
    lookahead = settings.lookahead_steps(period, motion.braking * period)
    errors = torch.zeros(len(rollout.paths))
    if overestimates is not None:
        errors = overestimates.nanquantile(_ERROR_QUANTILE, dim=1).nan_to_num().relu()
        # A stop is over by then, and a robot at rest strays no further.
        errors = errors.cummax(dim=0).values.clamp(max=errors[: motion.braking].max())
    spreads = _SPREAD_ROOM * dynamics.disagreement(rollout).amax(dim=1)
    return Limits(
        period=period,
        motion=motion,
        risk_limit=settings.risk_limit,
        lookahead=lookahead,
        horizon=len(errors),
        reaction=settings.reaction_steps(lookahead),
        margins=tuple(errors.clamp(min=settings.margin).tolist()),
        disagreements=tuple(spreads.clamp(min=1e-6).tolist()),
    )
