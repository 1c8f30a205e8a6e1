"""Learned hazards that may move: the scan model's discs, followed from scan to scan."""

from typing import NamedTuple

import torch
from torch import Tensor

from models_export.onnx.control_flow import Tensors, override
from models_export.safety import frames
from models_export.safety.hazards import Sighting, View
from models_export.safety.interfaces import Fields, Rollout
from models_export.safety.limits import Limits
from models_export.safety.tracking import Detections, Movers, Tracker, Tracking
from training.models.hazards import LearnedHazards
from training.models.planar import PlanarModels

_TRACKING = Tracking(
    tracks=6, gate=0.15, memory=0.6, youngest=0.25, slowest=0.15, fastest=0.8, coasting=0.3
)
_TRACKED = 0.9
"""The share of the model's sight within which it places discs well enough to follow them."""
_SURE_OF_BEARINGS = 0.8
"""The share of its sight at which a motion across the line of sight is only the model's error."""
_DOUBT = 0.5
"""The share of a track's growth that is allowed for."""


class Discs(NamedTuple):
    """The scene: every hazard as if it stood still, and those that move once more."""

    still: Tensor
    movers: Movers


class MovingHazards(LearnedHazards):
    times: Tensor

    def __init__(self, models: PlanarModels, solid: bool, limits: Limits) -> None:
        super().__init__(models, solid, limits.reach)
        self.tracker = Tracker(_TRACKING)
        self.sizes = [self.memory_size, self.tracker.size]
        self.memory_size = sum(self.sizes)
        times = limits.period * (1 + torch.arange(limits.horizon))
        self.register_buffer("times", times[:, None, None])

    def perceive(self, fields: Fields, sighting: Sighting, memory: Tensor) -> View:
        discs, tracks = memory.split(self.sizes)
        view, ranges = super().perceive(fields, sighting, discs), self.parser.view(fields)[0]
        centres, radii = self.read(fields)[0].view(3, -1).T.split([2, 1], dim=1)
        # One hazard shows in several bins, and best in the one in which it is nearest.
        beside = torch.minimum(ranges.roll(1), ranges.roll(-1))
        marks = ((ranges < beside.clamp(max=_TRACKED * self.sight)) & (radii[:, 0] > 0)).float()
        detections = Detections(centres, marks, torch.zeros(len(marks)))
        movers, tracks = self.tracker(detections, sighting.motion, sighting.seconds, tracks)
        radius = (marks * radii[:, 0]).sum() / marks.sum().clamp(min=1)
        distances = frames.length(movers.places)
        along = (movers.places * movers.velocities).sum(dim=1, keepdim=True).abs() / distances
        across = frames.cross(movers.places, movers.velocities).abs() / distances
        speeds = along + across * (1 - distances / (_SURE_OF_BEARINGS * self.sight)).relu()
        movers = movers._replace(radii=radius * ((movers.radii > 0) & (speeds > _TRACKING.slowest)))
        movers = Movers(
            *override(sighting.late, lambda: movers.seen_from(sighting.ahead, sighting.age), movers)
        )
        memory = torch.cat([view.memory, tracks])
        return view._replace(scene=Discs(view.scene, movers), memory=memory)

    def log_odds(self, scene: Discs, rollout: Rollout, margins: Tensor) -> Tensor:  # type: ignore[override]
        (still, movers), (steps, members, *_) = scene, rollout.paths.shape
        log_odds = super().log_odds(still, rollout, margins)

        def with_movers() -> Tensors:
            times = self.times[:steps]
            reaches = torch.where(
                movers.radii > 0, movers.radii + _DOUBT * times * movers.growth, -1e3
            )
            gaps = frames.distances(movers.at(times), rollout.paths.flatten(1, 2)) - reaches
            nearest = gaps.view(steps, len(movers.radii) * members, -1).amin(dim=1)
            return (
                torch.maximum(log_odds, (margins - nearest) / self.model.log_edge_softness.exp()),
            )

        return override(movers.radii.sum() > 0, with_movers, (log_odds,))[0]

    def for_policy(self, scene: Discs) -> Tensor:
        return scene.still
