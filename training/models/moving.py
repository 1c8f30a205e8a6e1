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

TRACKING = Tracking(
    tracks=6, gate=0.15, memory=0.6, youngest=0.25, slowest=0.15, fastest=0.8, coasting=0.3
)
TRACKED = 0.9
"""The share of the model's sight within which it places discs well enough to follow them."""
_CALMING, _ALARMING = 3.0, 0.5
"""The seconds in which a scene becomes calm while nothing evidently moves, and the reverse."""
_SURE_OF_BEARINGS = (0.8, 0.45)
"""The share of the sight at which a motion across the line of sight is only the model's error,
usually and in a calm scene."""
_PARALLAX = 0.2
"""The radians by which a bearing may err for each metre away. The robot's own motion then seems to
be the hazard's."""
DOUBT = 0.5
"""The share of a track's growth that is allowed for."""


class Discs(NamedTuple):
    """The scene: every hazard as if it stood still, and those that move once more."""

    still: Tensor
    movers: Movers


class MovingHazards(LearnedHazards):
    times: Tensor

    def __init__(self, models: PlanarModels, solid: bool, limits: Limits) -> None:
        super().__init__(models, solid, limits.reach)
        self.tracker = Tracker(TRACKING)
        self.sizes = [self.memory_size, self.tracker.size, 1]
        self.memory_size = sum(self.sizes)
        times = limits.period * (1 + torch.arange(limits.horizon))
        self.register_buffer("times", times[:, None, None])

    def perceive(self, fields: Fields, sighting: Sighting, memory: Tensor) -> View:
        discs, tracks, calm = memory.split(self.sizes)
        view = super().perceive(fields, sighting, discs)
        centres, radii, marks = self._detect(fields)
        detections = Detections(centres, marks, torch.zeros(len(marks)))
        movers, tracks = self.tracker(detections, sighting.motion, sighting.seconds, tracks)
        moving, calm = self._moving(movers, sighting, calm)
        # The hazards of one scan are all alike.
        radius = (marks * radii[:, 0]).sum() / marks.sum().clamp(min=1)
        movers = movers._replace(radii=moving * radius).at_action(sighting)
        memory = torch.cat([view.memory, tracks, calm])
        return view._replace(scene=Discs(view.scene, movers), memory=memory)

    def _detect(self, fields: Fields) -> tuple[Tensor, Tensor, Tensor]:
        """Return the discs' (D, 2) centres and (D, 1) radii, and (D,): 1 for those to follow."""
        ranges = self.parser.view(fields)[0]
        centres, radii = self.read(fields)[0].view(3, -1).T.split([2, 1], dim=1)
        # One hazard shows in several bins, and best in the one in which it is nearest.
        beside = torch.minimum(ranges.roll(1), ranges.roll(-1))
        marks = ((ranges < beside.clamp(max=TRACKED * self.sight)) & (radii[:, 0] > 0)).float()
        # The model trades a disc's distance against its size, so the measured range is steadier.
        return centres * (ranges[:, None] / frames.length(centres)), radii, marks

    def _moving(self, movers: Movers, sighting: Sighting, calm: Tensor) -> tuple[Tensor, Tensor]:
        """Return (D, 1) flags, and the next `calm`: from 0 to 1, how long nothing has moved.

        A motion that may be the model's error counts too, except in a calm scene.
        """
        places, velocities, slowest = movers.places, movers.velocities, TRACKING.slowest
        distances = frames.length(places)
        along = (places * velocities).sum(dim=1, keepdim=True).abs() / distances
        across = frames.cross(places, velocities).abs() / distances
        own = sighting.motion[:, :2] / sighting.seconds.clamp(min=1e-3)
        sure = self.sight * torch.tensor(_SURE_OF_BEARINGS)
        speeds = (along + across * (1 - distances / sure).relu()) * (movers.radii > 0)
        seeming, least = speeds.split(1, dim=1)
        evident = least > slowest + _PARALLAX * frames.cross(places, own).abs()
        rate = torch.where(evident.float().sum() > 0, -1 / _ALARMING, 1 / _CALMING)
        calm = (calm + rate * sighting.seconds).clamp(0, 1)
        return evident | ((seeming > slowest) & (calm < 0.5)), calm

    def log_odds(self, scene: Discs, rollout: Rollout, margins: Tensor) -> Tensor:  # type: ignore[override]
        (still, movers), (steps, members, *_) = scene, rollout.paths.shape
        log_odds = super().log_odds(still, rollout, margins)

        def with_movers() -> Tensors:
            times = self.times[:steps]
            reaches = torch.where(
                movers.radii > 0, movers.radii + DOUBT * times * movers.growth, -1e3
            )
            gaps = frames.distances(movers.at(times), rollout.paths.flatten(1, 2)) - reaches
            nearest = gaps.view(steps, len(movers.radii) * members, -1).amin(dim=1)
            return (
                torch.maximum(log_odds, (margins - nearest) / self.model.log_edge_softness.exp()),
            )

        return override(movers.radii.sum() > 0, with_movers, (log_odds,))[0]

    def for_policy(self, scene: Discs) -> Tensor:
        return scene.still
