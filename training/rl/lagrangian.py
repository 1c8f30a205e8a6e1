"""A cost budget, held by a PID-controlled Lagrange multiplier (Stooke et al., 2020)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from training.rl.critics import Critics, CriticSettings


@dataclass(frozen=True)
class LagrangianSettings:
    active: bool = False
    """Hold the cost to the budget with a PID-controlled Lagrange multiplier."""
    budget: float = 25.0
    """The mean cost allowed in an episode."""
    cost_scale: float = 0.3
    """The weight of a unit of cost against scaled reward when the multiplier is 1."""
    proportional_gain: float = 0.3
    """The PID controller's proportional gain on a round's excess cost, as a share of the budget."""
    integral_gain: float = 0.15
    """The PID controller's integral gain on the same excess cost."""
    derivative_gain: float = 0.15
    """The PID controller's derivative gain, which acts only when the excess cost rises."""


class Lagrangian(nn.Module):
    multiplier: Tensor
    integral: Tensor
    last_excess: Tensor

    def __init__(self, inputs: int, critics: CriticSettings, settings: LagrangianSettings) -> None:
        super().__init__()
        self.settings = settings
        self.critics = Critics(inputs, critics, torch.amax)
        for name in ("multiplier", "integral", "last_excess"):
            self.register_buffer(name, torch.zeros(()))

    def weigh(self, value: Tensor, state: Tensor, action: Tensor) -> Tensor:
        """Return the actor's objective, (value - multiplier * cost value) / (1 + multiplier)."""
        return (value - self.multiplier * self.critics(state, action)) / (1 + self.multiplier)

    def control(self, episode_cost: float) -> None:
        settings = self.settings
        excess = episode_cost / settings.budget - 1
        rise = (excess - self.last_excess).relu()  # A falling cost is not resisted.
        self.last_excess.fill_(excess)
        self.integral.add_(settings.integral_gain * excess).relu_()
        pid = settings.proportional_gain * excess + self.integral + settings.derivative_gain * rise
        self.multiplier.copy_(pid.relu())
