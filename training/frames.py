"""Planar geometry. A pose is (x, y, yaw) and a point is (x, y); leading dimensions broadcast."""

import torch
from torch import Tensor


def rotate(points: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    x, y = points[..., :1], points[..., 1:2]
    return torch.cat([cos * x - sin * y, sin * x + cos * y], dim=-1)


def to_world(pose: Tensor, points: Tensor) -> Tensor:
    yaw = pose[..., 2:]
    return pose[..., :2] + rotate(points, yaw.cos(), yaw.sin())


def to_local(pose: Tensor, points: Tensor) -> Tensor:
    yaw = pose[..., 2:]
    return rotate(points - pose[..., :2], yaw.cos(), -yaw.sin())


def advance(pose: Tensor, motion: Tensor) -> Tensor:
    """The pose after a motion given in its own frame."""
    return torch.cat([to_world(pose, motion), pose[..., 2:] + motion[..., 2:]], dim=-1)


def motion_between(pose: Tensor, later: Tensor) -> Tensor:
    """The inverse of `advance`, turning the short way round."""
    turn = later[..., 2:] - pose[..., 2:]
    turn = turn - 2 * torch.pi * torch.round(turn / (2 * torch.pi))
    return torch.cat([to_local(pose, later[..., :2]), turn], dim=-1)


def length(vectors: Tensor) -> Tensor:
    """Euclidean length, never quite zero so that dividing by it and its gradient are finite."""
    return ((vectors * vectors).sum(dim=-1, keepdim=True) + 1e-12).sqrt()


def shorten(vectors: Tensor, limit: float) -> Tensor:
    return vectors * (limit / length(vectors)).clamp(max=1.0)


def rings(radii: tuple[float, ...], directions: int) -> Tensor:
    """The origin, then evenly spaced points on a circle of each radius."""
    angles = torch.arange(directions) * (2 * torch.pi / directions)
    circle = torch.stack([angles.cos(), angles.sin()], dim=-1)
    return torch.cat([torch.zeros(1, 2), *(radius * circle for radius in radii)])
