"""The space that has been seen to be free, on a grid that travels with the robot."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, pad

from models_export.safety import frames
from models_export.safety.geometry.shape import Shape
from models_export.safety.geometry.watch import Sight
from models_export.safety.hazards import Sighting

_CELLS = 48
"""Along each side."""
_FINEST = 0.08
_MEMORY_SECONDS = 8.0
"""After this long out of view, someone may have walked in."""
_SEEN = 0.55
_DRIFT = 0.01
"""Metres a second at which the rim counts as not advancing."""
_OFF_GRID = (0.0137, -0.0219)
"""In cells. No centre should lie on the very edge of a symmetric robot, or of its view."""


class SeenSpace(NamedTuple):
    cells: Tensor
    """(1, 1, rows, columns): 1 where it has been seen, and else 0."""
    pose: Tensor
    """(1, 3): the robot's, on the grid."""


class SeenGrid(nn.Module):
    centres: Tensor
    indices: Tensor
    rim: Tensor
    outward: Tensor

    def __init__(self, shape: Shape, reach: float, period: float) -> None:
        """It covers what a robot of this shape can touch within `reach` metres."""
        super().__init__()
        self.shape, self.cell = shape, max(_FINEST, 2 * (reach + shape.outer) / _CELLS)
        self.sizes = [3, _CELLS**2]
        """Of its memory: the robot's pose, and the seconds for which each cell stays seen."""
        along = torch.arange(_CELLS) - (_CELLS - 1) / 2
        centres = torch.stack(torch.meshgrid(along, along, indexing="xy"), dim=-1).flatten(0, 1)
        self.register_buffer("centres", self.cell * (centres + torch.tensor(_OFF_GRID)))
        self.register_buffer("indices", 1 + torch.arange(_CELLS)[:, None])

        # Half a cell out, a point that borders on unseen space is always nearer an unseen centre.
        rim, normals = shape.rim + shape.rim_normals * self.cell / 2, shape.rim_normals
        places = np.array([rim, 1j * rim, 1 + 0 * rim, 1j + 0 * rim])
        outward = np.array([normals.real, normals.imag, (shape.rim.conj() * normals).imag]) / period
        self.register_buffer("rim", torch.view_as_real(torch.tensor(places)).flatten(1).float())
        self.register_buffer("outward", torch.tensor(outward).float())

    def forward(
        self, sights: Sequence[Sight], sighting: Sighting, memory: Tensor
    ) -> tuple[SeenSpace, Tensor]:
        """Return the space as it lies when the next action begins, and the next memory."""
        pose, seconds = memory.split(self.sizes)
        place, yaw = frames.advance(pose[None], sighting.motion).split([2, 1], dim=1)
        shift = (place / self.cell).round()
        pose = torch.cat([place - self.cell * shift, frames.wrap(yaw)], dim=1)
        columns, rows = (self.indices + shift.long()).clamp(0, _CELLS + 1).unbind(dim=1)
        seconds = pad(seconds.view(_CELLS, _CELLS), (1, 1, 1, 1))
        seconds = seconds.index_select(0, rows).index_select(1, columns).flatten()

        seen = self.shape.gaps(pose[None], self.centres[None])[0, 0] < 0
        for sight in sights:
            on_grid = sight._replace(mount=frames.advance(pose, sight.mount))
            distances, free = on_grid.look(self.centres)
            # The skin of an obstacle counts as seen, since the margin keeps the robot from it.
            visible = (distances < free + self.cell / 2) & (free > 0)
            if (lidar := sight.lidar).is_ambiguous:
                nearest = lidar.scan.min_range + self.cell * lidar.has_dead_zone
                visible = visible & ((free < lidar.sight) | (distances > nearest))
            seen = seen | visible
        seconds = torch.where(seen, _MEMORY_SECONDS, (seconds - sighting.seconds).relu())
        cells = (seconds > 1e-3).float().view(1, 1, _CELLS, _CELLS)
        return SeenSpace(cells, frames.advance(pose, sighting.ahead)), torch.cat([pose[0], seconds])

    def intrusion(self, space: SeenSpace, poses: Tensor, motions: Tensor) -> Tensor:
        """Return (T, N): the m/s at which (T, N, 3) motions to those poses enter unseen space."""
        places, yaws = poses.split([2, 1], dim=-1)
        rim = torch.cat([yaws.cos(), yaws.sin(), places], dim=-1).flatten(0, 1) @ self.rim
        on_grid = frames.to_world(space.pose, rim.view(-1, 2)) / (self.cell * _CELLS / 2)
        seen = grid_sample(space.cells, on_grid[None, None], align_corners=False)
        speeds = motions @ self.outward
        unseen = seen.view(speeds.shape) < _SEEN
        return torch.where(unseen & (speeds > _DRIFT), speeds, 0.0).amax(dim=-1)

    @property
    def sight(self) -> float:
        """The metres from the robot to the grid's corners."""
        return self.cell * _CELLS / math.sqrt(2)
