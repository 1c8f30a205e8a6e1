"""One real lidar: from readings as REP 117 defines them to returns and free space."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from bridge.chassis import Footprint, outline
from bridge.scan import Scan
from bridge.spec import RobotSpec
from models_export.safety import frames
from models_export.safety.interfaces import Fields

NOWHERE = 50.0
"""Both coordinates of a point that stands for nothing, in metres."""
_SECTOR = math.radians(1.34)
"""Beams are pooled into sectors up to this wide. Each keeps its nearest return, at its bearing."""
_SIGHT = 25.0
"""Metres beyond which a return is as good as none."""
_LIMIT = 0.01
"""A reading within this share of the lidar's range is the driver's way to say that it saw none."""
_INFINITE, _UNKNOWN = 1e38, 1e4


class Sweep(NamedTuple):
    """One scan for each robot, in S sectors."""

    points: Tensor
    """(robots, S, 2): the returns in the robot's frame, or NOWHERE."""
    hit: Tensor
    """(robots, S): 1 where there is a return, and else 0."""
    free: Tensor
    """(robots, S): metres from the sensor that are seen to be free. It is 0 where none are."""


class Lidar(nn.Module):
    pools: Tensor
    firsts: Tensor
    directions: Tensor
    least: Tensor
    nearest: Tensor
    skin: Tensor
    """(S,): the metres from the sensor to the footprint's edge."""
    masks: Tensor
    left: Tensor
    right: Tensor
    ends: Tensor
    mount: Tensor
    """(1, 3): the sensor's pose, turned to the middle of its field of view."""

    def __init__(self, scan: Scan, beams: int, footprint: Footprint) -> None:
        super().__init__()
        self.scan, self.sight = scan, min(scan.max_range, _SIGHT)
        bearings = scan.mount[2] + scan.bearings(beams)
        step = float(bearings[1] - bearings[0])
        pool = max(1, int(_SECTOR / abs(step)))
        self.count, self.width = math.ceil(beams / pool), pool * step
        """Of its sectors. The width is in radians, and negative if they run clockwise."""
        self.middle = beams / pool / 2
        self.ring = abs(step) * (beams + 0.5) >= math.tau

        rays, origin = np.exp(1j * bearings), complex(*scan.mount[:2])
        body = _exits(origin, rays, np.array(outline(footprint, sides=90)))
        self.has_dead_zone = bool(body.min() < scan.min_range)
        """Whether something outside the footprint can be too near to measure."""
        self.is_ambiguous = scan.no_echo in (0, "nan")
        """Whether its word for no echo may also mean too near, or that it is dead."""
        sectors = np.arange(self.count)
        sides = [sectors - 1, sectors + 1]
        left, right = (s % self.count if self.ring else s.clip(0, self.count - 1) for s in sides)
        floats = {
            "directions": np.column_stack([rays.real, rays.imag]),
            "least": np.maximum(body, max(scan.min_range, 1e-3)),
            # What is too near to measure may be touching the robot, if there is room for it.
            "nearest": np.where(body < scan.min_range, body + 1e-3, _UNKNOWN),
            "skin": body[::pool],
            "masks": _UNKNOWN * scan.is_masked(beams),
            "mount": np.array([[*scan.mount[:2], bearings.mean()]]),
        }
        for name, values in floats.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), False)
        pools = np.arange(self.count * pool).clip(max=beams - 1).reshape(self.count, pool)
        indices = {"pools": pools, "firsts": pools[:, 0], "left": left, "right": right}
        indices["ends"] = (left == sectors) | (right == sectors)
        for name, values in indices.items():
            self.register_buffer(name, torch.tensor(values), False)

    def forward(self, fields: Fields) -> Sweep:
        ranges = self._ranges(fields[self.scan.field].float())
        pooled = ranges.index_select(1, self.pools.flatten()).unflatten(1, self.pools.shape)
        ranges, beams = pooled.min(dim=-1)
        hit = ranges < self.sight
        points = self.mount[:, :2] + ranges[..., None] * self.directions[self.firsts + beams]
        free = torch.where(ranges < _UNKNOWN, ranges, 0.0)
        if self.is_ambiguous:
            free = free * hit.float().amax(dim=1, keepdim=True)
        # A lone sector that tells nothing hides nothing that its neighbours would not show.
        beside = torch.minimum(*self.neighbours(free))
        return Sweep(
            torch.where(hit[..., None], points, NOWHERE),
            hit.float(),
            torch.where(free > 0, free, beside),
        )

    def neighbours(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return (rows, S) values as the sector before each, and the one after, has them."""
        return values.index_select(1, self.left), values.index_select(1, self.right)

    def look(self, table: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return (rows, K) twice: the distances to (rows, K, 2) points in the frame of `mount`,
        and what a (rows, S) table holds in their directions, which is 0 outside the view."""
        distances = frames.magnitude(points).clamp(min=1e-6)
        x, y = points.unbind(dim=-1)
        turns = (x / distances).clamp(-1, 1).acos() / self.width
        places = self.middle + 1 + torch.where(y < 0, -turns, turns)
        least, most = (1.0, self.count + 0.5) if self.ring else (0.0, self.count + 1.5)
        return distances, pad(table, (1, 1)).gather(1, places.clamp(least, most).long())

    def _ranges(self, readings: Tensor) -> Tensor:
        """Return metres up to the sight, or else `_UNKNOWN` or more."""
        scan = self.scan
        silent = (readings >= _INFINITE) | ((readings / scan.max_range - 1).abs() <= _LIMIT)
        if scan.no_echo == "nan":
            silent = silent | readings.isnan()
        elif scan.no_echo is not None:
            code = float(scan.no_echo)
            silent = silent | ((readings - code).abs() < 1e-4 * max(1.0, abs(code)))
        measured = (readings >= self.least) & (readings < scan.max_range)
        others = torch.where(readings <= -_INFINITE, self.nearest, _UNKNOWN)
        ranges = torch.where(measured, readings.clamp(max=self.sight), others)
        ranges = torch.where(silent, self.sight, ranges)
        return ranges + self.masks if scan.masked else ranges


def make_lidars(robot: RobotSpec) -> list[Lidar]:
    """Return the lidars of a robot that has a footprint, and else none."""
    footprint = robot.roles and robot.roles.footprint
    beams = {name: robot.observation[name].shape[0] for name in robot.lidars}
    lidars = [Lidar(scan, beams[name], footprint or 0.0) for name, scan in robot.lidars.items()]
    return nn.ModuleList(lidars)  # type: ignore[return-value]


def _exits(origin: complex, rays: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return the metres at which each ray last leaves a polygon, or 0 if it misses it."""
    starts, edges = corners - origin, np.roll(corners, -1) - corners
    across = (rays.conj()[:, None] * edges).imag
    across = np.where(np.abs(across) < 1e-12, 1e-12, across)
    along = -(rays.conj()[:, None] * starts).imag / across
    distances = (starts.conj() * edges).imag / across
    return np.where((along >= -1e-9) & (along <= 1 + 1e-9), distances, 0.0).max(axis=1).clip(min=0)
