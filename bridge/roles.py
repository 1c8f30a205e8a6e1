"""Which of a robot's fields mean what. It is all that an algorithm knows of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.errors import DescriptionError


@dataclass(frozen=True)
class Scan:
    """A full ring of evenly spaced range readings, counter-clockwise."""

    field: str
    max_range: float
    """Metres. A farther reading, or infinity, means that nothing is there."""
    start: float = 0.0
    """The first reading's bearing from the robot's x axis, in radians: ROS's `angle_min`."""
    offset: float = 0.0
    gain: float = 1.0
    """A reading stands for `offset + gain * reading` metres."""

    def ranges(self, readings: Any) -> Any:
        """In metres, for an array or a tensor."""
        return (self.offset + self.gain * readings).clip(0.0, self.max_range)

    def bearings(self, readings: int) -> np.ndarray:
        return self.start + 2 * np.pi * np.arange(readings) / readings


@dataclass(frozen=True)
class Roles:
    speed: str
    """Starts with the velocity along the robot's own x and y axes, in m/s."""
    body: tuple[str, ...] = ()
    """The body's own state, in its own frame: with the action, it decides the next motion."""
    pose: str | None = None
    """x and y in metres, and yaw in radians."""
    goal: str | None = None
    """x and y, in the frame of the pose."""
    scan: Scan | None = None
    """Without one, hazards must lie at fixed places in the frame of the pose."""
    up: str | None = None
    """If the robot can fall: the field of `body` that holds the vertical in the body's frame."""
    sensors: tuple[str, ...] = ()
    """All that an algorithm which needs no pose or goal may read. By default every vector."""
    rings: tuple[str, ...] = ()
    """Other fields that read as the scan does, but show other things."""

    def __post_init__(self) -> None:
        """The speed and the vertical are of the body, whether or not it lists them."""
        body = (*_names(self.body), self.speed, *filter(None, [self.up]))
        object.__setattr__(self, "body", tuple(dict.fromkeys(body)))
        object.__setattr__(self, "sensors", _names(self.sensors))
        object.__setattr__(self, "rings", _names(self.rings))

    @property
    def view(self) -> str | None:
        """The field from which the robot can tell where hazards are."""
        return self.scan.field if self.scan else self.pose

    @property
    def fields(self) -> tuple[str, ...]:
        """What a policy that plans in the plane reads."""
        return tuple(dict.fromkeys(filter(None, (*self.body, self.pose, self.goal, self.view))))

    def require(self, role: str, by: str) -> str:
        if (name := getattr(self, role)) is None:
            raise DescriptionError(f"{by} needs roles.{role}, which this robot's description lacks")
        return name

    def check(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """Raise unless each role names a field that can play it."""
        scan = self.scan
        if not isinstance(scan, Scan | None):
            raise DescriptionError("roles.scan must be a Scan, with its field and max_range")
        for role, names, least, most, content in (
            ("speed", [self.speed], 2, math.inf, "forward and leftward speed, even if that is 0"),
            ("pose", [self.pose], 3, 3, "x, y and yaw"),
            ("goal", [self.goal], 2, 2, "x and y"),
            ("up", [self.up], 3, 3, "x, y and z"),
            ("scan", [scan.field if scan else None], 4, math.inf, "4 or more ranges"),
            ("rings", shapes.keys() & self.rings, 4, math.inf, "4 or more ranges"),
            ("body", self.body, 1, math.inf, "a vector"),
        ):
            for name in filter(None, names):
                shape = find_field(shapes, name, f"roles.{role}")
                if len(shape) != 1 or not least <= shape[0] <= most:
                    raise DescriptionError(
                        f"roles.{role} names {name!r}, which has shape {shape}; it needs {content}"
                    )
        if worldly := {self.pose, self.goal, scan and scan.field} & set(self.body):
            raise DescriptionError(f"roles.body has {worldly.pop()!r}, which is not the body's own")
        if self.rings:
            self.require("scan", by="roles.rings")
        if scan and not _is_sound(scan):
            raise DescriptionError(
                f"the scan {scan.field!r} needs a positive max_range, a gain other than 0, "
                "and a start in radians"
            )

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Roles":
        scan = data.get("scan")
        return cls(**{**data, "scan": Scan(**scan) if isinstance(scan, Mapping) else scan})


def _names(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def find_field(fields: Mapping[str, Any], name: str, named_by: str) -> Any:
    if name not in fields:
        raise DescriptionError(f"{named_by} names {name!r}, but the fields are {', '.join(fields)}")
    return fields[name]


def _is_sound(scan: Scan) -> bool:
    numbers = (scan.max_range, scan.start, scan.offset, scan.gain)
    finite = all(isinstance(n, int | float) and math.isfinite(n) for n in numbers)
    return finite and scan.max_range > 0 and scan.gain != 0 and abs(scan.start) <= 2 * math.pi
