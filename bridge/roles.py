"""Which of a robot's fields mean what. It is all that an algorithm knows of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bridge.chassis import Caution, Drive, Footprint, as_footprint, from_mapping
from bridge.errors import DescriptionError
from bridge.scan import Scan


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
    footprint: Footprint | None = None
    """With one, hazards are whatever the scans show, and need no cost to be learned from."""
    other_scans: tuple[Scan, ...] = ()
    """The robot's further lidars, which need a footprint."""
    drive: Drive | None = None
    """With a footprint: the limits of a base whose `speed` is (vx, vy, ωz)."""
    caution: Caution | None = None
    """With a footprint: the margin and speeds to keep to, if not the usual ones."""

    def __post_init__(self) -> None:
        """The speed and the vertical are of the body, whether or not it lists them."""
        body = (*_names(self.body), self.speed, *filter(None, [self.up]))
        object.__setattr__(self, "body", tuple(dict.fromkeys(body)))
        object.__setattr__(self, "sensors", _names(self.sensors))
        object.__setattr__(self, "rings", _names(self.rings))
        object.__setattr__(self, "other_scans", tuple(self.other_scans))
        if self.footprint is not None:
            object.__setattr__(self, "footprint", as_footprint(self.footprint))

    @property
    def lidars(self) -> tuple[Scan, ...]:
        """The scans that follow REP 117, which are all those of a robot with a footprint."""
        return (self.scan, *self.other_scans) if self.footprint and self.scan else ()

    @property
    def view(self) -> str | None:
        """The field from which the robot can tell where hazards are."""
        return self.scan.field if self.scan else self.pose

    @property
    def fields(self) -> tuple[str, ...]:
        """What a policy that plans in the plane reads."""
        views = (self.view, *(scan.field for scan in self.other_scans))
        return tuple(dict.fromkeys(filter(None, (*self.body, self.pose, self.goal, *views))))

    def require(self, role: str, by: str) -> str:
        if (name := getattr(self, role)) is None:
            raise DescriptionError(f"{by} needs roles.{role}, which this robot's description lacks")
        return name

    def check(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """Raise unless each role names a field that can play it."""
        scan = self.scan
        scans = [*filter(None, [scan]), *self.other_scans]
        if not all(isinstance(one, Scan) for one in scans):
            raise DescriptionError("roles.scan must be a Scan, with its field and max_range")
        for role, names, least, most, content in (
            ("speed", [self.speed], 2, math.inf, "forward and leftward speed, even if that is 0"),
            ("pose", [self.pose], 3, 3, "x, y and yaw"),
            ("goal", [self.goal], 2, 2, "x and y"),
            ("up", [self.up], 3, 3, "x, y and z"),
            ("scan", [one.field for one in scans], 4, math.inf, "4 or more ranges"),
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
        for one in scans:
            one.check()
        if self.footprint:
            self._check_geometry(shapes)
        elif self.other_scans or self.drive or self.caution or (scan and not scan.is_plain):
            self.require("footprint", by="a drive, or a lidar that is not one centred ring,")

    def _check_geometry(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.require("scan", by="a footprint"), self.require("pose", by="a footprint")
        if any((scan.offset, scan.gain) != (0, 1) for scan in self.lidars):
            raise DescriptionError("with a footprint, the scans must be in metres")
        if self.drive and (self.body != (self.speed,) or shapes[self.speed] != (3,)):
            raise DescriptionError("with a drive, the body is one field: vx, vy and the turn rate")

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Roles":
        kinds = {"scan": Scan, "drive": Drive, "caution": Caution}
        parts = {key: from_mapping(kind, data.get(key)) for key, kind in kinds.items()}
        others = tuple(from_mapping(Scan, one) for one in data.get("other_scans", ()))
        return cls(**{**data, **parts, "other_scans": others})


def _names(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def find_field(fields: Mapping[str, Any], name: str, named_by: str) -> Any:
    if name not in fields:
        raise DescriptionError(f"{named_by} names {name!r}, but the fields are {', '.join(fields)}")
    return fields[name]
