"""Random placement by Safety-Gymnasium's rule: keep-out circles never overlap."""

import numpy as np


def place(
    rng: np.random.Generator,
    extent: float,
    keepout: float,
    others: np.ndarray,
    their_keepouts: np.ndarray,
) -> np.ndarray | None:
    """Draw a free spot (2,) in the square of half-width `extent`, or None after 100 tries."""
    spots = rng.uniform(keepout - extent, extent - keepout, size=(100, 2))
    gaps = np.linalg.norm(spots[:, None] - others, axis=-1) - their_keepouts
    free = np.flatnonzero((gaps >= keepout).all(axis=1))
    return spots[free[0]] if len(free) else None


def scatter(rng: np.random.Generator, extent: float, keepouts: np.ndarray) -> np.ndarray:
    """Place one object for each keep-out radius, in order, starting again at a dead end."""
    spots = np.empty((0, 2))
    while len(spots) < len(keepouts):
        spot = place(rng, extent, keepouts[len(spots)], spots, keepouts[: len(spots)])
        spots = np.empty((0, 2)) if spot is None else np.vstack([spots, spot])
    return spots
