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
    turn = later[..., 2:] - pose[..., 2:]
    turn = turn - 2 * torch.pi * torch.round(turn / (2 * torch.pi))
    return torch.cat([to_local(pose, later[..., :2]), turn], dim=-1)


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
