"""Slowing down where someone could step out from behind a corner."""

import torch
from torch import Tensor

from models_export.safety import frames
from models_export.safety.geometry.watch import Sight

_DEPTH, _BREADTH = 0.5, 0.25
"""Metres of shadow behind a corner, and to its side, in which someone could hide."""
_GRAZING = 3.0
"""A wall seen at a slant recedes from one sector to the next by up to so many sectors' arcs."""
_STANDING = 0.2
"""Metres beyond the corner at which their near side is taken to be."""
_AHEAD_SECONDS = 0.5


def nearest_hiding_place(sight: Sight, still: Tensor, velocity: Tensor) -> Tensor:
    """Return the (1,) metres from where the robot will soon be to the nearest such place ahead.

    `still` is (S,): 1 for each return that does not move. `velocity` is (1, 2), in m/s.
    """
    lidar, mount, (points, _, free) = sight
    width = abs(lidar.width)
    opens = torch.cat(lidar.neighbours(free)) > free * (1 + _GRAZING * width) + _DEPTH
    # A leg hides nobody: the shadow must be wide enough, on the side away from the opening.
    sectors = torch.tensor([[1.0], [-1.0]]) * (_BREADTH / width / (free + _STANDING)).ceil()
    beside = (torch.arange(lidar.count) + sectors).clamp(0, lidar.count - 1).long()
    shaded = free.expand(2, -1).gather(1, beside) < free + _DEPTH
    corners = (opens & shaded).float().amax(dim=0) * still > 0

    places = points[0] + (points[0] - mount[:, :2]) * (_STANDING / free.T.clamp(min=0.05))
    ahead = (places @ velocity.T)[:, 0] >= 0
    distances = frames.magnitude(places - _AHEAD_SECONDS * velocity)
    return torch.where(corners & ahead, distances, 1e3).amin(dim=0, keepdim=True)
