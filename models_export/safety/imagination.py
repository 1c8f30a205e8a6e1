"""Rolling the dynamics forward. Each operator in the loop is paid for T times, so it has few."""

from collections.abc import Callable

import torch
from torch import Tensor

from models_export.onnx.control_flow import Tensors, scan
from models_export.safety import frames
from models_export.safety.interfaces import Dynamics, Rollout

Control = Callable[[Tensor, Tensor, Tensor], Tensor]


def play(
    dynamics: Dynamics,
    state: Tensor,
    commands: Tensor,
    braking: Tensor | None = None,
    control: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Rollout:
    """Follow (T, N, P) commands from a (1 or N, S) state, but brake where (T, N, 1) says so.

    A command is the action itself, unless `control(states, commands)` turns it into one.
    """
    if not control and (rollout := dynamics.shortcut(state, commands, braking)):
        return rollout
    return _roll(
        dynamics, state, commands, braking, control and (lambda s, _, c: control(s, c)), False
    )


def steer(
    dynamics: Dynamics, state: Tensor, commands: Tensor, braking: Tensor | None, control: Control
) -> Rollout:
    """As `play`, for a slower `control(states, poses, commands)` that must know where it is."""
    return _roll(dynamics, state, commands, braking, control, True)


def _roll(
    dynamics: Dynamics,
    state: Tensor,
    commands: Tensor,
    braking: Tensor | None,
    control: Control | None,
    tracks_poses: bool,
) -> Rollout:
    count, alone = commands.shape[1], dynamics.members == 1

    def mean(members: Tensor) -> Tensor:
        return members if alone else members.mean(dim=0)

    def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
        states, *poses = carry
        action = control(mean(states), poses[0] if poses else states, row[0]) if control else row[0]
        if braking is not None:
            action = torch.where(row[1], dynamics.brake(mean(states)), action)
        states, motions = dynamics.step(states, action)
        return (states, *(frames.advance(one, mean(motions)) for one in poses)), (
            action,
            states,
            motions,
        )

    start = state.expand(count, -1) if alone else state.expand(dynamics.members, count, -1)
    carry = (start, state.new_zeros(count, 3)) if tracks_poses else (start,)
    actions, states, motions = scan(
        step, carry, (commands,) if braking is None else (commands, braking)
    )[1]
    if alone:
        states, motions = states[:, None], motions[:, None]
    return Rollout(actions, states, motions, frames.trace(motions))
