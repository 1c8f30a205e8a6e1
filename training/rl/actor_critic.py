"""TD3 and SAC for actions in [-1, 1], with room for a cost budget and for extra actor losses."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from training.nn.networks import Optimizer, mlp, soft_update
from training.rl.critics import Critics, CriticSettings, Transitions
from training.rl.lagrangian import Lagrangian, LagrangianSettings


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(CriticSettings):
    reward_scale: float
    """The factor by which rewards are multiplied before the critics learn from them."""
    updates_per_decision: float
    """The number of critic updates per decision collected."""
    exploration_noise: float
    """The standard deviation of exploration noise, as a fraction of the action's limit. SAC starts
    near this value and learns its own."""
    target_noise: float = 0.1
    """The standard deviation of TD3's target policy noise, as a fraction of the action's limit."""
    target_noise_clip: float = 0.25
    """The bound on TD3's target policy noise, as a fraction of the action's limit."""
    temperature: float = 0.0
    """The weight of the entropy bonus. Above zero the algorithm is SAC, and at zero it is TD3."""
    actor_lr: float = 5e-4
    """The actor's learning rate."""
    actor_delay: int = 2
    """The number of critic updates per actor update."""
    saturation_weight: float = 0.001
    """The weight of TD3's penalty on squared pre-tanh actions, which keeps tanh from saturating."""
    batch_size: int = 256
    """The number of transitions in each update."""
    replay_size: int = 200_000
    """The capacity of the replay buffer, in transitions."""


class Actor(nn.Module):
    def __init__(self, inputs: int, hidden: tuple[int, ...], actions: int) -> None:
        super().__init__()
        self.inputs, self.actions = inputs, actions
        self.net = mlp([inputs, *hidden, actions])

    def forward(self, state: Tensor) -> Tensor:
        return self.net(state).tanh()


class TD3(nn.Module):
    """How TD3 (Fujimoto et al., 2018) draws actions."""

    def __init__(self, actor: Actor, settings: ActorCriticSettings) -> None:
        super().__init__()
        self.actor, self.settings = actor, settings
        self.target = deepcopy(actor).requires_grad_(False)

    def explore(self, state: Tensor) -> Tensor:
        action = self.actor(state)
        return (action + self.settings.exploration_noise * torch.randn_like(action)).clamp(-1, 1)

    def for_actor(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the actions (N, A) to improve, and a regulariser to add to the actor's loss."""
        raw = self.actor.net(state)
        return raw.tanh(), self.settings.saturation_weight * raw.square().mean()

    def for_critics(self, state: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return the actions (N, A) to bootstrap from, and a bonus to add to their value."""
        action, clip = self.target(state), self.settings.target_noise_clip
        noise = (self.settings.target_noise * torch.randn_like(action)).clamp(-clip, clip)
        return (action + noise).clamp(-1, 1), 0.0

    def move_target(self) -> None:
        soft_update(self.target, self.actor, self.settings.soft_update_rate)


class SAC(nn.Module):
    """How SAC (Haarnoja et al., 2018) draws actions. The actor itself gives only the mean."""

    def __init__(self, actor: Actor, settings: ActorCriticSettings) -> None:
        super().__init__()
        self.actor, self.settings = actor, settings
        self.log_std = nn.Linear(settings.hidden[-1], actor.actions)

    def explore(self, state: Tensor) -> Tensor:
        return self.for_critics(state)[0]

    def for_actor(self, state: Tensor) -> tuple[Tensor, Tensor]:
        action, bonus = self.for_critics(state)
        return action, -bonus.mean()

    def for_critics(self, state: Tensor) -> tuple[Tensor, Tensor]:
        features = self.actor.net[:-1](state)
        std = self.settings.exploration_noise * self.log_std(features).clamp(-5, 2).exp()
        gaussian = torch.distributions.Normal(self.actor.net[-1](features), std, False)
        raw = gaussian.rsample()
        log_slope = 2 * (math.log(2) - raw - softplus(-2 * raw))  # A stable log(tanh'(raw)).
        entropy = (log_slope - gaussian.log_prob(raw)).sum(dim=-1, keepdim=True)
        return raw.tanh(), self.settings.temperature * entropy

    def move_target(self) -> None:
        """Do nothing, since SAC has no target actor."""


class ActorCritic(nn.Module):
    """Trains an agent's actor with TD3 or SAC, optionally under a cost budget."""

    updates: Tensor

    def __init__(
        self, actor: Actor, settings: ActorCriticSettings, budget: LagrangianSettings | None = None
    ) -> None:
        super().__init__()
        self.settings, inputs = settings, actor.inputs + actor.actions
        self.policy = SAC(actor, settings) if settings.temperature else TD3(actor, settings)
        self.critics = Critics(inputs, settings, torch.amin)
        self.lagrangian = Lagrangian(inputs, settings, budget) if budget and budget.active else None
        weights = (weight for weight in self.policy.parameters() if weight.requires_grad)
        self.optimizer = Optimizer(weights, settings.actor_lr)
        self.register_buffer("updates", torch.tensor(0, device="cpu"))

    def update(
        self, batch: Transitions, penalty: Callable[[Tensor], Tensor | float] = lambda _: 0.0
    ) -> dict[str, Tensor]:
        """Update the critics and, when due, the actor, adding `penalty(its actions)` to -Q."""
        settings, lagrangian = self.settings, self.lagrangian
        with torch.no_grad():
            next_action, bonus = self.policy.for_critics(batch.next_state)
        reward = settings.reward_scale * batch.reward
        losses = {"critic": self.critics.learn(batch, reward, next_action, bonus)}
        if lagrangian:
            cost = torch.as_tensor(lagrangian.settings.cost_scale * batch.cost)
            losses["cost_critic"] = lagrangian.critics.learn(batch, cost, next_action)
            losses["multiplier"] = lagrangian.multiplier

        self.updates += 1
        if self.updates % settings.actor_delay == 0:
            action, regulariser = self.policy.for_actor(batch.state)
            value = self.critics(batch.state, action)
            if lagrangian:
                value = lagrangian.weigh(value, batch.state, action)
                lagrangian.critics.move_target()
            losses["actor"] = self.optimizer.minimize(penalty(action) + regulariser - value)
            self.policy.move_target()
            self.critics.move_target()
        return losses

    def end_round(self, episode_cost: float | None) -> None:
        if self.lagrangian and episode_cost is not None:
            self.lagrangian.control(episode_cost)
