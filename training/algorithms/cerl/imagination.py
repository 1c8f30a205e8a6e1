"""Trajectories in the world model, on which the policies learn."""

from typing import NamedTuple

import torch
from torch import Tensor

from training.algorithms.cerl.agent import Agent, Policy


class ImaginedBatch(NamedTuple):
    """A batch of imagined rollouts. Each tensor is (members, starts, time, size)."""

    states: Tensor
    """What the networks read of the start, and then of the state after each action."""
    means: Tensor
    """The means of the actions, before tanh."""


def dream(agent: Agent, policy: Policy, starts: Tensor, steps: int, which: slice) -> ImaginedBatch:
    """Imagine a rollout in each chosen member, from the same starts and with the same noise."""
    settings = agent.settings.model
    members = len(range(settings.members)[which])
    states, means = [starts.expand(members, -1, -1)], []
    action_noise = torch.randn(steps, len(starts), len(agent.rest))
    latent_noise = torch.randn(steps, len(starts), settings.stoch_size)
    for noises in zip(action_noise, latent_noise, strict=True):
        # The gradient reaches each action through the dynamics, not through later decisions.
        action, mean = policy.draw(states[-1].detach(), noises[0])
        states.append(agent.model.imagine(states[-1], action, which, noises[1]))
        means.append(mean)
    seen = [state[..., : agent.model.size] for state in states]
    return ImaginedBatch(torch.stack(seen, dim=2), torch.stack(means, dim=2))


def lambda_returns(
    signals: Tensor, next_values: Tensor, discount: float, td_lambda: float
) -> Tensor:
    """Return TD(lambda) returns along the last dimension.

    They are scaled by 1 - discount, so that a constant signal equals its own return.
    """
    time = torch.arange(signals.shape[-1])
    lag = time[:, None] - time
    weights = torch.where(lag >= 0, (discount * td_lambda) ** lag.clamp(min=0), 0.0)
    bootstrap = torch.where(time == time[-1], 1.0, 1 - td_lambda)
    return ((1 - discount) * signals + discount * bootstrap * next_values) @ weights
