"""How a drive really responds, from its logs: gains, limits, lag and latency.

The cross-entropy method finds them, since limits leave a gradient at zero. Whatever the logs never
exercise stays as the robot file has it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bridge.chassis import Drive
from bridge.errors import ForestallError
from models_export.safety import frames
from models_export.safety.drive import change
from training.logs.track import Track

_SECONDS, _LONGEST_LATENCY = 1.0, 0.6
"""Of each prediction, and the most latency that is looked for."""
_WINDOWS = 400
_POPULATION, _ELITES, _ROUNDS = 160, 16, 25
_LINEAR = ("speed_gain", "acceleration", "braking")
_ANGULAR = ("turn_gain", "turn_acceleration")
_SPREADS = {**dict.fromkeys((*_LINEAR, *_ANGULAR), 0.4), "lag": 0.15, "latency": 0.15}
"""How far from the file's each is expected to be: as a logarithm, or the last two in seconds."""
_PRIOR_WEIGHT = 0.02
"""The share by which the loss grows for a number that is that far off."""
_BOUNDS = {"speed_gain": (0.3, 2.0), "turn_gain": (0.3, 2.0), "lag": (0.0, 1.0)}
_BOUNDS |= {"latency": (0.0, _LONGEST_LATENCY)}


class Windows(NamedTuple):
    """Short stretches of logs, with commands and twists as (vx, vy, ωz)."""

    commands: Tensor
    """(earlier + T, N, 3), beginning with those that may still have been on their way."""
    twists: Tensor
    """(1 + T, N, 3)"""
    ends: Tensor
    """(N, 2): where the robot had got to, in the frame in which it began."""
    period: float

    @classmethod
    def of(cls, blocks: Sequence[Track]) -> "Windows":
        robot = blocks[0].robot
        assert robot.roles and robot.roles.drive and robot.roles.pose
        earlier, steps = 1 + robot.periods(_LONGEST_LATENCY), robot.periods(_SECONDS)
        rows, spread = [], np.eye(3)[robot.roles.drive.axes]
        for block in (block for block in blocks if len(block.stamp) > earlier + steps):
            columns = [
                block.action @ spread,
                block.observation[robot.roles.speed],
                block.cost[:, None],
            ]
            poses = block.observation[robot.roles.pose]
            columns.append(poses - [*poses[0, :2], 0.0])
            table = torch.tensor(np.hstack(columns), dtype=torch.float32)
            windows = table.unfold(0, earlier + steps + 1, 1)
            rows.append(windows[windows[:, 6].amax(dim=1) == 0])  # A cost may be a collision.
        if not sum(map(len, rows)):
            raise ForestallError(f"the logs have no unbroken {_SECONDS + _LONGEST_LATENCY:g} s")
        table = torch.cat(rows)
        # A robot that holds its speed shows nothing but its gain.
        activity = table[:, :3].diff(dim=2).abs().sum(dim=(1, 2))
        chosen = (activity + 0.2 * activity.mean() + 1e-9).multinomial(min(_WINDOWS, len(table)))
        table = table[chosen].permute(2, 0, 1)
        ends = frames.to_local(table[earlier, :, 7:], table[-1, :, 7:9])
        return cls(table[:-1, :, :3], table[earlier:, :, 3:6], ends, robot.control_period)


def identify(declared: Drive, learning: Windows, held_out: Windows) -> tuple[Drive, dict]:
    """Return the drive that predicts held-out motion better, and both their errors after 1 s."""
    mean, spread = torch.zeros(len(_SPREADS)), torch.ones(len(_SPREADS))
    for _ in range(_ROUNDS):
        offsets = mean + spread * torch.randn(_POPULATION, len(_SPREADS))
        offsets[0] = mean
        errors = _twist_errors(
            declared, _predict(declared, _numbers(declared, offsets), learning), learning
        )
        losses = (errors + 1e-4).log().sum(dim=1) + _PRIOR_WEIGHT * offsets.abs().sum(dim=1)
        elites = offsets[losses.topk(_ELITES, largest=False).indices]
        mean, spread = elites.mean(dim=0), torch.lerp(spread, elites.std(dim=0), 0.5)

    both = _numbers(declared, torch.stack([0 * mean, mean]))
    twists = _predict(declared, both, held_out)
    strides = (twists[1:] + twists[:-1]) * (held_out.period / 2)
    turns = strides[..., 2:]
    strides = torch.cat(
        [frames.rotate(strides[..., :2], (turns / 2).cos(), (turns / 2).sin()), turns], dim=-1
    )
    before, after = frames.magnitude(frames.trace(strides)[-1] - held_out.ends).mean(dim=1).tolist()
    changes: dict[str, Any] = {name: round(float(x[1]), 3) for name, x in both.items()}
    report = {"declared_error_m": round(before, 4), "fitted_error_m": round(after, 4)}
    return replace(declared, **changes) if after < before else declared, report


def _numbers(declared: Drive, offsets: Tensor) -> dict[str, Tensor]:
    """Return each number as (P,), for (P, numbers) offsets from the file's in units of spread."""
    numbers = {}
    for (name, spread), offset in zip(_SPREADS.items(), offsets.T, strict=True):
        given, in_seconds = getattr(declared, name), name in ("lag", "latency")
        value = given + spread * offset if in_seconds else given * (spread * offset).exp()
        numbers[name] = value.clamp(*_BOUNDS.get(name, (0.02, 50.0)))
    return numbers


def _twist_errors(declared: Drive, twists: Tensor, windows: Windows) -> Tensor:
    """Return (P, 2): the mean errors of the speed and of the turn rate, as shares of the top."""
    errors = (twists - windows.twists[:, None]).abs().mean(dim=(0, 2))
    speed, turn = errors[:, :2].sum(dim=1) / declared.speed, errors[:, 2] / declared.turn_rate
    return torch.stack([speed, turn], dim=1)


def _predict(declared: Drive, numbers: dict[str, Tensor], windows: Windows) -> Tensor:
    """Return the (1 + T, P, N, 3) twists of P drives, from the windows' first."""
    commands, twists, _, period = windows

    def by_axis(linear: str, angular: str) -> Tensor:
        return torch.stack([numbers[linear], numbers[linear], numbers[angular]], dim=1)[:, None]

    delays = torch.arange(len(commands) - len(twists) + 1, -1, -1)
    weights = (1 - (delays - numbers["latency"][:, None] / period).abs()).relu()
    targets = torch.einsum("pd,tnad->tpna", weights, commands.unfold(0, len(delays), 1))
    targets = targets * by_axis("speed_gain", "turn_gain")
    follow = -(-period / numbers["lag"].clamp(min=1e-6)).expm1()[:, None, None]
    speeding, slowing = (
        period * by_axis(name, "turn_acceleration") for name in ("acceleration", "braking")
    )
    rows = [twists[0].expand_as(targets[0])]
    for target in targets:
        gaps = follow * (target - rows[-1])
        rows.append(rows[-1] + change(rows[-1], gaps, speeding, slowing, len(declared.axes) == 3))
    return torch.stack(rows)
