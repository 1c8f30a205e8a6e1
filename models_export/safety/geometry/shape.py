"""The robot's footprint, as a circle or as a convex polygon that encloses it."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from bridge.chassis import Footprint, outline
from models_export.safety import frames

_MOST_SIDES = 12
_SPACING = 0.25
"""The most metres between two points of the rim."""


class Shape(nn.Module):
    angles: Tensor
    """(sides, 1, 1): of each side's outward normal."""
    supports: Tensor
    """(sides, 1, 1): the metres from the robot's origin to each side."""

    def __init__(self, footprint: Footprint, sharpest: float = 91.0) -> None:
        """A corner that turns by over `sharpest` degrees is cut, by a side that only touches it."""
        super().__init__()
        corners = np.array(outline(footprint, _MOST_SIDES))
        angles = _normals(corners, math.radians(sharpest))
        normals = np.exp(1j * angles)
        supports = (normals.conj()[:, None] * corners).real.max(axis=1)
        self.circle = None if isinstance(footprint, tuple) else footprint
        self.outer = self.circle or float(np.abs(corners).max())
        """Metres from the robot's origin to its farthest part."""
        self.inner = float(np.ptp((normals.conj()[:, None] * corners).real, axis=1).min() / 2)
        """Half the width of the narrowest gap that it could pass."""
        self.rim, self.rim_normals = _rim(normals, supports)
        """Points round the edge, and the outward direction at each, as complex numbers."""
        for name, values in (("angles", angles), ("supports", supports)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32)[:, None, None])

    def gaps(self, poses: Tensor, points: Tensor) -> Tensor:
        """Return (B, P, K): the metres from the robot at (B, P, 3) poses to (B or 1, K, 2) points.

        A gap is negative inside the robot, and too short off a corner: by 30% off a square one.
        """
        if self.circle:
            return frames.distances(poses[..., :2], points) - self.circle
        x, y, yaws = poses.unbind(dim=-1)
        cos, sin = (yaws + self.angles).cos(), (yaws + self.angles).sin()
        sides = torch.stack([cos, sin, -self.supports - cos * x - sin * y], dim=-1)
        columns = pad(points, (0, 1), value=1.0).mT
        return (sides @ (columns[0] if len(columns) == 1 else columns)).amax(dim=0)


def _normals(corners: np.ndarray, sharpest: float) -> np.ndarray:
    """Return the angles of the convex hull's sides in order, with sharp corners cut."""
    chords = corners - corners[:, None]
    lefts = (chords.conj()[..., None] * chords[:, None]).imag
    edges = chords[(lefts >= -1e-9).all(axis=-1) & (np.abs(chords) > 1e-9)]
    angles = np.unique(np.round(np.angle(-1j * edges) % math.tau, 5) % round(math.tau, 5))
    turns = np.diff(angles, append=angles[0] + math.tau)
    cuts = np.ceil(turns / sharpest).astype(int)
    if cuts.sum() > _MOST_SIDES:
        return math.tau * np.arange(_MOST_SIDES) / _MOST_SIDES
    rows = zip(angles, turns, cuts, strict=True)
    return np.concatenate([first + turn * np.arange(n) / n for first, turn, n in rows])


def _rim(normals: np.ndarray, supports: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    following, further = np.roll(normals, -1), np.roll(supports, -1)
    ends = 1j * (further * normals - supports * following) / (normals.conj() * following).imag
    points, directions = [], []
    for start, end, normal in zip(np.roll(ends, 1), ends, normals, strict=True):
        if (length := abs(end - start)) > 1e-3:
            count = math.ceil(length / _SPACING - 0.2) + 1
            shares = np.linspace(0, 1, count) if length > _SPACING else np.array([0.5])
            points += [*(start + shares * (end - start))]
            directions += [normal] * len(shares)
    return np.array(points), np.array(directions)
