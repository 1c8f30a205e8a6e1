"""Planar geometry. A pose is (x, y, yaw) and a point is (x, y); leading dimensions broadcast."""

from collections.abc import Sequence

import torch
from torch import Tensor

_QUARTER_TURN = torch.tensor([[0.0, 1.0], [-1.0, 0.0]])


def rotate(points: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    # Four operators where slicing takes nine: their number decides the latency of imagination.
    return cos * points + sin * (points @ _QUARTER_TURN.to(points.device))


def to_world(pose: Tensor, points: Tensor) -> Tensor:
    yaw = pose[..., 2:]
    return pose[..., :2] + rotate(points, yaw.cos(), yaw.sin())


def to_local(pose: Tensor, points: Tensor) -> Tensor:
    yaw = pose[..., 2:]
    return rotate(points - pose[..., :2], yaw.cos(), -yaw.sin())


def advance(pose: Tensor, motion: Tensor) -> Tensor:
    """The pose after a motion given in its own frame."""
    return torch.cat([to_world(pose, motion[..., :2]), pose[..., 2:] + motion[..., 2:]], dim=-1)


def motion_between(pose: Tensor, later: Tensor) -> Tensor:
    """The inverse of `advance`, turning the short way round."""
    turn = wrap(later[..., 2:] - pose[..., 2:])
    return torch.cat([to_local(pose, later[..., :2]), turn], dim=-1)


def wrap(angles: Tensor) -> Tensor:
    """Return the same angles between -pi and pi."""
    return angles - 2 * torch.pi * torch.round(angles / (2 * torch.pi))


def length(vectors: Tensor) -> Tensor:
    """Euclidean length, never quite zero so that we can divide by it."""
    return torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp(min=1e-6)


def shorten(vectors: Tensor, limit: float) -> Tensor:
    return vectors / torch.linalg.vector_norm(vectors / limit, dim=-1, keepdim=True).clamp(min=1.0)


def rings(radii: tuple[float, ...], degrees: Sequence[float] = range(0, 360, 45)) -> Tensor:
    """The origin, then the points at these bearings on a circle of each radius."""
    angles = torch.tensor(degrees, dtype=torch.float32).deg2rad()
    circle = torch.stack([angles.cos(), angles.sin()], dim=-1)
    return torch.cat([torch.zeros(1, 2), *(radius * circle for radius in radii)])


def trace(motions: Tensor) -> Tensor:
    """Return the (T, ..., 2) positions after each of (T, ..., 3) motions, from the origin."""
    strides, turns = motions.split([2, 1], dim=-1)
    yaws = turns.cumsum(dim=0) - turns
    return rotate(strides, yaws.cos(), yaws.sin()).cumsum(dim=0)


def spread(points: Tensor) -> Tensor:
    """Return (T, N): how far the farthest of (T, M, N, size) members is from their mean."""
    offsets = points - points.mean(dim=1, keepdim=True)
    return (offsets * offsets).sum(dim=-1).amax(dim=1).sqrt()


def distances(centres: Tensor, points: Tensor) -> Tensor:
    """Return the (..., C, K) distances between (..., C, 2) and (..., K, 2) points.

    One matrix product gives their squares, which is far quicker than broadcasting.
    """
    left = torch.cat([-2 * centres, _square(centres), torch.ones_like(centres[..., :1])], dim=-1)
    right = torch.cat([points, torch.ones_like(points[..., :1]), _square(points)], dim=-1)
    return (left @ right.mT).clamp(min=1e-8).sqrt()


def _square(vectors: Tensor) -> Tensor:
    return (vectors * vectors) @ vectors.new_ones(2, 1)


def cross(first: Tensor, second: Tensor) -> Tensor:
    """Return (..., 1), which is positive where the second vector points to the first's left."""
    return ((first @ _QUARTER_TURN.to(first.device)) * second).sum(dim=-1, keepdim=True)
