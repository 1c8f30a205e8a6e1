"""The learned cost model, of a scan or of a map, as the safety layer's hazards."""

import torch
from torch import Tensor

from models_export.onnx.control_flow import override, ranking
from models_export.safety import frames
from models_export.safety.hazards import Hazards, Sighting, View
from models_export.safety.interfaces import Fields, Rollout
from training.models.planar import PlanarModels

_REMEMBERED = 10
"""Discs."""
_DOUBT = 0.05
"""The share of its distance by which a disc is remembered smaller than it was seen."""
_FADING = 0.02
"""Metres a second by which a remembered disc shrinks, since odometry drifts."""
_PROTRUSION = 0.03
"""Metres by which a remembered disc must stick out of those that are seen, to be another."""
_SLACK = 0.1
_NOWHERE = 100.0


class LearnedHazards(Hazards):
    unexplained_limit: Tensor
    directions: Tensor

    def __init__(self, models: PlanarModels, solid: bool, reach: float = 0.0) -> None:
        """It has learned to look as far as a subgoal lies, or as the robot's `reach` if further."""
        super().__init__()
        self.model, self.parser, self.solid = models.cost_model, models.parser, solid
        self.sight = min(1.05 * max(models.farthest, reach), models.parser.sight)
        if sectors := self.parser.sectors:
            self.memory_size, self.fading = 3 * _REMEMBERED, _FADING * models.period
            self.register_buffer(
                "directions", torch.stack([sectors.bearings.cos(), sectors.bearings.sin()])
            )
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

    def perceive(self, fields: Fields, sighting: Sighting, memory: Tensor) -> View:
        if not self.parser.sectors:
            return super().perceive(fields, sighting, memory)
        sighted, novelty = self.read(fields)
        earlier = self.seen_from(sighting.motion, memory[None])
        scene, kept = self._remember(sighted, earlier, fields)
        scene, sighted = override(
            sighting.late,
            lambda: tuple(self.seen_from(sighting.ahead, one) for one in (scene, sighted)),
            (scene, sighted),
        )
        return View(scene, sighted, novelty, kept[0])

    def _remember(self, scene: Tensor, earlier: Tensor, fields: Fields) -> tuple[Tensor, Tensor]:
        """Return the scene with what still holds of an `earlier` one, and the part to keep.

        A near hazard can hide another for a moment, which is then still there.
        """
        new, old = (one.view(3, -1).T for one in (scene, earlier))
        (centres, radii), (old_centres, old_radii) = (
            new.split([2, 1], dim=1),
            old.split([2, 1], dim=1),
        )
        protrusions = (frames.distances(centres, old_centres) - radii).amin(dim=0)[
            :, None
        ] + old_radii
        # One that the scan now sees past has gone, or never was.
        facing = (old_centres @ self.directions).argmax(dim=1)
        view = self.parser.view(fields).T
        free = view.index_select(0, facing)
        old_ranges = frames.length(old_centres)
        holds = (protrusions > _PROTRUSION) & (old_radii > 0) & (free < old_ranges + _SLACK)
        old = torch.cat(
            [old_centres, torch.where(holds, old_radii - self.fading, -_NOWHERE)], dim=1
        )

        # The further away it was seen, the less of it is sure. A bin without a return saw none.
        ranges = frames.length(centres)
        seen = (radii - _DOUBT * ranges) * (view < self.parser.sight)
        sure = torch.cat([torch.cat([centres, seen], dim=1), old])
        nearness = torch.cat([ranges, old_ranges]) - sure[:, 2:] + _NOWHERE * (sure[:, 2:] <= 0)
        kept = sure.index_select(0, ranking(nearness[:, 0], _REMEMBERED))
        kept = kept * (kept[:, 2:] > 0)  # Or the order of discs that are nothing would matter.
        return torch.cat([new, old]).T.reshape(1, -1), kept.T.reshape(1, -1)

    def seen_from(self, pose: Tensor, scene: Tensor) -> Tensor:
        return self.model.seen_from(pose, scene)

    def log_odds(self, scene: Tensor, rollout: Rollout, margins: Tensor) -> Tensor:
        places = rollout.poses() if self.model.shaped else rollout.paths
        if len(scene) == 1:
            clearances = self.model.clearance(scene, places[None])[0].amin(dim=1)
        else:
            clearances = self.model.clearance(scene, places.permute(2, 0, 1, 3)).amin(dim=2).T
        return (margins - clearances) / self.model.log_edge_softness.exp()
