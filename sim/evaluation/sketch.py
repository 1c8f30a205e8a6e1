"""One step of a robot with a footprint, as shapes in the frame of its pose, for any picture."""

from typing import NamedTuple

import numpy as np

from bridge.chassis import outline
from bridge.spec import Observation, RobotSpec

_ARROW_SECONDS = 1.0


class Sketch(NamedTuple):
    """Each shape is (N, 2), in metres."""

    in_view: list[np.ndarray]
    """For each lidar, the polygon of space that it sees to be free. The rest is unseen."""
    returns: np.ndarray
    body: np.ndarray
    stop: np.ndarray | None
    """The footprint where the stop plan is imagined to end."""
    movers: list[tuple[np.ndarray, float]]
    """For each: a line from where it is to where it will be in a second, and its radius."""


def sketch(
    robot: RobotSpec, seen: Observation, obstacles: np.ndarray | None, stop_pose: np.ndarray | None
) -> Sketch:
    assert robot.roles and robot.roles.footprint and robot.roles.pose
    pose, corners = seen[robot.roles.pose], np.array(outline(robot.roles.footprint))
    fans, returns = [], []
    for name, scan in robot.lidars.items():
        readings = np.asarray(seen[name], float)
        silent = (readings >= 1e38) | (readings == scan.no_echo)
        silent |= np.isnan(readings) & (scan.no_echo == "nan")
        known = (readings > 0) & (readings <= scan.max_range)
        free = np.where(silent, scan.max_range, np.where(known, readings, 0.0))
        rays = np.exp(1j * (scan.mount[2] + scan.bearings(len(free))))
        ends = np.append(0, ~scan.is_masked(len(free)) * free * rays)
        fans.append(_placed(complex(*scan.mount[:2]) + ends, pose))
        returns.append(scan.returns(readings) @ [1, 1j])
    movers = [
        (row[:2] + np.outer([0, _ARROW_SECONDS], row[2:4]), float(row[4]))
        for row in (() if obstacles is None else obstacles)
        if row[4] > 0
    ]
    stop = None if stop_pose is None else _placed(corners, stop_pose)
    return Sketch(
        fans, _placed(np.concatenate(returns), pose), _placed(corners, pose), stop, movers
    )


def _placed(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    points = points * np.exp(1j * pose[2]) + complex(*pose[:2])
    return np.column_stack([points.real, points.imag])
