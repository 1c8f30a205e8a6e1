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


class Multiplier(nn.Module):
    multiplier: Tensor
    integral: Tensor
    last_excess: Tensor

    def __init__(self, settings: LagrangianSettings) -> None:
        super().__init__()
        self.settings = settings
        for name in ("multiplier", "integral", "last_excess"):
            self.register_buffer(name, torch.zeros(()))

    def combine(self, value: Tensor, cost: Tensor) -> Tensor:
        """Return the actor's objective, at a scale that does not grow with the multiplier."""
        return (value - self.multiplier * cost) / (1 + self.multiplier)

    def control(self, episode_cost: float) -> None:
        settings = self.settings
        excess = episode_cost / settings.budget - 1
        rise = (excess - self.last_excess).relu()  # A falling cost is not resisted.
        self.last_excess.fill_(excess)
        self.integral.add_(settings.integral_gain * excess).relu_()
        pid = settings.proportional_gain * excess + self.integral + settings.derivative_gain * rise
        self.multiplier.copy_(pid.relu())


class Lagrangian(Multiplier):
    """The multiplier with critics of the cost, for an actor that learns off policy."""

    def __init__(self, inputs: int, critics: CriticSettings, settings: LagrangianSettings) -> None:
        super().__init__(settings)
        self.critics = Critics(inputs, critics, torch.amax)

    def weigh(self, value: Tensor, state: Tensor, action: Tensor) -> Tensor:
        return self.combine(value, self.critics(state, action))
