"""Someone who touches the robot is seen too poorly for it to edge away, so it stays at rest."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models_export.safety.geometry.shape import Shape
from models_export.safety.geometry.watch import Sight
from models_export.safety.tracking import Movers

_REST_SECONDS = 0.8
"""For how long it stays at rest once they have gone."""
_SKIN = 0.05
"""Metres from the footprint within which a reading may be of someone who touches it."""
_FEWEST, _FLICKER = 3.0, 0.2
"""Sectors, and a share of the usual number, by which more must be covered while someone stays."""
_SETTLING, _FORGIVING = 1.0, 30.0
"""Seconds in which the usual number follows the present one, as a rule and during a touch."""


class TouchDetector(nn.Module):
    """A touch begins with something that moves, and lasts while it covers part of a lidar's view.

    A lidar may always have covered sectors, such as those of the robot's own body.
    """

    size = 2
    """Of its memory: the seconds of rest that are left, and the usual number of covered sectors."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    def forward(
        self,
        sights: Sequence[Sight],
        movers: Movers,
        moved: Tensor,
        seconds: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Take (S,) marks of returns that have moved. Return (1,) if it must rest, and memory."""
        left, usual = memory.split(1)
        near = torch.cat([one.sweep.free[0] < one.lidar.skin + _SKIN for one in sights]).float()
        room = self.shape.gaps(torch.zeros(1, 1, 3), movers.places[None])[0].T - movers.radii
        begins = (torch.where(movers.radii > 0, room, 1.0).min() < 0) | (near @ moved >= _FEWEST)
        covered, resting = near.sum(), left > 1e-3
        lasts = resting & (covered > (1 + _FLICKER) * usual + _FEWEST)
        left = torch.where(begins | lasts, _REST_SECONDS, (left - seconds).relu())
        share = (seconds / torch.where(resting, _FORGIVING, _SETTLING)).clamp(max=1)
        return left > 1e-3, torch.cat([left, usual + share * (covered - usual)])
