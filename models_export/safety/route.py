"""How far a target is by a way round the hazards, so that the search is not lured into a pocket."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from models_export.onnx.control_flow import ranking
from models_export.safety import frames

_RAYS = 24
_SAMPLES = 8
"""Along each of a route's two legs."""
_WAYPOINTS = (1, 3, 5, 7)
"""The samples of a ray at which a route may turn toward the target."""
_BLOCKED = 1.0
"""The reaches that a second leg is taken to be longer if all of it lies in hazards."""
_FARTHEST = 2.0
"""A target beyond so many reaches is drawn nearer, or hazards would slip between the samples."""
_DISLOYALTY = 0.8
"""The reaches that a way on the other side than the last is taken to be longer."""
_HIDDEN = 1e3


class Routes(nn.Module):
    """Routes of two straight legs, of which the first is clear from where the robot is."""

    rays: Tensor
    near: Tensor
    shares: Tensor
    waypoints: Tensor

    def __init__(self, reach: float) -> None:
        super().__init__()
        shares = torch.arange(1, _SAMPLES + 1)[:, None, None] / _SAMPLES
        ring = frames.rings((reach,), [360 * ray / _RAYS for ray in range(_RAYS)])[1:]
        self.register_buffer("shares", shares)
        self.register_buffer("rays", shares * ring)
        self.register_buffer("waypoints", torch.tensor(_WAYPOINTS))
        self.register_buffer("near", (torch.arange(len(_WAYPOINTS) * _RAYS) < (len(_WAYPOINTS) - 1) * _RAYS).float())
        self.reach = reach

    def forward(
        self, points: Tensor, target: Tensor, side: Tensor, blocked: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Return the (K,) metres from (K, 2) points to a (1, 2) target, and the best way's side.

        A side is 1 for left, -1 for right and 0 for the direct way. It prefers the last `side`.
        `blocked` gives 1 for each of (K, 2) points that lies in a hazard, and else 0.
        """
        target = frames.shorten(target, _FARTHEST * self.reach)
        # The robot's own place is a waypoint too, whose second leg is the direct way.
        turns = self.rays.index_select(0, self.waypoints).flatten(0, 1)
        starts = torch.cat([torch.zeros(1, 2), turns])
        legs = starts + (self.shares - 0.5 / _SAMPLES) * (target - starts)
        found = blocked(torch.cat([self.rays, legs], dim=1).flatten(0, 1)).view(_SAMPLES, -1)
        on_rays, direct, on_legs = found.split([_RAYS, 1, len(turns)], dim=1)

        hidden = on_rays.cumsum(dim=0).index_select(0, self.waypoints).flatten()
        detours = (_BLOCKED * self.reach) * on_legs.mean(dim=0).sqrt()
        # A near waypoint that has no clear way on is a pocket. A far one may lead round.
        hidden = hidden + on_legs.amax(dim=0) * self.near
        sides = frames.cross(target, turns)[:, 0].sign()
        disloyalty = (_DISLOYALTY * self.reach) * (sides * side < 0)
        left = frames.length(target - turns)[:, 0] + detours + disloyalty + _HIDDEN * hidden
        best = ranking(left + frames.length(turns)[:, 0], 1)
        obstructed = direct.amax(dim=0)
        left = torch.cat([left, _HIDDEN * obstructed])
        ways = frames.distances(torch.cat([turns, target]), points) + left[:, None]
        return ways.amin(dim=0), obstructed * sides.index_select(0, best)
