"""Which of a robot's fields the layer tracks, and how much they changed since the last step."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from bridge.spec import RobotSpec
from models_export.safety.geometry.lidar import make_lidars
from models_export.safety.interfaces import Fields
from models_export.safety.sensors import Sectors

_HUGE = 1e30
"""Stands for a range finder's infinity, of which no difference can be taken."""
_FLAT = 1e-4
"""Metres by which no real lidar's returns keep to a line along the robot's x axis."""


class Readings(nn.Module):
    """One vector of doubles: the state's vector fields, the pose, and then a digest of the rest.

    The digest of a plain scan is its sectors. That of an image, or of a lidar's returns, is a
    weighted sum that any change alters, or 0 for a lidar that shows nothing to pass.
    """

    groups: Tensor
    """For each field of the robot, the group of readings whose standstill speaks for it."""
    membership: Tensor
    """(readings, groups). The groups are everything, and then any pose and each scan."""
    anchored: Tensor
    """For each field, 1 if the state or the pose comes from it."""
    tracked: Tensor
    """The places of `vectors` among the robot's fields."""
    weights: Tensor

    def __init__(self, robot: RobotSpec, of_state: tuple[str, ...], rings: tuple[str, ...]) -> None:
        super().__init__()
        roles, fields, names = robot.roles, robot.observation, list(robot.observation)
        assert roles
        self.pose = roles.pose if roles.pose in names and roles.pose not in of_state else None
        self.lidars = make_lidars(robot)
        scan = roles.scan if roles.scan and roles.scan.field in names and not robot.lidars else None
        self.sectors: list[Sectors] = (
            nn.ModuleList(  # type: ignore[assignment]
                Sectors(replace(scan, field=name), fields[name].shape[0])
                for name in (scan.field, *rings)
            )
            if scan
            else []
        )
        self.scans = [scan.field, *rings] if scan else list(robot.lidars)
        self.images = [name for name in of_state if fields[name].dtype == "uint8"]
        digested = (*self.images, *robot.lidars)
        self.vectors = tuple(n for n in (*of_state, self.pose) if n and n not in digested)
        self.unbounded = any(fields[name].no_return for name in self.vectors)

        sizes = [(name, math.prod(fields[name].shape)) for name in self.vectors]
        self.vector_size = sum(size for _, size in sizes)
        sizes += [(name, 1) for name in self.images]
        sizes += [(one.scan.field, one.count) for one in self.sectors]
        sizes += [(lidar.scan.field, 1) for lidar in self.lidars]
        owners = [name for name, size in sizes for _ in range(size)]
        alone, self.size = [name for name in (self.pose, *self.scans) if name], len(owners)
        pixels = max((math.prod(fields[n].shape) for n in digested), default=1)
        buffers = {
            "groups": [1 + alone.index(name) if name in alone else 0 for name in names],
            "membership": [[1.0, *(float(owner == name) for name in alone)] for owner in owners],
            "anchored": [float(name in (*of_state, self.pose)) for name in names],
            "tracked": [names.index(name) for name in self.vectors],
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values))
        # Whole numbers, so that every engine gets the very same sum.
        self.register_buffer("weights", 1 + (97 * torch.arange(pixels)[:, None] % 251).double())

    def forward(self, fields: Fields, ranges: Tensor | None) -> Tensor:
        """Return (size,), given one robot's fields and its plain scans' (scans, sectors) ranges."""
        parts = [fields[name].flatten(1).double() for name in self.vectors]
        for image in (fields[name].flatten(1).double() for name in self.images):
            parts.append(image @ self.weights[: image.shape[1]])
        for lidar in self.lidars:
            points, hit, free = lidar(fields)
            # In a simulator without noise, a bare corridor looks the same all along it.
            left, right = ((one - points[..., 1]).abs() for one in lidar.neighbours(points[..., 1]))
            featured = (hit * torch.minimum(left, right)).max() > _FLAT
            parts.append((featured * hit * free).double() @ self.weights[: lidar.count])
        values = torch.cat(
            parts if ranges is None else [*parts, ranges.double().view(1, -1)], dim=1
        )[0]
        return values.clamp(max=_HUGE) if self.unbounded else values
