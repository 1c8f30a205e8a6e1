"""From a robot's lidars to its surroundings: returns, things that move, and seen space."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from bridge.spec import RobotSpec
from models_export.onnx.control_flow import ranking
from models_export.safety import frames
from models_export.safety.geometry.corners import nearest_hiding_place
from models_export.safety.geometry.lidar import NOWHERE, make_lidars
from models_export.safety.geometry.seen import SeenGrid, SeenSpace
from models_export.safety.geometry.shape import Shape
from models_export.safety.geometry.touch import TouchDetector
from models_export.safety.geometry.watch import DeathDetector, MotionDetector, Sight, cut_off
from models_export.safety.hazards import Sighting
from models_export.safety.interfaces import Fields
from models_export.safety.tracking import Detections, Movers, Tracker, Tracking

PEOPLE = Tracking(
    tracks=16, gate=0.55, memory=0.4, youngest=0.09, slowest=0.25, fastest=2.5, coasting=2.0
)
_RADII = (0.2, 0.5)
"""The least and the most radius of someone who is tracked, in metres."""
_HIDDEN_HALF = 0.55
"""The share of its radius by which a body's centre lies behind the side that is seen."""
_SWING = 0.15
"""Metres beyond a mover's radius within which a return is taken to be part of it."""
_REMEMBERED = 160
"""Returns that have left the view."""
_TOUCHED = -0.01
"""A remembered return that is this far inside the robot cannot be there any more."""
_BEARINGS = 72


class Surroundings(NamedTuple):
    """All is in the frame that the robot has when its next action begins."""

    returns: Tensor
    """(K, 2): every return, seen or remembered, as if it stood still."""
    coarse: Tensor
    """(72, 2): in each direction, the nearest of those that do stand still."""
    movers: Movers
    seen: SeenSpace
    hiding: Tensor
    """(1,): metres to the nearest place from which someone could step out."""
    shaken: Tensor
    """(1,): whether someone has just touched the robot."""


