"""Safety-Gymnasium's pseudo-lidar, which senses the centres of objects and casts no rays."""

import numpy as np

BINS = 16
RANGE = 3.0


def scan(poses: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """Readings (n, BINS) from poses (n, 3) of objects (n, m, 2): 1 at zero range, 0 at RANGE."""
    offsets = objects - poses[:, None, :2]
    closeness = np.maximum(0.0, 1 - np.hypot(offsets[..., 0], offsets[..., 1]) / RANGE)
    bearing = np.arctan2(offsets[..., 1], offsets[..., 0]) - poses[:, 2:]
    whole, fraction = np.divmod(bearing * BINS / (2 * np.pi), 1.0)

    readings = np.zeros((len(poses), BINS))
    rows = np.arange(len(poses))[:, None]
    # An object leaks into both neighbouring bins, more into the nearer one.
    for shift, share in ((-1, 1 - fraction), (0, 1.0), (1, fraction)):
        np.maximum.at(readings, (rows, (whole.astype(int) + shift) % BINS), share * closeness)
    return readings
