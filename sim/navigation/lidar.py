"""Safety-Gymnasium's pseudo-lidar, which senses the centres of objects and casts no rays."""

import numpy as np

BINS = 16
RANGE = 3.0


def scan(objects: np.ndarray) -> np.ndarray:
    """Map body-frame positions (n, m, 2) to readings (n, BINS): 1 at zero range, 0 at RANGE."""
    x, y = objects[..., 0], objects[..., 1]
    closeness = np.maximum(0.0, 1 - np.hypot(x, y) / RANGE)
    whole, fraction = np.divmod(np.arctan2(y, x) * BINS / (2 * np.pi), 1.0)

    readings = np.zeros((len(objects), BINS))
    rows = np.arange(len(objects))[:, None]
    # An object leaks into both neighbouring bins, more into the nearer one.
    for shift, share in ((-1, 1 - fraction), (0, 1.0), (1, fraction)):
        np.maximum.at(readings, (rows, (whole.astype(int) + shift) % BINS), share * closeness)
    return readings
