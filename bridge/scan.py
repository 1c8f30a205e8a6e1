"""A range finder: where its beams point, and what its readings mean."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.chassis import are_numbers, is_number
from bridge.errors import DescriptionError

_MOST_RADIANS = 2 * math.pi + 0.02


@dataclass(frozen=True)
class Scan:
    """Evenly spaced range readings. By default they are a full ring, counter-clockwise.

    The facts from `end` on need `Roles.footprint`. Readings then follow ROS's REP 117.
    """

    field: str
    max_range: float
    """Metres. Infinity means that nothing is there. Without a footprint, so does any more."""
    start: float = 0.0
    """The first reading's bearing from the sensor's x axis, in radians: ROS's `angle_min`."""
    offset: float = 0.0
    gain: float = 1.0
    """A reading stands for `offset + gain * reading` metres."""
    end: float | None = None
    """The last reading's bearing: ROS's `angle_max`. It is below `start` if they run clockwise."""
    mount: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The sensor's x, y and yaw on the robot."""
    min_range: float = 0.0
    no_echo: float | str | None = None
    """What the driver gives in place of infinity, such as 0.0 or "nan"."""
    masked: tuple[tuple[float, float], ...] = ()
    """Pairs of bearings, counter-clockwise from the first to the second, that it cannot see."""

    def __post_init__(self) -> None:
        """Files and messages give lists, and NaN would make no description equal to itself."""
        if not are_numbers(self.mount, 3):
            raise DescriptionError(f"the lidar {self.field!r} needs a pose of [x, y, yaw]")
        pairs = self.masked
        if not (isinstance(pairs, list | tuple) and all(are_numbers(pair, 2) for pair in pairs)):
            raise DescriptionError(f"masked of {self.field!r} must be a list of [from, to] angles")
        object.__setattr__(self, "mount", tuple(self.mount))
        object.__setattr__(self, "masked", tuple(map(tuple, pairs)))
        if str(self.no_echo).lower() == "nan":
            object.__setattr__(self, "no_echo", "nan")
        elif self.no_echo == math.inf:
            object.__setattr__(self, "no_echo", None)

    @property
    def is_plain(self) -> bool:
        """Whether it is a full ring at the robot's origin, of which every reading is a range."""
        return self == Scan(self.field, self.max_range, self.start, self.offset, self.gain)

    def ranges(self, readings: Any) -> Any:
        """Return a plain scan's readings, an array or a tensor, in metres."""
        return (self.offset + self.gain * readings).clip(0.0, self.max_range)

    def bearings(self, readings: int) -> np.ndarray:
        """Return each reading's bearing in the sensor's frame."""
        if self.end is None:
            return self.start + 2 * np.pi * np.arange(readings) / readings
        return np.linspace(self.start, self.end, readings)

    def is_masked(self, readings: int) -> np.ndarray:
        """Return, for each reading, whether it lies in a masked sector."""
        bearings, flags = self.bearings(readings), np.zeros(readings, bool)
        for first, last in self.masked:
            flags |= (bearings - first + 1e-6) % math.tau <= (last - first) % math.tau + 2e-6
        return flags

    def resampled(self, readings: np.ndarray, count: int) -> np.ndarray:
        """Return `count` readings over the same angles. Where several fall together, the nearest
        return is kept, so that nothing thin is lost."""
        closed = self.end is not None
        stride = (len(readings) - closed) / (count - closed)
        result = readings[np.rint(stride * np.arange(count)).astype(int) % len(readings)]
        echoes = self._are_echoes(readings)
        places = np.rint(np.flatnonzero(echoes) / stride).astype(int) % count
        result[places] = np.inf
        np.minimum.at(result, places, readings[echoes])
        return result

    def returns(self, readings: np.ndarray) -> np.ndarray:
        """Return the (N, 2) places of one scan's echoes, in the robot's frame."""
        ranges = self.offset + self.gain * readings
        echoes = self._are_echoes(ranges) & np.isfinite(ranges) & ~self.is_masked(len(ranges))
        x, y, yaw = self.mount
        angles, ranges = yaw + self.bearings(len(ranges))[echoes], ranges[echoes]
        return np.column_stack([x + ranges * np.cos(angles), y + ranges * np.sin(angles)])

    def check(self) -> None:
        """Raise if the facts contradict each other, or seem to be in other units."""
        numbers = (self.max_range, self.start, self.offset, self.gain, self.min_range)
        sound = all(map(is_number, (*numbers, self.end or 0.0)))
        if not (sound and self.max_range > 0 and self.gain != 0):
            raise DescriptionError(
                f"the scan {self.field!r} needs a positive max_range, a gain other than 0, "
                "and a start in radians"
            )
        angles = (self.start, self.end or 0.0, self.mount[2], *np.ravel(self.masked))
        if (widest := max(angles, key=abs)) and abs(widest) > _MOST_RADIANS:
            raise DescriptionError(
                f"the scan {self.field!r} has an angle of {widest:g}, which looks like degrees; "
                f"give it in radians: {math.radians(widest):.5f}"
            )
        if self.end is not None and not 0 < abs(self.end - self.start) <= _MOST_RADIANS:
            raise DescriptionError(
                f"the scan {self.field!r} must span more than nothing, and at most a full turn"
            )
        if not 0 <= self.min_range < self.max_range:
            raise DescriptionError(f"the scan {self.field!r} needs 0 <= least range < most range")
        if not (self.no_echo in (None, "nan") or is_number(self.no_echo)):
            raise DescriptionError(f"no_echo of {self.field!r} must be a number, or nan")

    def _are_echoes(self, ranges: np.ndarray) -> np.ndarray:
        within = (ranges >= self.min_range) & (ranges > 0) & (ranges < self.max_range)
        return (within & (ranges != self.no_echo)) | (ranges == -np.inf)
