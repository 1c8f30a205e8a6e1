"""Rolling the dynamics forward. Each operator in the loop is paid for T times, so it has few."""

from collections.abc import Callable

import torch
from torch import Tensor

from models_export.onnx.control_flow import Tensors, scan
from models_export.safety import frames
from models_export.safety.interfaces import Dynamics, Rollout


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

    def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
        (states,), action = carry, row[0]
        mean = states.mean(dim=0) if control or braking is not None else states
        if control:
            action = control(mean, action)
        if braking is not None:
            action = torch.where(row[1], dynamics.brake(mean), action)
        states, motions = dynamics.step(states, action)
        return (states,), (action, states, motions)

    rows = (commands,) if braking is None else (commands, braking)
    start = state.expand(dynamics.members, commands.shape[1], -1)
    actions, states, motions = scan(step, (start,), rows)[1]
    return Rollout(actions, states, motions, frames.trace(motions))


def steer(
    dynamics: Dynamics,
    state: Tensor,
    commands: Tensor,
    braking: Tensor | None,
    control: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> Rollout:
    """As `play`, for a slower `control(states, poses, commands)` that must know where it is."""

    def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
        states, pose = carry
        mean = states.mean(dim=0)
        action = control(mean, pose, row[0])
        if braking is not None:
            action = torch.where(row[1], dynamics.brake(mean), action)
        states, motions = dynamics.step(states, action)
        return (states, frames.advance(pose, motions.mean(dim=0))), (action, states, motions)

    count = commands.shape[1]
    rows = (commands,) if braking is None else (commands, braking)
    start = (state.expand(dynamics.members, count, -1), state.new_zeros(count, 3))
    actions, states, motions = scan(step, start, rows)[1]
    return Rollout(actions, states, motions, frames.trace(motions))
