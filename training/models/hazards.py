"""The learned cost model, of a scan or of a map, as the safety layer's hazards."""

import torch
from torch import Tensor

from models_export.safety.interfaces import Fields, Hazards, Rollout
from training.models.planar import PlanarModels


class LearnedHazards(Hazards):
    unexplained_limit: Tensor

    def __init__(self, models: PlanarModels, solid: bool, reach: float = 0.0) -> None:
        """It has learned to look as far as a subgoal lies, or as the robot's `reach` if further."""
        super().__init__()
        self.model, self.parser, self.solid = models.cost_model, models.parser, solid
        self.sight = min(1.05 * max(models.farthest, reach), models.parser.sight)
        self.register_buffer("unexplained_limit", torch.zeros(()))

    def calibrate(self, fields: Fields) -> None:
        """Take from (periods, episodes, size) held-out fields how strange a view may be."""
        for view in self.parser.view(fields).flatten(0, 1).split(4096):
            unexplained = self.model.unexplained(view, self.model.read(view), self.sight)
            self.unexplained_limit.clamp_(min=unexplained.max())

    def read(self, fields: Fields) -> tuple[Tensor, Tensor]:
        scene = self.model.read(view := self.parser.view(fields))
        excess = self.model.unexplained(view, scene, self.sight) - self.unexplained_limit
        return scene, excess.clamp(max=10.0).exp()

    def seen_from(self, pose: Tensor, scene: Tensor) -> Tensor:
        return self.model.seen_from(pose, scene)

    def log_odds(self, scene: Tensor, rollout: Rollout, margins: Tensor) -> Tensor:
        if len(scene) == 1:
            clearances = self.model.clearance(scene, rollout.paths[None])[0].amin(dim=1)
        else:
            clearances = (
                self.model.clearance(scene, rollout.paths.permute(2, 0, 1, 3)).amin(dim=2).T
            )
        return (margins - clearances) / self.model.log_edge_softness.exp()
