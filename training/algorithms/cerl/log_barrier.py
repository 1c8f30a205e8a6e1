"""Log-barrier SGD (Usmanova et al., 2022), which bounds the length of an optimiser's step."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from training.nn.networks import Optimizer


@dataclass(frozen=True)
class BarrierSettings:
    eta: float = 0.04
    """The initial weight of the log barrier, in units of the objective."""
    eta_decay: float = 2e-5
    """After each feasible step, eta is divided by one plus this."""
    smoothness: float = 100.0
    """An assumed bound on the constraint's curvature: the paper's M."""
    max_cost_weight: float = 0.03
    """The initial limit on the cost gradient's share of a step's direction, while a feasible
    start is sought. Once the actor drives there is no limit."""
    recovery_rate: float = 3e-4
    """Each step that hits the cost weight's limit raises it by this share of its distance to 1."""


class LogBarrier(nn.Module):
    """Minimises -objective - eta log(slack). Eq. 5 and 6 would seek out the boundary."""

    eta: Tensor
    max_cost_weight: Tensor

    def __init__(self, optimizer: Optimizer, settings: BarrierSettings) -> None:
        super().__init__()
        self.optimizer, self.settings = optimizer, settings
        self.register_buffer("eta", torch.tensor(settings.eta, dtype=torch.float64))
        self.register_buffer(
            "max_cost_weight", torch.tensor(settings.max_cost_weight, dtype=torch.float64)
        )

    def step(
        self, objective: Tensor, constraint: Tensor, slack: float, upkeep: Tensor, *, bound: bool
    ) -> dict[str, Tensor]:
        """Take one step. `slack` is how much the constraint may still rise.

        `upkeep` is a loss that counts in full at any slack. Unless the iterate is `bound` to the
        constraint, it is only on its way to a feasible start.
        """
        optimizer, settings = self.optimizer, self.settings
        # The barrier's gradient over 1 + eta / slack, so that its scale is the same throughout.
        cost_weight = float(self.eta / (self.eta + max(slack, 0.0)))
        if not bound and cost_weight > self.max_cost_weight:
            # Dropping the objective at once would park the robot before it can avoid anything.
            self.max_cost_weight += settings.recovery_rate * (1 - self.max_cost_weight)
            cost_weight = min(cost_weight, float(self.max_cost_weight))
        if slack > 0:
            self.eta /= 1 + settings.eta_decay

        rises = optimizer.gradients(constraint, again=True)
        before = parameters_to_vector(optimizer.weights).detach()
        rest = optimizer.gradients(upkeep - (1 - cost_weight) * objective)
        optimizer.step([g.add(r, alpha=cost_weight) for g, r in zip(rest, rises, strict=True)])
        rise = torch.cat([rise.flatten() for rise in rises])
        share = self._shorten(before, rise, slack) if slack > 0 else 1.0
        return {"caution": torch.tensor(cost_weight), "step_share": torch.tensor(share)}

    @torch.no_grad()
    def _shorten(self, before: Tensor, rise: Tensor, slack: float) -> float:
        """Shorten the last step to use at most half the slack, and return the share kept."""
        weights = self.optimizer.weights
        step = parameters_to_vector(weights) - before
        # With these two terms, share * (rise . step) + M |share * step|^2 / 2 <= slack / 2.
        reach = 2 * (rise @ step).relu() + step.norm() * math.sqrt(slack * self.settings.smoothness)
        if reach <= slack:
            return 1.0
        share = slack / float(reach)
        shortened = (before + share * step).split([weight.numel() for weight in weights])
        for weight, values in zip(weights, shortened, strict=True):
            weight.copy_(values.view_as(weight))
        return share
