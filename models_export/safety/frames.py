"""Planar geometry. A pose is (x, y, yaw) and a point is (x, y); leading dimensions broadcast."""

from collections.abc import Sequence

import torch
from torch import Tensor

_QUARTER_TURN = torch.tensor([[0.0, 1.0], [-1.0, 0.0]])
_PHASES = torch.tensor([[0.0, -torch.pi / 2], [torch.pi / 2, 0.0]])


def rotate(points: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    # Four operators where slicing takes nine: their number decides the latency of imagination.
    return cos * points + sin * (points @ _QUARTER_TURN.to(points.device))


def rotation(yaw: Tensor) -> Tensor:
    """Return the (2, 2) matrix by which rows of points are turned through one yaw."""
    return (yaw + _PHASES.to(yaw.device)).cos()


def to_world(pose: Tensor, points: Tensor) -> Tensor:
    """Return points that are given in the frame of a pose in the frame that it is given in."""
    place, yaw = pose.split([2, 1], dim=-1)
    if _is_single(pose):
        return place + points @ rotation(yaw.flatten())
    return place + rotate(points, yaw.cos(), yaw.sin())


def to_local(pose: Tensor, points: Tensor) -> Tensor:
    """The inverse of `to_world`."""
    place, yaw = pose.split([2, 1], dim=-1)
    if _is_single(pose):
        return (points - place) @ rotation(yaw.flatten()).T
    return rotate(points - place, yaw.cos(), -yaw.sin())


def _is_single(pose: Tensor) -> bool:
    """One robot is served with half as many operators. A free batch size is no plain integer."""
    return isinstance(pose.shape[0], int) and pose.numel() == 3 and pose.dtype == torch.float32


def advance(pose: Tensor, motion: Tensor) -> Tensor:
    """The pose after a motion given in its own frame."""
    return torch.cat([to_world(pose, motion[..., :2]), pose[..., 2:] + motion[..., 2:]], dim=-1)


def motion_between(pose: Tensor, later: Tensor) -> Tensor:
    """The inverse of `advance`, turning the short way round."""
    turn = wrap(later[..., 2:] - pose[..., 2:])
    return torch.cat([to_local(pose, later[..., :2]), turn], dim=-1)


def magnitude(vectors: Tensor) -> Tensor:
    """Return the Euclidean lengths of (..., size) vectors as (...)."""
    return torch.linalg.vector_norm(vectors, dim=-1)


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
    # Broadcasting along so short a last dimension would be several times slower.
    forward, leftward, turns = motions.movedim(-1, 0).split(1)
    yaws = turns.cumsum(dim=1) - turns
    cos, sin = yaws.cos(), yaws.sin()
    strides = torch.cat([cos * forward - sin * leftward, sin * forward + cos * leftward])
    return strides.cumsum(dim=1).movedim(0, -1)


def spread(points: Tensor) -> Tensor:
    """Return (T, N): how far the farthest of (T, M, N, size) members is from their mean."""
    offsets = points - points.mean(dim=1, keepdim=True)
    return torch.linalg.vector_norm(offsets, dim=-1).amax(dim=1)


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
