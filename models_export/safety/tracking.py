"""Things that move: following them from scan to scan, and imagining them on their course.

Their velocities are over the ground, along the robot's axes.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models_export.onnx.control_flow import Tensors, override, ranking
from models_export.safety import frames
from models_export.safety.hazards import Sighting

_COLUMNS = (2, 2, 1, 1, 1)
"""A track's place, velocity and radius, and the seconds since it was first seen and last seen."""
_BIRTH_POINTS = 64
_PARTIAL = 0.3
"""The weight of a partial view of something whose course is known."""
_FAR = 1e3


class Tracking(NamedTuple):
    """How things are followed, in metres and seconds."""

    tracks: int
    gate: float
    """A point this near a track belongs to it."""
    memory: float
    """The velocity is about the mean over this long."""
    youngest: float
    """A track has a velocity once it is this old."""
    slowest: float
    """What is slower stands still."""
    fastest: float
    coasting: float
    """For how long a track goes on unseen."""
    patience: float = 0.05
    """For how long one that has been seen only once does."""


class Detections(NamedTuple):
    points: Tensor
    """(K, 2)"""
    marks: Tensor
    """(K,): 1 for each point that is to be followed."""
    cut: Tensor
    """(K,): 1 where a thing may go on out of sight, so that its centre seems to drift."""


class Movers(NamedTuple):
    """Discs that move. Each tensor has a row for each, and a radius of 0 is padding."""

    places: Tensor
    velocities: Tensor
    radii: Tensor
    growth: Tensor
    """Metres a second by which each may stray from its course."""

    def seen_from(self, pose: Tensor, seconds: Tensor) -> "Movers":
        """Return them as they will be after so many seconds, from a (1, 3) pose."""
        places = frames.to_local(pose, self.places + seconds * self.velocities)
        velocities = self.velocities @ frames.rotation(pose[0, 2:]).T
        return self._replace(places=places, velocities=velocities)

    def at_action(self, sighting: Sighting) -> "Movers":
        """Return them as they will be when the next action begins."""
        later = partial(self.seen_from, sighting.ahead, sighting.age)
        return Movers(*override(sighting.late, later, self))

    def at(self, times: Tensor) -> Tensor:
        """Return their (T, D, 2) places at (T, 1, 1) times."""
        return self.places + times * self.velocities


class Tracker(nn.Module):
    """An alpha-beta filter for each cluster of points. While young it fits a line to them all."""

    def __init__(self, settings: Tracking) -> None:
        super().__init__()
        self.settings, self.size = settings, settings.tracks * sum(_COLUMNS)

    def forward(
        self, detections: Detections, motion: Tensor, seconds: Tensor, memory: Tensor
    ) -> tuple[Movers, Tensor]:
        """Take in a scan that came so many seconds, and a (1, 3) motion, after the last."""
        tracks = memory.view(self.settings.tracks, -1)
        (tracks,) = override(
            detections.marks.sum() + tracks[:, 4].sum() > 0,
            lambda: self._follow(detections, motion, seconds, tracks),
            (tracks,),
        )
        place, velocity, radius, age, unseen = tracks.split(_COLUMNS, dim=1)
        settings = self.settings
        moves = (age > settings.youngest) & (frames.length(velocity) > settings.slowest)
        growth = settings.slowest * (0.6 + 0.2 / (age + 0.05) + unseen)
        return Movers(
            place, velocity, (radius + growth * unseen / 2) * moves, growth
        ), tracks.flatten()

    def _follow(
        self, detections: Detections, motion: Tensor, seconds: Tensor, tracks: Tensor
    ) -> Tensors:
        settings, (points, marks, cut) = self.settings, detections
        place, velocity, radius, age, unseen = tracks.split(_COLUMNS, dim=1)
        place, velocity, *_ = Movers(place, velocity, radius, radius).seen_from(motion, seconds)
        distances = torch.where(radius > 0, frames.distances(place, points), _FAR)
        nearest = distances.amin(dim=0)
        claimed = nearest < settings.gate
        members = (distances <= nearest) * (marks * claimed)
        centre, spread = _clusters(points, members)
        partial = (members @ cut[:, None] > 0) & (age > settings.memory)

        found, interval = (spread > 0) & (seconds > 1e-3), (unseen + seconds).clamp(min=1e-3)
        count = 2 + age.clamp(max=settings.memory) / interval
        share = torch.where(partial, _PARTIAL, 1.0)
        gain, error = found * share / (count * (count + 1)), centre - place
        place = place + (4 * count - 2) * gain * error
        velocity = frames.shorten(velocity + 6 * share * gain * error / interval, settings.fastest)
        radius = torch.where(
            found & ~partial, torch.maximum(spread, 0.7 * radius + 0.3 * spread), radius
        )
        age, unseen = age + found * interval, torch.where(found, 0.0, unseen + seconds)
        radius = radius * (unseen < (2 * age + settings.patience).clamp(max=settings.coasting))
        tracks = torch.cat([place, velocity, radius, age, unseen], dim=1)

        new = marks * ~claimed
        (tracks,) = override(new.sum() > 0, lambda: self._admit(tracks, points, new), (tracks,))
        return (tracks * (tracks[:, 4:5] > 0),)

    def _admit(self, tracks: Tensor, points: Tensor, marks: Tensor) -> Tensors:
        """Begin a track at each cluster of unclaimed points, and keep the nearest of all."""
        count = min(_BIRTH_POINTS, len(points))
        chosen = ranking(frames.magnitude(points) + _FAR * (1 - marks), count)
        points, marks = points.index_select(0, chosen), marks.index_select(0, chosen)
        together = (frames.distances(points, points) < self.settings.gate) * marks
        first = marks[:, None] * ((together * torch.ones(count, count).tril(-1)).sum(1, True) == 0)
        centre, spread = _clusters(points, first * together)
        blank = torch.zeros(count, 2)
        tracks = torch.cat([tracks, torch.cat([centre, blank, spread, blank], dim=1)])
        order = frames.magnitude(tracks[:, :2]) + _FAR * (tracks[:, 4] == 0)
        return (tracks.index_select(0, ranking(order, self.settings.tracks)),)


def _clusters(points: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (D, 2) centres and (D, 1) radii of (D, K) sets of points. An empty one's is 0."""
    centres = members @ points / members.sum(dim=1, keepdim=True).clamp(min=1)
    reaches = frames.distances(centres, points).clamp(min=0.05)
    return centres, (members * reaches).amax(dim=1, keepdim=True)
