"""Distances and rays among line segments and discs. Points are complex numbers."""

import numpy as np


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.real * second.imag - first.imag * second.real


def to_segments(points: np.ndarray, starts: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the distances from points to segments, which broadcast against each other."""
    offsets = points - starts
    return np.abs(offsets - (offsets / edges).real.clip(0, 1) * edges)


def crossing(
    starts: np.ndarray, edges: np.ndarray, other_starts: np.ndarray, other_edges: np.ndarray
) -> np.ndarray:
    """Return whether segments cross others, which broadcast against them."""
    offsets = other_starts - starts
    first = cross(edges, offsets) * cross(edges, offsets + other_edges) < 0
    return first & (cross(other_edges, offsets) * cross(other_edges, offsets - edges) < 0)


def inside(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return whether (...) points lie within a polygon, by how often it winds round them."""
    offsets = corners - points[..., None]
    return np.abs(np.angle(np.roll(offsets, -1, axis=-1) * offsets.conj()).sum(axis=-1)) > np.pi


def cast(
    rays: np.ndarray, starts: np.ndarray, edges: np.ndarray, centres: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Return the (N, B) ranges of (B,) rays from the origin to (N, S) segments, (N, D) discs."""
    directions = np.array([rays.real, rays.imag], np.float32)

    def dot(vectors: np.ndarray) -> np.ndarray:
        return np.stack([vectors.real, vectors.imag], axis=-1).astype(np.float32) @ directions

    # Inverse ranges need no division for each pair of a ray and a segment.
    ends, area = starts + edges, cross(starts, edges)
    area = np.where(np.abs(area) < 1e-9, 1e-9, area)
    first, second = dot(-1j * ends / area), dot(1j * starts / area)
    nearness = ((first + second) * (np.minimum(first, second) >= 0)).max(axis=1)
    along = dot(centres)
    chords = along**2 - (np.abs(centres) ** 2 - radii**2)[..., None].astype(np.float32)
    entries = along - np.sqrt(chords.clip(min=0))
    to_discs = np.where((chords > 0) & (entries > 0), entries, np.inf).min(axis=1)
    with np.errstate(divide="ignore"):
        return np.minimum(1 / np.abs(nearness), to_discs)
