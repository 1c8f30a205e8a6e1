"""Where a bag's transforms put a lidar on the robot."""

import math
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from bridge.ros2.messages import frame_name
from training.logs.bags import Bag

_TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_SAMPLE = 500
"""Of the messages on each topic. Some robots repeat fixed transforms among the moving ones."""


class Mount(NamedTuple):
    pose: tuple[float, float, float]
    upside_down: bool


def find_mount(bag: Bag, body: str, sensor: str) -> Mount | None:
    """Return the sensor's frame in the body's, or None if no chain of transforms joins them."""
    parents: dict[str, tuple[str, np.ndarray]] = {}
    # Where the two disagree, what the driver keeps publishing is newer than a model's.
    for topic in sorted(bag.topics(_TRANSFORMS), key=lambda name: not name.endswith("static")):
        for *_, message in islice(bag.messages(topic), _SAMPLE):
            for one in message.transforms:
                parent = frame_name(one.header.frame_id)
                parents[frame_name(one.child_frame_id)] = parent, _matrix(one.transform)

    def to_root(frame: str) -> tuple[str, np.ndarray]:
        matrix = np.eye(4)
        for _ in parents:  # No chain is longer, unless it is a loop.
            if frame not in parents or frame == body:
                break
            frame, step = parents[frame]
            matrix = step @ matrix
        return frame, matrix

    # The body may hang below the frame that the sensor hangs from, as base_link often does.
    (root, matrix), (above, step) = to_root(sensor), parents.get(body, ("", np.eye(4)))
    if root != body:
        if not above or root != to_root(above)[0]:
            return None
        matrix = np.linalg.inv(to_root(above)[1] @ step) @ matrix
    x, y = matrix[:2, 3].tolist()
    return Mount((x, y, math.atan2(matrix[1, 0], matrix[0, 0])), matrix[2, 2] < 0)


def _matrix(transform: Any) -> np.ndarray:
    q, shift = transform.rotation, transform.translation
    cross = np.array([[0, -q.z, q.y], [q.z, 0, -q.x], [-q.y, q.x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 * q.w * cross + 2 * cross @ cross
    matrix[:3, 3] = shift.x, shift.y, shift.z
    return matrix
