"""TD3 (Fujimoto et al., 2018) for actions in [-1, 1], with room for extra actor losses."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from training.networks import Descent, mlp


@dataclass(frozen=True)
class TD3Settings:
    hidden: tuple[int, ...]
    discount: float
    """For each decision of the robot, at either level."""
    reward_scale: float
    updates_per_decision: float
    exploration_noise: float
    """Like the other noises, a fraction of the action's limit."""
    target_noise: float = 0.1
    target_noise_clip: float = 0.25
    actor_rate: float = 5e-4
    critic_rate: float = 1e-3
    critic_weight_decay: float = 0.0
    actor_delay: int = 2
    """Critic updates for each actor update."""
    saturation_weight: float = 0.001
    """Pulls the actor back from where tanh passes no gradient."""
    soft_update_rate: float = 0.01
    batch_size: int = 256
    replay_size: int = 200_000


class Transitions(NamedTuple):
    state: Tensor
    action: Tensor
    reward: Tensor
    next_state: Tensor
    decisions: Tensor | int = 1
    """How long each lasted. Episodes end only by running out of time, so none is terminal."""


class Actor(nn.Module):
    def __init__(self, inputs: int, hidden: tuple[int, ...], actions: int) -> None:
        super().__init__()
        self.inputs, self.actions = inputs, actions
        self.net = mlp([inputs, *hidden, actions])

    def forward(self, state: Tensor) -> Tensor:
        return self.net(state).tanh()


class TD3(nn.Module):
    """Trains an actor that someone else owns."""

    updates: Tensor

    def __init__(self, actor: Actor, settings: TD3Settings) -> None:
        super().__init__()
        self.settings = settings
        self.actor = actor
        self.critics = mlp([actor.inputs + actor.actions, *settings.hidden, 1], members=2)
        self.target_actor = deepcopy(actor).requires_grad_(False)
        self.target_critics = deepcopy(self.critics).requires_grad_(False)
        self.actor_descent = Descent(actor.parameters(), settings.actor_rate)
        self.critic_descent = Descent(
            self.critics.parameters(), settings.critic_rate, settings.critic_weight_decay
        )
        self.register_buffer("updates", torch.tensor(0, device="cpu"))
        self._online = [*actor.parameters(), *self.critics.parameters()]
        self._targets = [*self.target_actor.parameters(), *self.target_critics.parameters()]

    def explore(self, state: Tensor) -> Tensor:
        action = self.actor(state)
        return (action + self.settings.exploration_noise * torch.randn_like(action)).clamp(-1, 1)

    def update(self, batch: Transitions, penalty: Callable[[Tensor], Tensor]) -> dict[str, Tensor]:
        """Update the critics and, when due, the actor, adding `penalty(its actions)` to -Q."""
        losses = {"critic": self.critic_descent.minimize(self._critic_loss(batch))}
        self.updates += 1
        if self.updates % self.settings.actor_delay == 0:
            raw = self.actor.net(batch.state)
            action = raw.tanh()
            value = _values(self.critics, batch.state, action).mean()
            saturation = self.settings.saturation_weight * raw.square().mean()
            losses["actor"] = self.actor_descent.minimize(penalty(action) + saturation - value)
            with torch.no_grad():
                for target, online in zip(self._targets, self._online, strict=True):
                    target.lerp_(online, self.settings.soft_update_rate)
        return losses

    def _critic_loss(self, batch: Transitions) -> Tensor:
        settings = self.settings
        with torch.no_grad():
            noise = settings.target_noise * torch.randn_like(batch.action)
            noise = noise.clamp(-settings.target_noise_clip, settings.target_noise_clip)
            action = (self.target_actor(batch.next_state) + noise).clamp(-1, 1)
            future = _values(self.target_critics, batch.next_state, action).amin(dim=0)
            discount = settings.discount**batch.decisions
            target = settings.reward_scale * batch.reward + discount * future
        values = _values(self.critics, batch.state, batch.action)
        return smooth_l1_loss(values, target.expand_as(values))


def _values(critics: nn.Module, state: Tensor, action: Tensor) -> Tensor:
    return critics(torch.cat([state, action], dim=-1).expand(2, -1, -1))
