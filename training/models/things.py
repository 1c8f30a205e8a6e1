"""Reckoned things of several kinds as the safety layer's hazards. Any of them may move."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from models_export.onnx.control_flow import override
from models_export.reckoning.reckoner import DOUBTS, LAGS, THING_SIZE
from models_export.reckoning.rings import MEMORY_SECONDS
from models_export.safety import frames
from models_export.safety.hazards import Sighting, View
from models_export.safety.interfaces import Fields, Rollout
from models_export.safety.limits import Limits
from models_export.safety.settings import MAX_AGE
from models_export.safety.tracking import Detections, Movers, Tracker
from training.models.hazards import LearnedHazards
from training.models.kinds_model import KindsModel
from training.models.moving import DOUBT, TRACKED, TRACKING
from training.models.planar import PlanarModels

_MAY_TOUCH = -3.0
"""Log-odds."""
_TRACKING = TRACKING._replace(tracks=12, memory=0.35, youngest=0.15, patience=MAX_AGE)
"""Things are placed exactly, so a short look tells their course, and keeps up with a curve.
A new track must last until a slow ring is read again."""
_MOST_DOUBT = 0.4
"""Radians. A bin is no wider."""
_VEERING = 1.0
"""Radians a second by which a thing that moves may turn off its course."""
_ROUTE_SECONDS = 0.4
"""Routes go round where things will be after this long."""


class Things(NamedTuple):
    """The scene."""

    discs: Movers
    """A row for each thing, in the cost model's order. One at rest has no velocity or growth."""
    goal: Tensor
    """A thing that is free to touch only while it is the goal, at its usual size."""
    doubts: Tensor | None
    """(things, 1): the radians by which each one's bearing may be off."""


class ThingHazards(LearnedHazards):
    model: KindsModel
    times: Tensor
    mapped = ventures = reckoned = True
    negligible_share = 0.4

    def __init__(
        self, models: PlanarModels, solid: bool, limits: Limits, rings: tuple[str, ...]
    ) -> None:
        super().__init__(models, solid, limits.reach)
        self.rings, self.tracker = rings, Tracker(_TRACKING)
        self.memory_size = self.tracker.size
        self.small = math.log(limits.risk_limit / (2 - limits.risk_limit))
        """The log-odds of half the risk limit, which is neither safe nor unsafe."""
        times = limits.period * (1 + torch.arange(limits.horizon))
        self.register_buffer("times", times[:, None, None])

    def perceive(self, fields: Fields, sighting: Sighting, memory: Tensor) -> View:
        things, (sighted, novelty) = self.parser.view(fields), self.read(fields)
        centres, radii = (one[0] for one in self.model.discs(sighted))
        in_view = things.view(-1, THING_SIZE)[:, 2] >= MEMORY_SECONDS
        near = frames.magnitude(centres) < TRACKED * self.sight
        marks = (in_view & near & (radii[:, 0] > 0)).float()
        detections = Detections(centres, marks, torch.zeros(len(marks)))
        tracks, memory = self.tracker(detections, sighting.motion, sighting.seconds, memory)

        # A track lends its motion to the one thing that is nearest to it.
        gaps = frames.distances(centres, tracks.places) + 1e3 * (radii <= 0)
        own = (gaps <= gaps.amin(dim=0).clamp(max=_TRACKING.gate)) * (tracks.radii.T > 0).float()
        own = own / own.sum(dim=1, keepdim=True).clamp(min=1)
        places = torch.where(
            own.sum(dim=1, keepdim=True) * (1 - marks[:, None]) > 0, own @ tracks.places, centres
        )
        velocities, growth, lags = own @ tracks.velocities, own @ tracks.growth, fields[LAGS].T
        discs = Movers(
            places + lags * velocities, velocities, radii + DOUBT * lags * growth, growth
        )

        scenes = (sighted, self.model.goal(things))
        sighted, goal = override(
            sighting.late, lambda: tuple(self.seen_from(sighting.ahead, s) for s in scenes), scenes
        )
        doubts = (fields[DOUBTS].T * (radii > 0) / frames.length(centres)).clamp(max=_MOST_DOUBT)
        scene = Things(discs.at_action(sighting), goal, doubts)
        return View(scene, sighted, novelty, memory)

    def log_odds(self, scene: Things, rollout: Rollout, margins: Tensor) -> Tensor:  # type: ignore[override]
        """Where a thing could get by veering, the risk is small: that withholds a `safe`, and
        leaves the way open."""
        times = self.times[: len(rollout.paths)]
        gaps = self.model.gaps(_after(scene.discs, times), rollout.poses())

        def of(gaps: Tensor) -> Tensor:
            clearances = gaps.view(len(gaps), -1, rollout.paths.shape[2]).amin(dim=1)
            return (margins - clearances) / self.model.log_edge_softness.exp()

        if scene.doubts is None:
            return of(gaps)
        # A range is exact, so a doubt counts only as far as the robot goes.
        away = frames.magnitude(rollout.paths).flatten(1)[:, None]
        gaps = gaps - scene.doubts.repeat_interleave(3, dim=0) * away
        # A track's course is that of a while ago.
        speeds = frames.length(scene.discs.velocities).repeat_interleave(3, dim=0)
        strays = speeds * (_VEERING * times * (times + _TRACKING.memory) / 2)
        return torch.maximum(of(gaps), of(gaps - strays).clamp(max=self.small))

    def price(self, scene: Things, rollout: Rollout, margins: Tensor, risk_limit: float) -> Tensor:
        """Ways are ranked by where things probably are. Doubt mostly clears as the robot nears."""
        return super().price(scene._replace(doubts=None), rollout, margins, risk_limit)

    def clearance(self, scene: Things, points: Tensor) -> Tensor:
        soon = _after(scene.discs, torch.full((1, 1, 1), _ROUTE_SECONDS))
        return self.model.clearance(soon, points[None])[0]

    def unseen(self, scene: Things, rollout: Rollout) -> Tensor:
        """Once the goal's thing is touched it is an obstacle again, so what follows is unknown."""
        beyond = super().unseen(scene, rollout)
        touching = self.model.logit(scene.goal, rollout.poses()[None, :, 0])[0] > _MAY_TOUCH
        return torch.where(beyond > 1, beyond, touching / 2)

    def for_policy(self, scene: Things) -> Tensor:
        return _after(scene.discs, torch.zeros(1, 1, 1))


def _after(discs: Movers, times: Tensor) -> Tensor:
    """Return the cost model's scene at each of (T, 1, 1) times."""
    radii = discs.radii + DOUBT * times * discs.growth
    return torch.cat([discs.at(times), radii], dim=-1).mT.flatten(1)
