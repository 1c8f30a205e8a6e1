"""LAMBDA's augmented Lagrangian (As et al., 2022), which meets the constraint only eventually."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from training.nn.networks import Optimizer


@dataclass(frozen=True)
class AugmentedLagrangianSettings:
    active: bool = False
    """Use the augmented Lagrangian in place of the log barrier."""
    multiplier: float = 1e-6
    """The initial Lagrange multiplier, lambda."""
    stiffness: float = 1e-4
    """The initial weight mu of the quadratic penalty, which is also the multiplier's step size."""
    growth: float = 1e-5
    """After each step, mu is multiplied by one plus this, up to 1."""


class AugmentedLagrangian(nn.Module):
    multiplier: Tensor
    stiffness: Tensor

    def __init__(self, optimizer: Optimizer, settings: AugmentedLagrangianSettings) -> None:
        super().__init__()
        self.optimizer, self.settings = optimizer, settings
        for name in ("multiplier", "stiffness"):
            self.register_buffer(name, torch.tensor(getattr(settings, name), dtype=torch.float64))

    def step(
        self, objective: Tensor, constraint: Tensor, slack: float, upkeep: Tensor, *, bound: bool
    ) -> dict[str, Tensor]:
        """Take one step, given what `LogBarrier.step` is. It is the same, `bound` or not."""
        # The penalty's gradient, max(0, lambda + mu * violation), is also the next multiplier.
        self.multiplier.sub_(self.stiffness * slack).relu_()
        self.optimizer.minimize(float(self.multiplier) * constraint - objective + upkeep)
        self.stiffness.mul_(1 + self.settings.growth).clamp_(max=1.0)
        return {"multiplier": self.multiplier}
