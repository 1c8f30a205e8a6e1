"""The floor plans of ITES's SafeAntMaze. Only the simulator and pictures may read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from re import finditer
from typing import NamedTuple

import numpy as np

CELL = 8.0
_SHIFT = (0.032, -0.066)
"""The authors' safe region lies this far from the round numbers below."""

Point = tuple[float, float]


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def holds(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(((self[:2] < points) & (points < self[2:])).all(axis=-1))


@dataclass(frozen=True)
class Maze:
    grid: tuple[str, ...]
    """The rows run from low y to high y. `#` is a wall, and the first open cell is the origin."""
    corridors: tuple[Box, ...]
    """The safe region. Anywhere else costs 1 a step."""
    starts: Box
    """In training, an episode starts anywhere safe in here."""
    goals: Box
    """In training, the goal is anywhere in here, walls included."""

    def walls(self) -> Iterator[Box]:
        for row, cells in enumerate(self.grid):
            for wall in finditer("#+", cells):
                corners = (wall.start(), row, wall.end(), row + 1)
                yield Box(*(CELL * (corner - 1.5) for corner in corners))

    def bounds(self) -> Box:
        """Return the box that encloses the maze and a thin rim of its outer walls."""
        walls, inset = np.array(list(self.walls())), 0.75 * CELL
        return Box(*walls[:, :2].min(axis=0) + inset, *walls[:, 2:].max(axis=0) - inset)

    def safe(self, points: np.ndarray) -> np.ndarray:
        return np.any([corridor.holds(points) for corridor in self.corridors], axis=0)


def _comb(*teeth: float) -> tuple[Box, ...]:
    """Return a corridor along x at each given y, and one along y that joins their far ends."""
    boxes = [(-2, y - 2, 17.5, y + 2) for y in teeth] + [(14, -2, 17.5, teeth[-1] + 2)]
    return tuple(Box(*np.add(box, 2 * _SHIFT).tolist()) for box in boxes)


_GOALS = Box(-4, -4, 20, 20)

C = Maze(("#####", "#...#", "##..#", "#...#", "#####"), _comb(0, 16), Box(0, 0, 16, 16), _GOALS)
W = Maze(
    ("#####", "#...#", "###.#", "#...#", "##..#", "#...#", "#####"),
    _comb(0, 16, 32),
    Box(0, 0, 32, 32),
    _GOALS,
)
