"""PPO (Schulman et al., 2017) under a cost budget, for actions in [-1, 1]."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn.functional import mse_loss

from training.nn.networks import Optimizer, mlp
from training.rl.actor_critic import Actor
from training.rl.lagrangian import LagrangianSettings, Multiplier


@dataclass(frozen=True)
class PPOSettings:
    hidden: tuple[int, ...] = (64, 64)
    """The widths of the hidden layers of the actor and the critics."""
    discount: float = 0.99
    """The discount factor per decision."""
    td_lambda: float = 0.95
    """The lambda of the generalised advantage estimates."""
    reward_scale: float = 3.0
    """The factor by which rewards are multiplied, before they are weighed against costs."""
    rollout: int = 50
    """The number of decisions in each rollout that an update learns from."""
    passes: int = 5
    """The number of times that an update goes through its rollouts."""
    batch_size: int = 400
    """The number of decisions in each gradient step."""
    clip: float = 0.2
    """How far an action's probability may change in an update, as a share of what it was."""
    first_std: float = 0.6
    """The initial standard deviation of the action noise, before tanh."""
    lr: float = 1e-3
    """The learning rate of the actor and the critics."""


class Step(NamedTuple):
    """One decision of N robots. Stacked, each tensor has time as its first dimension."""

    state: Tensor
    draw: Tensor
    """(N, A): the action before tanh."""
    signals: Tensor
    """(N, 2): the reward and the cost."""
    next_state: Tensor
    alive: Tensor
    """(N,): False where the episode terminated."""
    live: Tensor
    """(N,): False where it had ended before, so that the row means nothing."""


def advantages(errors: Tensor, live: Tensor, fade: float) -> Tensor:
    """Sum the (T, N, 2) TD errors of what follows each step, while (T, N) `live` holds."""
    sums = errors * live[..., None]
    for time in reversed(range(len(sums) - 1)):
        sums[time] += fade * sums[time + 1]
    return sums


class PPO(nn.Module):
    def __init__(self, actor: Actor, settings: PPOSettings, budget: LagrangianSettings) -> None:
        super().__init__()
        self.actor, self.settings, self.lagrangian = actor, settings, Multiplier(budget)
        self.log_std = nn.Parameter(torch.full((actor.actions,), math.log(settings.first_std)))
        self.critics = mlp([actor.inputs, *settings.hidden, 1], members=2)
        self.optimizer = Optimizer(self.parameters(), settings.lr)

    def policy(self, state: Tensor) -> Normal:
        return Normal(self.actor.net(state), self.log_std.exp(), validate_args=False)

    def update(self, rollouts: list[Step]) -> dict[str, Tensor]:
        settings, steps = self.settings, Step(*map(torch.stack, zip(*rollouts, strict=True)))
        state, draw = steps.state[steps.live], steps.draw[steps.live]
        with torch.no_grad():
            before = self.policy(state).log_prob(draw).sum(dim=1)
            gains, returns = self._assess(steps)
        for _ in range(settings.passes):
            for rows in torch.randperm(len(state)).split(settings.batch_size):
                ratio = (self.policy(state[rows]).log_prob(draw[rows]).sum(1) - before[rows]).exp()
                clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                actor = -torch.minimum(ratio * gains[rows], clipped * gains[rows]).mean()
                critics = mse_loss(self._values(state[rows]), returns[rows])
                self.optimizer.minimize(actor + critics)
        noise = self.log_std.exp().mean()
        return {"critics": critics, "std": noise, "multiplier": self.lagrangian.multiplier}

    def _assess(self, steps: Step) -> tuple[Tensor, Tensor]:
        """Return the live rows' standardised advantages, and their (rows, 2) returns."""
        settings, discount = self.settings, self.settings.discount
        # So that the values are near 1, at any discount.
        scales = torch.tensor([settings.reward_scale, self.lagrangian.settings.cost_scale])
        signals = steps.signals * scales * math.sqrt(1 - discount)
        values, later = self._values(steps.state), self._values(steps.next_state)
        errors = signals + discount * steps.alive[..., None] * later - values
        found = advantages(errors, steps.live, discount * settings.td_lambda)[steps.live]
        gains = self.lagrangian.combine(*found.T)
        return (gains - gains.mean()) / (gains.std(correction=0) + 1e-8), found + values[steps.live]

    def _values(self, state: Tensor) -> Tensor:
        """Return (..., 2), of the reward and of the cost."""
        values = self.critics(state.flatten(0, -2).expand(2, -1, -1))
        return values[..., 0].T.reshape(*state.shape[:-1], 2)
