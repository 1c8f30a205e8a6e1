"""The description of a robot: what it senses, what it takes as an action, and how often."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.errors import DescriptionError, RequestError
from bridge.roles import Roles
from bridge.scan import Scan

Observation = dict[str, np.ndarray]

NO_RETURN = float(np.finfo(np.float32).max)
"""Stands for a range finder's infinity in JSON, which has none."""
_NEWER_KEYS = {
    **{"end": None, "mount": (0, 0, 0), "min_range": 0, "no_echo": None, "masked": ()},
    **{"footprint": None, "other_scans": (), "drive": None, "caution": None},
}
"""The keys of a description that 0.1.0 would refuse, and their defaults."""
_FEWEST_BEAMS = 4


@dataclass(frozen=True)
class Field:
    """One named array of an observation."""

    shape: tuple[int, ...]
    unit: str = ""
    frame: str = "body"
    """`body` moves with the robot (x at its yaw, y left of that); `world` is fixed."""
    dtype: str = "float32"
    """`float32`, `float64` or `uint8`."""
    encoding: str = ""
    """What the numbers mean, where the unit does not say."""
    low: float | None = None
    high: float | None = None
    """What a working sensor can report. A value outside is a fault."""
    no_return: bool = False
    """Whether +infinity is a valid reading too: a ray that met nothing, as in ROS."""

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """Low and high in the precision of the field."""
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        precision = np.promote_types(self.dtype, np.float32).type
        return float(precision(low)), float(precision(high))

    def conform(self, name: str, value: ArrayLike) -> np.ndarray:
        """Return the value in this field's dtype, or raise an error that names the field."""
        array = as_numbers(name, value)
        if array.shape != self.shape:
            raise RequestError(f"{name} has shape {array.shape}, expected {self.shape}")
        if self.dtype == "uint8" and array.dtype != np.uint8:
            # A float image may span 0..1 or 0..255, and a cast would guess.
            raise RequestError(f"{name} has dtype {array.dtype}, expected uint8")
        if array.dtype == self.dtype:
            return array
        with np.errstate(over="ignore"):  # An overflow becomes infinity, which the gate stops.
            return array.astype(self.dtype)


POSITION = Field((2,), unit="m", frame="world", dtype="float64", encoding="x, y")
"""A goal or subgoal. Doubles, since the origin may be as far away as a map projection's."""
POSE = Field((3,), unit="m, m, rad", frame="world", dtype="float64", encoding="x, y, yaw")


@dataclass(frozen=True)
class ActionSpec:
    """The action vector, in the robot's own units."""

    names: tuple[str, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    rest: tuple[float, ...]
    """What to apply when nothing better is known."""

    @property
    def size(self) -> int:
        return len(self.names)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Low and high in the precision of actions."""
        return np.array(self.low, dtype=np.float32), np.array(self.high, dtype=np.float32)

    def check(self) -> None:
        if not 0 < self.size == len(self.low) == len(self.high) == len(self.rest):
            raise DescriptionError("each action needs a name, a low, a high and a rest value")
        for name, low, high, rest in zip(self.names, self.low, self.high, self.rest, strict=True):
            if not -math.inf < low < high < math.inf:
                raise DescriptionError(f"the action {name!r} needs finite bounds, with low < high")
            if not low <= rest <= high:
                raise DescriptionError(
                    f"the action {name!r} needs a rest value from {low:g} to {high:g}, not {rest:g}"
                )

    def conform(self, name: str, value: ArrayLike) -> np.ndarray:
        return Field((self.size,)).conform(name, value)

    def conform_sequence(self, name: str, value: ArrayLike, longest: int) -> np.ndarray:
        """Return between one and `longest` actions as the rows of an array."""
        array = as_numbers(name, value)
        if array.ndim != 2 or array.shape[1] != self.size or not 1 <= len(array) <= longest:
            raise RequestError(
                f"{name} has shape {array.shape}, expected (1 to {longest}, {self.size})"
            )
        return Field(array.shape).conform(name, array)


@dataclass(frozen=True)
class RobotSpec:
    """All that a policy and a robot must agree on."""

    name: str
    observation: Mapping[str, Field]
    action: ActionSpec
    control_period: float
    """Seconds to hold each action, action repeat included."""
    roles: Roles | None = None
    """Which fields mean what."""

    @cached_property
    def lidars(self) -> dict[str, Scan]:
        """The scans by their fields, in which any reading is valid: see `Roles.lidars`."""
        scans = self.roles.lidars if self.roles else ()
        return {scan.field: scan for scan in scans if scan.field in self.observation}

    def check(self) -> None:
        """Raise if the description contradicts itself."""
        if not 0 < self.control_period < math.inf:
            raise DescriptionError(f"the control period must be positive: {self.control_period}")
        self.action.check()
        if self.roles:
            self.roles.check({name: field.shape for name, field in self.observation.items()})
        if self.roles and self.roles.drive and self.action.size != len(self.roles.drive.axes):
            raise DescriptionError("a drive's action is (vx, ωz) or, omnidirectional, (vx, vy, ωz)")

    def conform(self, observation: Mapping[str, ArrayLike]) -> Observation:
        """Pick out and check this robot's fields. Other fields are ignored."""
        if not isinstance(observation, Mapping):
            raise RequestError(
                f"an observation is a dict with {', '.join(self.observation)}, "
                f"not {type(observation).__name__}"
            )
        if missing := [name for name in self.observation if name not in observation]:
            raise RequestError(f"the observation lacks {', '.join(missing)}")
        resampled = {name: self.resampled(name, observation[name]) for name in self.lidars}
        return {
            name: field.conform(name, resampled.get(name, observation[name]))
            for name, field in self.observation.items()
        }

    def resampled(self, name: str, value: ArrayLike) -> np.ndarray:
        """Return a lidar's readings as its declared number of beams, which many do not keep to."""
        readings, (count,) = as_numbers(name, value), self.observation[name].shape
        if readings.ndim != 1 or len(readings) == count:
            return readings
        if len(readings) < _FEWEST_BEAMS:  # As a driver that has failed may give.
            return np.full(count, -1.0)
        return self.lidars[name].resampled(readings.astype(float), count)

    def periods(self, seconds: float) -> int:
        """How many control periods this long a time reaches into."""
        return math.ceil(seconds / self.control_period - 1e-9)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "RobotSpec":
        return cls(
            name=data["name"],
            observation={
                name: Field(**{**field, "shape": tuple(field["shape"])})
                for name, field in data["observation"].items()
            },
            action=ActionSpec(**{key: tuple(value) for key, value in data["action"].items()}),
            control_period=data["control_period"],
            roles=Roles.from_dict(data["roles"]) if data.get("roles") else None,
        )


def to_dict(described: Any) -> dict[str, Any]:
    """As `asdict`, for what holds a robot. One that 0.1.0 could describe stays readable to it."""

    def build(items: list[tuple[str, Any]]) -> dict[str, Any]:
        return {k: value for k, value in items if k not in _NEWER_KEYS or value != _NEWER_KEYS[k]}

    return asdict(described, dict_factory=build)


def as_number(name: str, value: ArrayLike) -> float:
    return float(Field((), dtype="float64").conform(name, value))


def as_numbers(name: str, value: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:  # Ragged rows.
        raise RequestError(f"{name} is not a rectangular array") from None
    if array.dtype.kind not in "fiu":
        raise RequestError(f"{name} must hold numbers, not {array.dtype}")
    return array
