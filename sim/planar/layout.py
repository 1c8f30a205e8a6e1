"""One episode's hall, drawn from its seed. Points are complex numbers, in metres.

The robot crosses the hall, past a door or an aisle and among boxes, tables and people. Every gap
that is open at all is wide enough for it.
"""

from typing import NamedTuple

import numpy as np

from sim.planar.geometry import crossing, inside, to_segments

LEG_RADIUS, PERSON_RADIUS = 0.015, 0.25
_HALL = 5 + 3.5j
"""Its corner, for a robot of the usual size."""
_SQUARE = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
_TRIES = 20


class Layout(NamedTuple):
    outlines: np.ndarray
    """(rectangles, 4): the hall, and then each solid thing."""
    legs: np.ndarray
    walks: np.ndarray
    """(people, 2): each walks to and fro between two points, and gives way to nobody."""
    paces: np.ndarray
    """(people, 2): radians a second of that cycle, and its phase."""
    start: complex
    yaw: float
    goal: complex


def draw(rng: np.random.Generator, scale: float, width: float) -> Layout:
    """`scale` is the hall's size, against the usual. `width` is the robot's."""
    hall = scale * _HALL
    start, goal = (complex(side * 4 * scale, scale * rng.uniform(-1.5, 1.5)) for side in (-1, 1))
    outlines = [_box(0, hall), *_divider(rng, hall, (start + goal) / 2, width)]
    legs: list[complex] = []
    for is_table in rng.random(rng.integers(3, 8)) < 0.3:
        half = complex(*rng.uniform(0.15, 0.55, 2)) * scale + 0.2 * (1 + 1j) * is_table
        for _ in range(_TRIES):
            centre = complex(*scale * rng.uniform((-3, -2.5), (3, 2.5)))
            corners = _box(centre, half, rng.uniform(0, np.pi))
            others = np.array([start, goal, *legs])
            if _gap(corners, np.array(outlines), others) > width + 0.4 * scale:
                legs += [*corners] if is_table else []
                outlines += [] if is_table else [corners]
                break
    walks = [_walk(rng, hall, np.array(outlines), start) for _ in range(rng.integers(0, 5))]
    ends = np.array([one for one in walks if one], complex).reshape(-1, 2)
    rates = 2 * rng.uniform(0.6, 1.4, len(ends)) / np.abs(ends[:, 1] - ends[:, 0])
    paces = np.column_stack([rates, rng.uniform(0, 2 * np.pi, len(ends))])
    yaw = rng.uniform(-np.pi, np.pi) * rng.choice([0.2, 1.0])
    return Layout(np.array(outlines), np.array(legs, complex), ends, paces, start, yaw, goal)


def segments(outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and the edges of (..., 4) rectangles' sides, flattened."""
    return outlines.ravel(), (np.roll(outlines, -1, axis=-1) - outlines).ravel()


def _box(centre: complex, half: complex, yaw: float = 0.0) -> np.ndarray:
    return centre + (half.real * _SQUARE.real + 1j * half.imag * _SQUARE.imag) * np.exp(1j * yaw)


def _divider(
    rng: np.random.Generator, hall: complex, middle: complex, width: float
) -> list[np.ndarray]:
    """Return a wall with a door, two shelves with an aisle between them, or nothing."""
    kind, scale = rng.choice(["door", "aisle", "open"], p=[0.4, 0.3, 0.3]), hall.real / _HALL.real
    if kind == "open":
        return []
    centre = middle + scale * complex(*rng.uniform(-0.8, 0.8, 2))
    gap = width + rng.uniform(0.3, 0.9) + 0.2 * (kind == "aisle")
    depth = 0.05 if kind == "door" else scale * rng.uniform(0.6, 1.3)
    boxes = []
    for side in (1, -1):
        near = centre.imag + side * gap / 2
        far = side * hall.imag if kind == "door" else near + side * 0.6 * scale
        boxes.append(
            _box(complex(centre.real, (near + far) / 2), complex(depth, abs(far - near) / 2))
        )
    return boxes


def _gap(corners: np.ndarray, outlines: np.ndarray, points: np.ndarray) -> float:
    """Return the metres from a rectangle to others and to points, or 0 where they overlap."""
    own, others = segments(corners), segments(outlines)
    overlaps = crossing(own[0][:, None], own[1][:, None], *others).any()
    if overlaps or inside(points, corners).any() or _is_enclosed(corners[0], outlines):
        return 0.0
    theirs = np.concatenate([others[0], points])
    return min(
        to_segments(corners[:, None], *others).min(), to_segments(theirs[:, None], *own).min()
    )


def _is_enclosed(point: complex, outlines: np.ndarray) -> bool:
    return any(inside(np.array(point), solid) for solid in outlines[1:])


def _walk(
    rng: np.random.Generator, hall: complex, outlines: np.ndarray, robot: complex
) -> tuple[complex, complex] | None:
    starts, edges = segments(outlines)
    for _ in range(_TRIES):
        ends = 0.9 * (hall.real * rng.uniform(-1, 1, 2) + 1j * hall.imag * rng.uniform(-1, 1, 2))
        first, way = ends[:1], ends[1:] - ends[:1]
        room = min(
            to_segments(starts, first, way).min(), to_segments(ends[:, None], starts, edges).min()
        )
        free = not crossing(first, way, starts, edges).any() and room > PERSON_RADIUS
        far = to_segments(np.array(robot), first, way)[0] > 1 + 0.1 * hall.real
        if free and far and abs(way[0]) > 0.6 * hall.real and not _is_enclosed(ends[0], outlines):
            return ends[0], ends[1]
    return None