class Surveyor(nn.Module):
    directions: Tensor

    def __init__(self, robot: RobotSpec, shape: Shape, reach: float) -> None:
        super().__init__()
        self.shape, self.lidars = shape, make_lidars(robot)
        self.motion_detectors = nn.ModuleList(map(MotionDetector, self.lidars))
        self.death_detectors = nn.ModuleList(map(DeathDetector, self.lidars))
        self.tracker, self.grid = Tracker(PEOPLE), SeenGrid(shape, reach, robot.control_period)
        self.touch_detector = TouchDetector(shape)
        self.counts = [lidar.count for lidar in self.lidars]
        self.sizes = [
            *(TouchDetector.size, 2 * (sum(self.counts) + _REMEMBERED)),
            *(self.tracker.size, sum(self.grid.sizes)),
            *self.counts,
            *(sum(MotionDetector(lidar).sizes) for lidar in self.lidars),
        ]
        """Of its memory: touches, still returns, tracks, the grid, and each lidar's detectors."""
        degrees = [360 * bearing / _BEARINGS for bearing in range(_BEARINGS)]
        self.register_buffer("directions", frames.rings((1.0,), degrees)[1:])

    def forward(
        self, fields: Fields, sighting: Sighting, memory: Tensor
    ) -> tuple[Surroundings, Tensor, Tensor]:
        """Return the surroundings, whether a lidar has died, and the next memory."""
        touch, known, tracks, grid, *own = memory.split(self.sizes)
        twist = sighting.motion / sighting.seconds.clamp(min=0.02)
        sights = self._sights(fields, sighting, twist)
        # It is stored less NOWHERE, so that a memory of zeros holds nothing.
        known = frames.to_local(sighting.motion, known.view(-1, 2) + NOWHERE)
        moved, darks, kept = [], [], [*own]
        for number, (sight, before) in enumerate(
            zip(sights, known.split([*self.counts, _REMEMBERED]), strict=False)
        ):
            later = len(sights) + number
            dark, kept[number] = self.death_detectors[number](sight, before, own[number])
            marks, kept[later] = self.motion_detectors[number](sight, sighting, own[later])
            moved.append(marks)
            darks.append(dark)

        points = torch.cat([sight.sweep.points[0] for sight in sights])
        detections = Detections(points, torch.cat(moved), torch.cat([*map(cut_off, sights)]))
        movers, tracks = self.tracker(detections, sighting.motion, sighting.seconds, tracks)
        movers = _whole_bodies(movers)
        reaches = movers.radii + _SWING * (movers.radii > 0)
        still = (frames.distances(movers.places, points) - reaches).amin(dim=0) > 0
        remembered = self._out_of_view(sights, known)
        # A reading that says only "too near" is no place to remember.
        measured = torch.cat([s.sweep.free[0] >= s.lidar.scan.min_range for s in sights])
        known = torch.cat([torch.where((still & measured)[:, None], points, NOWHERE), remembered])

        seen, grid = self.grid(sights, sighting, grid)
        flags = still.float().split(self.counts)
        hiding = [
            nearest_hiding_place(sight, one * sight.sweep.hit[0], twist[:, :2])
            for sight, one in zip(sights, flags, strict=True)
        ]
        shaken, touch = self.touch_detector(
            sights, movers, detections.marks, sighting.seconds, touch
        )
        standing = torch.cat([torch.where(still[:, None], points, NOWHERE), remembered])
        surroundings = Surroundings(
            returns=frames.to_local(sighting.ahead, torch.cat([points, remembered])),
            coarse=self._coarsened(frames.to_local(sighting.ahead, standing)),
            movers=movers.seen_from(sighting.ahead, sighting.age),
            seen=seen,
            hiding=torch.cat(hiding).amin(dim=0, keepdim=True),
            shaken=shaken,
        )
        memory = torch.cat([touch, (known - NOWHERE).flatten(), tracks, grid, *kept])
        return surroundings, torch.stack(darks).float().sum() > 0, memory

    def _sights(self, fields: Fields, sighting: Sighting, twist: Tensor) -> list[Sight]:
        """A lidar that is newer than the oldest is placed where the robot had got to by then."""
        sights = [Sight(lidar, lidar.mount, lidar(fields)) for lidar in self.lidars]
        if len(sights) == 1:
            return sights
        placed = []
        for lidar, mount, sweep in sights:
            pose = twist * sighting.leads[lidar.scan.field]
            sweep = sweep._replace(points=frames.to_world(pose, sweep.points))
            placed.append(Sight(lidar, frames.advance(pose, mount), sweep))
        return placed

    def _out_of_view(self, sights: list[Sight], known: Tensor) -> Tensor:
        """Return the nearest of the (K, 2) known returns that no lidar could now show."""
        gaps = self.shape.gaps(torch.zeros(1, 1, 3), known[None])[0, 0]
        gone = (gaps < _TOUCHED) | (gaps > NOWHERE / 2)
        for sight in sights:
            distances, free = sight.look(known)
            gone = gone | ((free > 0) & (distances >= sight.lidar.scan.min_range))
        nearest = ranking(torch.where(gone, NOWHERE, gaps), _REMEMBERED)
        return torch.where(gone[:, None], NOWHERE, known).index_select(0, nearest)

    def _coarsened(self, points: Tensor) -> Tensor:
        bearings = (points @ self.directions.T).argmax(dim=1)
        there = bearings == torch.arange(_BEARINGS)[:, None]
        ranges, nearest = torch.where(there, frames.magnitude(points), 2 * NOWHERE).min(dim=1)
        return torch.where(ranges[:, None] < NOWHERE, points.index_select(0, nearest), NOWHERE)


def _whole_bodies(movers: Movers) -> Movers:
    """A lidar shows only the near side of a body."""
    radii = movers.radii.clamp(*_RADII) * (movers.radii > 0)
    away = movers.places / frames.length(movers.places)
    return movers._replace(places=movers.places + _HIDDEN_HALF * radii * away, radii=radii)
