"""Trajectories in the world model: those that policies learn on, and those that the shield sees."""

# Export traces the inner functions, and cannot evaluate their annotations.
from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from models_export.control_flow import Tensors, scan
from training import frames
from training.cerl.agent import Agent, Policy


class Dream(NamedTuple):
    """Each tensor is (members, starts, time, size)."""

    states: Tensor
    """The start, and then the state after each action."""
    means: Tensor
    """Of the actions, before tanh."""


def dream(agent: Agent, policy: Policy, starts: Tensor, steps: int, which: slice) -> Dream:
    """Each member goes on alone, from the same starts and with the same noise."""
    settings = agent.settings.model
    members = len(range(settings.members)[which])
    states, means = [starts.expand(members, -1, -1)], []
    action_noise = torch.randn(steps, len(starts), len(agent.rest))
    latent_noise = torch.randn(steps, len(starts), settings.latent)
    for noises in zip(action_noise, latent_noise, strict=True):
        # The gradient reaches each action through the dynamics, not through later decisions.
        action, mean = policy.draw(states[-1].detach(), noises[0])
        states.append(agent.model.rssm.imagine(states[-1], action, which, noises[1]))
        means.append(mean)
    return Dream(torch.stack(states, dim=2), torch.stack(means, dim=2))


def foresee(
    agent: Agent,
    state: Tensor,
    actions: Tensor,
    released: Tensor,
    policy: Callable[[Tensor], Tensor],
) -> Tensors:
    """Play (steps, plans, actions), but let the policy act at the steps that are `released`.

    All members get the same actions, and no noise. Returns the (plans, steps) actions taken, and
    the (members, plans, steps) states after them.
    """
    members = agent.settings.model.members

    def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
        (states,), (planned, free) = carry, row
        action = torch.where(free, policy(states.mean(dim=0)), planned)
        states = agent.model.rssm.imagine(states, action.expand(members, -1, -1))
        return (states,), (action, states)

    start = state.expand(members, actions.shape[1], -1)
    _, (taken, states) = scan(step, (start,), (actions, released))
    return taken.transpose(0, 1), states.permute(1, 2, 0, 3)


def spread(states: Tensor) -> Tensor:
    """How far the farthest member is from the members' mean."""
    return frames.length(states - states.mean(dim=0))[..., 0].amax(dim=0)


def lambda_returns(signals: Tensor, next_values: Tensor, discount: float, decay: float) -> Tensor:
    """Along the last dimension, scaled by 1 - discount: a steady signal is its own return."""
    time = torch.arange(signals.shape[-1])
    lag = time[:, None] - time
    weights = torch.where(lag >= 0, (discount * decay) ** lag.clamp(min=0), 0.0)
    bootstrap = torch.where(time == time[-1], 1.0, 1 - decay)
    return ((1 - discount) * signals + discount * bootstrap * next_values) @ weights
