"""Judging imagined paths, for the shield and for the filter."""

import math

from torch import Tensor, nn

from training.ites.familiarity import Familiarity
from training.ites.imagination import Imagination
from training.ites.models import Models


class Lookout(nn.Module):
    def __init__(self, models: Models) -> None:
        super().__init__()
        self.models, self.settings, senses = models, models.shield_settings, models.senses
        self.imagination = Imagination(models)
        sight = min(1.05 * models.farthest, senses.sight)
        horizon = self.settings.horizon
        self.familiarity = Familiarity(models.cost_model, senses.body_size, horizon, sight)

    def log_odds(self, scene: Tensor, paths: Tensor) -> Tensor:
        """That the worst member is in a hazard: (steps, members, plans, 2) to (steps, plans)."""
        model = self.models.cost_model
        clearance = model.clearance(scene, paths.permute(2, 0, 1, 3)).amin(dim=2).T
        return (self.settings.margin - clearance) / model.log_blur.exp()

    def intrusion(self, odds: Tensor) -> Tensor:
        """Log-odds over the limit, summed over steps. It still ranks where risk saturates."""
        limit = self.settings.risk_limit
        return (odds - math.log(limit / (1 - limit))).relu().sum(dim=0)
