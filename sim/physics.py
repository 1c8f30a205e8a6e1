"""What our MuJoCo simulators share."""

from pathlib import Path

import mujoco
import numpy as np


def load(name: str) -> mujoco.MjSpec:
    return mujoco.MjSpec.from_file(str(Path(__file__).parent / "assets" / f"{name}.xml"))


def heading(yaw: float) -> tuple[float, float, float, float]:
    """Return the (w, x, y, z) quaternion of an upright body with this yaw in radians."""
    return np.cos(yaw / 2), 0.0, 0.0, np.sin(yaw / 2)


def rotations(quaternions: np.ndarray) -> np.ndarray:
    """Convert quaternions (n, 4) to matrices (n, 3, 3) whose columns are a body's axes."""
    matrices = np.empty((len(quaternions), 9))
    for matrix, quaternion in zip(matrices, quaternions, strict=True):
        mujoco.mju_quat2Mat(matrix, quaternion / np.linalg.norm(quaternion))
    return matrices.reshape(-1, 3, 3)


def poses(positions: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return poses (n, 3) as x, y and the yaw of the body's x axis seen from above."""
    return np.column_stack([positions[:, :2], np.arctan2(axes[:, 1, 0], axes[:, 0, 0])])
