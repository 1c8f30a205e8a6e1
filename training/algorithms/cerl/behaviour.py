"""The actor and its critics, which learn in imagination (Eq. 4).

Returns are scaled to the mean signal of a decision. So the cost return, over the budget's share
of a simulator step, is the episode's cost in budgets, whatever the discount and action repeat.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, mse_loss

from training.algorithms.cerl.agent import Agent
from training.algorithms.cerl.augmented_lagrangian import AugmentedLagrangian
from training.algorithms.cerl.ensemble import EVERY, Ensemble
from training.algorithms.cerl.imagination import dream, lambda_returns
from training.algorithms.cerl.log_barrier import LogBarrier
from training.nn.networks import Optimizer, mlp

_LIVED_DECAY = 0.8
"""The TD(lambda) of replayed sequences. It is low because older policies produced them."""


class ReplayBatch(NamedTuple):
    """Replayed sequences and their model states, each tensor (members, sequences, time, ...)."""

    states: Tensor
    rewards: Tensor
    costs: Tensor


class Behaviour(nn.Module):
    spending: Tensor
    """Each member's estimate of an episode's cost, in budgets, smoothed over updates."""
    surprise: Tensor
    """By how much real episodes have lately cost more than the worst member's estimate."""

    def __init__(self, agent: Agent, episode_steps: int) -> None:
        super().__init__()
        self.agent, model = agent, agent.settings.model
        self.settings = settings = agent.settings.behaviour
        self._budgets = episode_steps / agent.settings.cost_budget
        """The cost of an episode in which every step has a cost, as a multiple of the budget."""
        sizes = [agent.model.size, *settings.critic_hidden, 1]
        self.critic, self.cost_critics = mlp(sizes, nn.SiLU), Ensemble(model.members, sizes)
        self.cost_critics.start_at(0.0)
        self.critic_descent = Optimizer(
            self.critic.parameters(), settings.critic_lr, soap=settings.soap
        )
        self.cost_descent = Optimizer(
            self.cost_critics.parameters(), settings.critic_lr, soap=settings.soap
        )
        optimizer = Optimizer(agent.actor.parameters(), settings.actor_lr, soap=settings.soap)
        self.optimiser = (
            AugmentedLagrangian(optimizer, agent.settings.lagrangian)
            if agent.settings.lagrangian.active
            else LogBarrier(optimizer, agent.settings.barrier)
        )
        self.register_buffer("spending", torch.zeros(model.members))
        self.register_buffer("surprise", torch.zeros(()))

    @property
    def slack(self) -> float:
        """The share of the budget that is left."""
        return float(1 - self.settings.reserve - self._estimate - self.surprise.relu())

    @property
    def _estimate(self) -> Tensor:
        return self.spending.max() if self.settings.pessimistic else self.spending.mean()

    def evaluate(self, starts: Tensor, replayed: ReplayBatch) -> dict[str, Tensor]:
        """Update each member's cost critic and cost estimate from its own imagined rollouts."""
        with torch.no_grad():
            states = dream(
                self.agent, self.agent.actor, starts, self.settings.horizon, EVERY
            ).states
            returns, costs = self._cost_returns(states, EVERY)
        self.spending.lerp_(returns[..., 0].mean(dim=1), self.settings.smoothing)
        loss = _dreamt_misfit(self.cost_critics(states), returns, costs).lerp(
            _lived_misfit(
                self.cost_critics(replayed.states),
                self._budgets * replayed.costs,
                self.settings.cost_discount,
            ),
            self.settings.replay_weight,
        )
        return {"cost_critic": self.cost_descent.minimize(loss), "spending": self._estimate}

    def improve(self, starts: Tensor, replayed: ReplayBatch, *, driving: bool) -> dict[str, Tensor]:
        """Update the actor and reward critic on rollouts of the worst member, or else of any.

        `driving` says that no first policy limits the actor's cost any more.
        """
        agent, settings = self.agent, self.settings
        index = int(
            (self.spending if settings.pessimistic else torch.rand_like(self.spending)).argmax()
        )
        worst = slice(index, index + 1)
        states, means = dream(agent, agent.actor, starts, settings.horizon, worst)
        later = states[:, :, 1:]
        rewards, values = agent.model.reward(later)[..., 0], self.critic(later)[..., 0]
        returns = lambda_returns(rewards, values, settings.discount, settings.td_lambda)
        objective = self._gain(settings.discount) * returns[..., 0].mean()
        # Without these, a spell of recovery would leave the actor saturated and without noise.
        upkeep = (
            settings.saturation_weight * means.square().mean()
            - settings.entropy_weight * logsigmoid(agent.actor.spread).mean()
        )
        cost_returns, _ = self._cost_returns(states, worst)
        cost = self._gain(settings.cost_discount) * cost_returns[..., 0].mean()
        notes = self.optimiser.step(objective, cost, self.slack, upkeep, bound=driving)
        loss = _dreamt_misfit(self.critic(states.detach()), returns, rewards).lerp(
            _lived_misfit(self.critic(replayed.states), replayed.rewards, settings.discount),
            settings.replay_weight,
        )
        return notes | {"critic": self.critic_descent.minimize(loss), "return": returns.mean()}

    def correct_estimate(self, episode_cost: float) -> None:
        """Track how far real cost exceeds the estimate, since the actor exploits model errors."""
        gap = episode_cost / self.agent.settings.cost_budget - self._estimate
        self.surprise.lerp_(gap, self.settings.surprise_weight)

    def _cost_returns(self, states: Tensor, which: slice) -> tuple[Tensor, Tensor]:
        """Return the lambda-returns of the predicted costs, and those costs, both in budgets."""
        later, settings = states[:, :, 1:], self.settings
        costs = self._budgets * self.agent.model.risk(later, which)
        values = self.cost_critics(later, which)[..., 0]
        return lambda_returns(costs, values, settings.cost_discount, settings.td_lambda), costs

    def _gain(self, discount: float) -> float:
        """Return the factor that scales a short rollout's gradient up to the whole policy's."""
        fade = discount * self.settings.td_lambda
        return (1 - fade) / ((1 - discount) * (1 - fade**self.settings.horizon))


def _lived_misfit(values: Tensor, signals: Tensor, discount: float) -> Tensor:
    values = values[..., 0]
    returns = lambda_returns(signals[..., 1:], values[..., 1:].detach(), discount, _LIVED_DECAY)
    return mse_loss(values[..., :-1], returns)


def _dreamt_misfit(values: Tensor, returns: Tensor, signals: Tensor) -> Tensor:
    """Return a critic's loss on imagined rollouts.

    The last state has no return, so its target is the mean signal; untrained, its value diverges.
    """
    anchor = signals.mean(dim=(1, 2), keepdim=True).expand_as(returns[..., :1])
    return mse_loss(values[..., 0], torch.cat([returns, anchor], dim=-1).detach())
