"""Converts a range scan to the clearances at fixed points around the robot.

A near obstacle leaps from bin to bin as the robot passes it, which a small model cannot foresee.
Its distance from a place changes no faster than that place moves.
"""

import torch
from torch import Tensor, nn

from bridge.scan import Scan

_CIRCLES = ((0.0, 1), (0.2, 6), (0.55, 8), (1.0, 12))
"""Each circle's radius as a share of the reach, and its number of points. The first is the robot's
own position."""
PLACES = sum(count for _, count in _CIRCLES)


def places(reach: float) -> Tensor:
    """Return the points' (PLACES, 2) distances in metres, and bearings."""
    return torch.tensor(
        [
            (reach * share, 2 * torch.pi * n / count)
            for share, count in _CIRCLES
            for n in range(count)
        ]
    )


class Clearance(nn.Module):
    radii: Tensor
    cosines: Tensor

    def __init__(self, scan: Scan, readings: int, reach: float) -> None:
        super().__init__()
        self._scan, self._reach = scan, reach
        radii, angles = places(reach).T[..., None]
        bearings = torch.tensor(scan.bearings(readings), dtype=torch.float32)
        self.register_buffer("radii", radii, False)
        self.register_buffer("cosines", (angles - bearings).cos(), False)

    def metres(self, readings: Tensor) -> Tensor:
        """Return the metres (N, PLACES) from each point to the scan's nearest return."""
        ranges = self._scan.ranges(readings)[:, None]
        squares = ranges * (ranges - 2 * self.radii * self.cosines) + self.radii.square()
        return squares.amin(dim=-1).relu().sqrt()

    def forward(self, readings: Tensor) -> Tensor:
        """Return log clearances (N, PLACES), so that the model concentrates on what is near."""
        return (self.metres(readings) + self._reach / 2).log()
