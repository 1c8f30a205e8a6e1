"""How far a target is by a way round the hazards, so that the search is not lured into a pocket.

It is a navigation function, on a small grid that lies along the line to the target.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, max_pool2d

from models_export.onnx.control_flow import Tensors, override, scan
from models_export.safety import frames
from models_export.safety.interfaces import Probe

_UNREACHED = 2.5
"""The tolls that are added to the straight distance where no way has been found."""


class Grid(NamedTuple):
    """All but `cell` count cells."""

    cell: float
    """Metres."""
    behind: int = 6
    ahead: int = 16
    aside: int = 11
    longest: int = 22
    """Of a way."""
    berth: float = 0.3
    """A cell is blocked if a hazard is this near. Below 0, no gap is missed between two cells."""
    toll: float = 10.0
    """What it costs more to cross a cell that is blocked."""


class Routes(nn.Module):
    cells: Tensor
    shares: Tensor
    centre: Tensor
    half_size: Tensor

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self.grid, self.cell, self.berth = grid, grid.cell, grid.berth * grid.cell
        along = torch.arange(-grid.behind, grid.ahead + 1.0)
        across = torch.arange(-grid.aside, grid.aside + 1.0)
        self.shape = (1, 1, len(across), len(along))
        cells = self.cell * torch.stack(
            torch.meshgrid(along, across, indexing="xy"), dim=-1
        ).flatten(0, 1)
        least, most = cells.aminmax(dim=0)
        self.register_buffer("cells", cells)
        self.register_buffer("centre", (least + most) / 2)
        self.register_buffer("half_size", (most - least) / 2)
        self.register_buffer("shares", torch.linspace(0, 1, grid.ahead + 1)[1:, None])

    def forward(self, points: Tensor, target: Tensor, blocked: Probe) -> tuple[Tensor, Tensor]:
        """Return the (K,) metres from (K, 2) points to a (1, 2) target, and if it is obstructed."""
        target, obstructed = self._on_grid(target), self.obstructed(target, blocked)
        straight = frames.magnitude(points - target)
        (ways,) = override(
            obstructed[0] > 0, lambda: (self._round(points, target, blocked),), (straight,)
        )
        return ways, obstructed

    def obstructed(self, target: Tensor, blocked: Probe) -> Tensor:
        """Return (1,): 1 if a hazard lies on the line to a (1, 2) target."""
        return blocked(self.shares * self._on_grid(target), self.berth).amax(dim=0, keepdim=True)

    def _on_grid(self, target: Tensor) -> Tensor:
        return frames.shorten(target, (self.grid.ahead - 2) * self.cell)

    def _round(self, points: Tensor, target: Tensor, blocked: Probe) -> Tensor:
        cos, sin = (target / frames.length(target)).split(1, dim=1)
        places = frames.rotate(self.cells, cos, sin)
        step = (self.cell * (1 + self.grid.toll * blocked(places, self.berth))).view(self.shape)
        diagonal = math.sqrt(2) * step
        straight = frames.length(places - target).view(self.shape)

        # The values are minus the distances, since there is pooling only for the greatest.
        def sweep(carry: Tensors, _: Tensors) -> tuple[Tensors, Tensors]:
            (values,) = carry
            rows, columns = (
                max_pool2d(values, (1, 3), 1, (0, 1)),
                max_pool2d(values, (3, 1), 1, (1, 0)),
            )
            beside = torch.maximum(rows, columns) - step
            around = max_pool2d(rows, (3, 1), 1, (1, 0)) - diagonal
            return (torch.maximum(values, torch.maximum(beside, around)),), ()

        start = -straight - (_UNREACHED * self.grid.toll * self.cell) * (straight > 1.5 * self.cell)
        (values,), _ = scan(sweep, (start,), (torch.zeros(self.grid.longest),))
        if self.berth < 0:  # A way may be one cell wide, and its neighbours must not hide it.
            values = torch.maximum(values, max_pool2d(values, 3, 1, 1) - 1.5 * self.cell)
        inside = (frames.rotate(points, cos, -sin) - self.centre) / self.half_size
        return -grid_sample(
            values, inside[None, None], padding_mode="border", align_corners=True
        ).flatten()
