"""Two baselines for a differential robot, written by us from how Nav2's collision monitor works.

Neither knows the robot's speed or brakes, remembers anything, or expects anything to move.
"""

from itertools import product

import numpy as np

from bridge import RobotSpec
from bridge.spec import Observation

_SECONDS, _STEP = 2.0, 0.1
"""Nav2's defaults in code. Its `min_points` is 4, which would miss a leg, so here it is 1."""
_MARGIN = 0.05
"""Metres by which the footprint is padded, as a user would."""


def seconds_to_collision(robot: RobotSpec, seen: Observation, commands: np.ndarray) -> np.ndarray:
    """Return, for each of (N, 2) commands, the seconds for which its arc is clear."""
    points = np.vstack([scan.returns(seen[name]) for name, scan in robot.lidars.items()]) @ [1, 1j]
    half = np.abs(robot.roles.footprint).max(axis=0) + _MARGIN
    points = points[np.abs(points) < _SECONDS * robot.roles.drive.speed + np.hypot(*half)]
    headings = np.exp(1j * commands[:, 1:] * np.arange(0, _SECONDS + 1e-9, _STEP))
    places = (
        np.cumsum(_STEP * commands[:, :1] * headings, axis=1) - _STEP * commands[:, :1] * headings
    )
    local = (points.astype("c8") - places.astype("c8")[..., None]) * headings.conj().astype("c8")[
        ..., None
    ]
    hits = ((np.abs(local.real) < half[0]) & (np.abs(local.imag) < half[1])).any(axis=-1)
    return np.where(hits.any(axis=1), _STEP * (hits.argmax(axis=1) - 1).clip(min=0), _SECONDS)


def approach(robot: RobotSpec, seen: Observation, command: np.ndarray) -> np.ndarray:
    """Approach mode: slow the command so that a collision is always the full time away."""
    return command * seconds_to_collision(robot, seen, command[None])[0] / _SECONDS


def search(robot: RobotSpec, seen: Observation, command: np.ndarray) -> np.ndarray:
    """The same for 36 other commands too, of which it takes the best."""
    if seconds_to_collision(robot, seen, command[None])[0] == _SECONDS:
        return command
    drive = robot.roles.drive
    grid = np.array([*product((1, 0.6, 0.3, 0.1), (0, 0.1, -0.1, 0.25, -0.25, 0.5, -0.5, 1, -1))])
    commands = np.vstack([command, grid * (drive.speed, drive.turn_rate)])
    slowed = commands * seconds_to_collision(robot, seen, commands)[:, None] / _SECONDS
    return slowed[((slowed - command) ** 2 @ [1.0, 0.1]).argmin()]
