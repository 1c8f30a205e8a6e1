"""Log-barrier SGD (Usmanova et al., 2022), with Adam's direction and the barrier's length."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from training.networks import Descent


@dataclass(frozen=True)
class BarrierSettings:
    eta: float = 0.03
    """The barrier's weight at first, in units of the objective."""
    eta_decay: float = 2e-5
    """After each feasible step, eta is divided by one plus this."""
    smoothness: float = 100.0
    """An assumed bound on the constraint's curvature: the paper's M."""
    most_caution: float = 0.2
    """The largest share of a feasible step's direction that the constraint decides."""
    recovery_rate: float = 1e-4
    """Each infeasible step drops this share of what the objective still has to say."""


class LogBarrier(nn.Module):
    """Minimises -objective - eta log(slack). Eq. 5 and 6 would seek out the boundary."""

    eta: Tensor
    caution: Tensor

    def __init__(self, descent: Descent, settings: BarrierSettings) -> None:
        super().__init__()
        self.descent, self.settings = descent, settings
        self.register_buffer("eta", torch.tensor(settings.eta, dtype=torch.float64))
        self.register_buffer("caution", torch.tensor(settings.most_caution))

    def step(self, objective: Tensor, constraint: Tensor, slack: float) -> dict[str, Tensor]:
        """`slack` is how much the constraint may still rise."""
        descent, settings = self.descent, self.settings
        if slack > 0:
            # The barrier's gradient over 1 + eta / slack, so that Adam sees one scale throughout.
            self.caution.fill_(self.eta / (self.eta + slack)).clamp_(max=settings.most_caution)
            self.eta /= 1 + settings.eta_decay
        else:
            # Dropping the objective at once would throw a good policy away over a noisy estimate.
            self.caution.clamp_(min=settings.most_caution)
            self.caution += settings.recovery_rate * (1 - self.caution)

        gains, rises = descent.slopes(objective, again=True), descent.slopes(constraint)
        before = parameters_to_vector(descent.weights).detach()
        descent.step([torch.lerp(-g, r, self.caution) for g, r in zip(gains, rises, strict=True)])
        rise = torch.cat([rise.flatten() for rise in rises])
        share = self._shorten(before, rise, slack) if slack > 0 else 1.0
        return {"caution": self.caution.clone(), "step_share": torch.tensor(share)}

    @torch.no_grad()
    def _shorten(self, before: Tensor, rise: Tensor, slack: float) -> float:
        """Take back what could use more than half the slack. Returns the share that is left."""
        weights = self.descent.weights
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
