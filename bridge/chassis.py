"""What a data sheet says of a robot that rolls: its shape and its drive. Units are SI."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import combinations
from typing import Any, Literal

from bridge.errors import DescriptionError

Footprint = float | tuple[tuple[float, float], ...]
"""A radius, or the corners of a polygon in the robot's frame."""

_LARGEST = 5.0
"""Metres from the robot's origin. A footprint that reaches further is in another unit."""
_MOST_CORNERS = 64
_UPPER_BOUNDS = {
    "speed": (10.0, "m/s"),
    "reverse_speed": (10.0, "m/s"),
    "turn_rate": (12.0, "rad/s, not degrees"),
    "acceleration": (50.0, "m/s²"),
    "braking": (50.0, "m/s²"),
    "turn_acceleration": (50.0, "rad/s², not degrees"),
    "latency": (1.0, "seconds"),
    "lag": (2.0, "seconds"),
    "speed_gain": (2.0, "a ratio"),
    "turn_gain": (2.0, "a ratio"),
    "margin": (2.0, "metres"),
    "creep_speed": (1.0, "m/s"),
    "step_out_speed": (10.0, "m/s"),
}
_MAY_BE_ZERO = ("reverse_speed", "latency", "lag", "step_out_speed")


@dataclass(frozen=True)
class Drive:
    """A base that is commanded in velocities: (vx, ωz), or (vx, vy, ωz) if omnidirectional."""

    kind: Literal["differential", "omnidirectional"]
    speed: float
    reverse_speed: float
    turn_rate: float
    acceleration: float
    braking: float
    turn_acceleration: float
    latency: float
    """Seconds until the motors obey."""
    lag: float = 0.0
    """The time constant with which they then follow, within the limits above."""
    speed_gain: float = 1.0
    """The speed that it settles at, for each unit that is commanded."""
    turn_gain: float = 1.0

    def __post_init__(self) -> None:
        if self.kind not in ("differential", "omnidirectional"):
            raise DescriptionError(
                f"kind must be differential or omnidirectional, not {self.kind!r}"
            )
        _check_numbers(self)

    @property
    def axes(self) -> list[int]:
        """The places of the actions in a twist (vx, vy, ωz)."""
        return [0, 2] if self.kind == "differential" else [0, 1, 2]


@dataclass(frozen=True)
class Caution:
    """How carefully a robot with a footprint moves."""

    margin: float = 0.05
    """Metres to keep between the footprint and any return."""
    creep_speed: float = 0.15
    """The fastest that any part of it may move into space that it has not seen."""
    step_out_speed: float = 1.0
    """The speed of someone who may step out from behind a corner. At 0 nobody does."""

    def __post_init__(self) -> None:
        _check_numbers(self)


def as_footprint(given: Any) -> Footprint:
    """Return a radius or a list of corners in one form, or raise an error that names the fault."""
    if is_number(given):
        if not 0 < given <= _LARGEST:
            raise DescriptionError(f"radius must be above 0 and at most {_LARGEST:g} m: {given}")
        return float(given)
    if not (isinstance(given, list | tuple) and all(are_numbers(one, 2) for one in given)):
        raise DescriptionError("footprint must be a list of [x, y] corners, without quotes")
    corners = [complex(*one) for one in given]
    # Some tools end a polygon with its first corner again.
    corners = [c for i, c in enumerate(corners) if c != corners[(i + 1) % len(corners)]]
    if not 3 <= len(corners) <= _MOST_CORNERS:
        raise DescriptionError(f"footprint needs 3 to {_MOST_CORNERS} corners, not {len(corners)}")
    if (farthest := max(map(abs, corners))) > _LARGEST:
        raise DescriptionError(f"footprint reaches {farthest:g} from the robot; give it in metres")
    edges = list(zip(corners, [*corners[1:], corners[0]], strict=True))
    if any(_straddles(a, b) and _straddles(b, a) for a, b in combinations(edges, 2)):
        raise DescriptionError("footprint crosses itself; list its corners in order round it")
    if abs(sum((a.conjugate() * b).imag for a, b in edges)) < 1e-4:
        raise DescriptionError("footprint has no area")
    return tuple((corner.real, corner.imag) for corner in corners)


def outline(footprint: Footprint, sides: int = 24) -> list[complex]:
    """Return the corners as complex numbers. A circle becomes a polygon that encloses it."""
    if isinstance(footprint, tuple):
        return [complex(*corner) for corner in footprint]
    radius = footprint / math.cos(math.pi / sides)
    return [radius * 1j ** ((4 * corner + 2) / sides) for corner in range(sides)]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def are_numbers(values: Any, count: int) -> bool:
    sized = isinstance(values, list | tuple) and len(values) == count
    return sized and all(map(is_number, values))


def from_mapping(kind: type, value: Any) -> Any:
    """Rebuild a description that has been through JSON, and leave one that has not."""
    return kind(**value) if isinstance(value, Mapping) else value


def _straddles(edge: tuple[complex, complex], other: tuple[complex, complex]) -> bool:
    """Whether the other edge's ends lie on either side of this edge's line."""
    first, second = (((edge[1] - edge[0]).conjugate() * (end - edge[0])).imag for end in other)
    return first * second < -1e-12


def _check_numbers(settings: Drive | Caution) -> None:
    for name in (field.name for field in fields(settings) if field.name in _UPPER_BOUNDS):
        value, (most, unit) = getattr(settings, name), _UPPER_BOUNDS[name]
        if not is_number(value):
            raise DescriptionError(f"{name} must be a number, not {value!r}")
        if not (0 < value <= most or (value == 0 and name in _MAY_BE_ZERO)):
            least = "from 0 to" if name in _MAY_BE_ZERO else "above 0 and at most"
            raise DescriptionError(f"{name} is {value:g}; it must be {least} {most:g} ({unit})")
