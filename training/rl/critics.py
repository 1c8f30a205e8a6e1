"""Twin critics with target networks."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from training.nn.networks import Optimizer, mlp, soft_update


@dataclass(frozen=True)
class CriticSettings:
    hidden: tuple[int, ...]
    """The widths of the hidden layers of the actor and the critics."""
    discount: float
    """The discount factor per decision of the robot, at either level of a hierarchy."""
    critic_lr: float = 1e-3
    """The critics' learning rate."""
    critic_weight_decay: float = 0.0
    """The critics' weight decay."""
    soft_update_rate: float = 0.01
    """The share of the way that target networks move toward the online ones per actor update."""


class Transitions(NamedTuple):
    state: Tensor
    action: Tensor
    reward: Tensor
    next_state: Tensor
    decisions: Tensor | int = 1
    """The number of decisions that each transition lasted."""
    cost: Tensor | float = 0.0
    alive: Tensor | float = 1.0
    """This is 0 where the episode terminated, and 1 otherwise, including at a time limit."""


class Critics(nn.Module):
    largest_signal: Tensor

    def __init__(self, inputs: int, settings: CriticSettings, worse: Callable[..., Tensor]) -> None:
        """`worse` picks the target from the two: `amin` for a reward, and `amax` for a cost."""
        super().__init__()
        self.settings, self._worse = settings, worse
        self.net = mlp([inputs, *settings.hidden, 1], members=2)
        self.target = deepcopy(self.net).requires_grad_(False)
        self.register_buffer("largest_signal", torch.zeros(()))
        self.optimizer = Optimizer(
            self.net.parameters(), settings.critic_lr, settings.critic_weight_decay
        )

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        """Return the Q-value averaged over both critics and the batch."""
        return _values(self.net, state, action).mean()

    def learn(
        self, batch: Transitions, signal: Tensor, next_action: Tensor, bonus: Tensor | float = 0.0
    ) -> Tensor:
        """Take one step toward the signal plus the next action's discounted value and bonus."""
        with torch.no_grad():
            future = self._worse(_values(self.target, batch.next_state, next_action), dim=0)
            # No return can be larger. In rare states, as in a fall, values otherwise run away.
            bound = self.largest_signal.clamp_(min=signal.abs().max()) / (
                1 - self.settings.discount
            )
            future = future.clamp(-bound, bound) + bonus
            target = signal + batch.alive * self.settings.discount**batch.decisions * future
        values = _values(self.net, batch.state, batch.action)
        return self.optimizer.minimize(smooth_l1_loss(values, target.expand_as(values)))

    def move_target(self) -> None:
        soft_update(self.target, self.net, self.settings.soft_update_rate)


def _values(net: nn.Module, state: Tensor, action: Tensor) -> Tensor:
    return net(torch.cat([state, action], dim=-1).expand(2, -1, -1))
