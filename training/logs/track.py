"""One robot's rows from one file, whatever its format."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bridge.spec import Observation, RobotSpec


class Track(NamedTuple):
    """One robot's log as arrays with one row per step. Missing values are NaN."""

    source: str
    robot: RobotSpec
    stamp: np.ndarray
    observation: dict[str, np.ndarray]
    action: np.ndarray
    """The action that ran from this row until the next, in the robot's units."""
    cost: np.ndarray
    """Above zero if the robot was somewhere unsafe at this row."""
    follows: np.ndarray
    """False where the log itself says that an episode begins."""
    scan_ages: dict[str, np.ndarray] | None = None
    """For each lidar, the seconds by which its scan is older than the row, if any are."""

    def ages(self, row: int, robot: RobotSpec) -> np.ndarray | None:
        """Return the age of each field of a policy file's robot."""
        if not (ages := self.scan_ages):
            return None
        return np.array([ages[n][row] if n in ages else 0 for n in robot.observation], "f4")

    def observed(self, row: int) -> Observation:
        return self.robot.conform({name: rows[row] for name, rows in self.observation.items()})

    def rows(self, which: slice | np.ndarray) -> "Track":
        fields = {name: rows[which] for name, rows in self.observation.items()}
        action, cost, follows = (rows[which] for rows in (self.action, self.cost, self.follows))
        ages = self.scan_ages and {name: rows[which] for name, rows in self.scan_ages.items()}
        return Track(
            self.source, self.robot, self.stamp[which], fields, action, cost, follows, ages
        )


def join(tracks: Iterable[Track]) -> dict[str, np.ndarray]:
    """Concatenate the tracks' observations, field by field."""
    observations = [track.observation for track in tracks]
    return {name: np.concatenate([one[name] for one in observations]) for name in observations[0]}
