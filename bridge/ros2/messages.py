"""From ROS messages to plain arrays. Any object with a message's fields serves, as a bag's do."""

import math
from typing import Any, NamedTuple

import numpy as np

from bridge.errors import DescriptionError, RequestError
from bridge.scan import Scan

_ANGLE_ROOM = 0.01
"""Radians, beyond one and a half beams, by which a scan's angles may differ from the file's."""


class Odometry(NamedTuple):
    stamp: float
    pose: np.ndarray
    """x, y and yaw, in `frame`."""
    twist: np.ndarray
    """vx, vy and ωz, in `body`."""
    frame: str
    body: str


def seconds(message: Any) -> float:
    """Return the stamp in a message's header."""
    return message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec


def yaw(quaternion: Any) -> float:
    x, y, z, w = quaternion.x, quaternion.y, quaternion.z, quaternion.w
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def read_twist(message: Any) -> np.ndarray:
    """Return vx, vy and ωz of a `Twist`, or of anything that wraps one."""
    while hasattr(message, "twist"):
        message = message.twist
    return np.array([message.linear.x, message.linear.y, message.angular.z])


def read_odometry(message: Any) -> Odometry:
    pose = message.pose.pose
    return Odometry(
        seconds(message),
        np.array([pose.position.x, pose.position.y, yaw(pose.orientation)]),
        read_twist(message),
        frame_name(message.header.frame_id),
        frame_name(message.child_frame_id),
    )


def read_scan(message: Any, scan: Scan, beams: int) -> np.ndarray:
    """Return a `LaserScan`'s ranges, unless its angles are not those of the robot file."""
    first, last = scan.bearings(beams)[[0, -1]]
    room = 1.5 * abs(last - first) / beams + _ANGLE_ROOM
    # A lidar that hangs upside down is declared as it is seen from above, and so mirrored.
    given = np.array([message.angle_min, message.angle_max])
    if not any(np.abs(sign * given - (first, last)).max() <= room for sign in (1, -1)):
        raise DescriptionError(
            f"the scan {scan.field!r} runs from {message.angle_min:.5f} to {message.angle_max:.5f}"
            f" rad, but the robot file says from {first:.5f} to {last:.5f}"
        )
    return np.asarray(message.ranges, np.float32)


def read_goal(message: Any, odometry: Odometry | None) -> np.ndarray:
    """Return a `PoseStamped` as x and y in the odometry's frame. Other frames are refused."""
    if odometry is None:
        raise RequestError("a goal came before any odometry, so its frame is not known")
    frame, place = frame_name(message.header.frame_id), message.pose.position
    goal = complex(place.x, place.y)
    if not frame or frame not in (odometry.frame, odometry.body):
        raise RequestError(
            f"a goal must be in the frame {odometry.frame!r} or {odometry.body!r}, not {frame!r}"
        )
    if frame != odometry.frame:
        goal = complex(*odometry.pose[:2]) + goal * np.exp(1j * odometry.pose[2])
    if not np.isfinite(goal):
        raise RequestError("a goal must be finite")
    return np.array([goal.real, goal.imag])


def frame_name(frame_id: str) -> str:
    """ROS 1 allowed a leading slash."""
    return frame_id.lstrip("/")
