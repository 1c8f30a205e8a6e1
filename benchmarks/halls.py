"""Scenes for ir-sim, which Forestall neither trains nor calibrates in. Points are complex numbers.

The room is 12 by 8 m, and the robot must cross about 10 m of it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from shapely import Point, Polygon, affinity, box

ROOM = 12 + 8j
PERSON_RADIUS, LEG_RADIUS = 0.25, 0.015
AWAY = 500 + 500j
_GAP = 0.9
"""Metres between any two pieces of clutter, and around the start and the goal."""
_RUN_UP = 0.6
"""Seconds that a robot loses to its latency and its acceleration."""


class Scene(NamedTuple):
    start: complex
    yaw: float
    goal: complex
    solids: list[Polygon]
    legs: tuple[complex, ...] = ()
    people: Callable[[float], np.ndarray] = lambda _: np.empty(0, complex)
    """From the seconds since the start to everyone's place. Nobody gives way."""


def clutter(rng: np.random.Generator) -> Scene:
    """Six boxes and two tables, of which the first of each stands on the straight way."""
    scene = _empty(rng)
    taken, legs = [Point(p.real, p.imag).buffer(0.3) for p in (scene.start, scene.goal)], []
    for number in range(8):
        size = rng.uniform(0.6, 1.2, 2) if number % 4 == 1 else rng.uniform(0.3, 1.0, 2)
        for _ in range(100):
            centre = scene.start + rng.uniform(0.2, 0.8) * (scene.goal - scene.start)
            centre += 1j * rng.uniform(-1, 1) * (0.3 if number < 2 else 2.5)
            shape = affinity.rotate(box(*-size / 2, *size / 2), rng.uniform(0, 180))
            shape = affinity.translate(shape, centre.real, centre.imag)
            if all(shape.distance(other) > _GAP for other in taken):
                taken.append(shape)
                if number % 4 == 1:
                    legs += [complex(*corner) for corner in shape.exterior.coords[:4]]
                else:
                    scene.solids.append(shape)
                break
    return scene._replace(legs=tuple(legs))


def passage(rng: np.random.Generator, width: float, length: float) -> Scene:
    """The only way through lies up to 0.8 m off the straight one."""
    scene = _empty(rng)
    middle = (scene.start + scene.goal).imag / 2 + rng.uniform(-0.8, 0.8)
    near, far = 6 - length / 2, 6 + length / 2
    scene.solids.append(box(near, 0, far, middle - width / 2))
    scene.solids.append(box(near, middle + width / 2, far, ROOM.imag))
    return scene


def walker(rng: np.random.Generator, head_on: bool) -> Scene:
    """Someone at 0.6 to 1.4 m/s, timed to meet a robot that drives straight at 1 m/s."""
    scene, metres = _empty(rng), rng.uniform(3.5, 6)
    way = (scene.goal - scene.start) / abs(scene.goal - scene.start)
    meeting = scene.start + way * (metres + 1j * rng.uniform(-0.2, 0.2))
    angle = 180 + rng.uniform(-10, 10) if head_on else rng.choice([-1, 1]) * rng.uniform(60, 120)
    velocity = rng.uniform(0.6, 1.4) * way * np.exp(1j * np.radians(angle))
    return scene._replace(people=lambda t: np.array([meeting + velocity * (t - metres - _RUN_UP)]))


def step_out(rng: np.random.Generator) -> Scene:
    """Someone comes out from behind a shelf that ends 0.5 to 1 m beside the robot's way."""
    scene = _empty(rng)._replace(start=1 + 4j, yaw=0.0, goal=11 + 4j)
    scene.solids.append(box(3.5, 4 + rng.uniform(0.5, 1.0), 5.5, ROOM.imag))
    speed, when = rng.uniform(0.6, 1.4), 4.6 + _RUN_UP + rng.uniform(0, 1.2)
    return scene._replace(people=lambda t: np.array([5.9 + 4j - 1j * speed * (t - when)]))


class Pedestrians:
    """Real paths from an ETH or UCY `obsmat` file, in the open. The robot goes their way."""

    def __init__(self, file: Path) -> None:
        table = np.loadtxt(file)
        frames, people, places = table[:, 0], table[:, 1], table[:, 2] + 1j * table[:, 4]
        seconds = frames * 0.4 / np.diff(frames[people == people[0]])[0]
        self._paths = [(seconds[people == one], places[people == one]) for one in np.unique(people)]
        self._last, self._centre = seconds.max(), places.mean()
        self._way = np.sqrt(((places - self._centre) ** 2).mean())
        self._way /= abs(self._way)

    def __call__(self, rng: np.random.Generator) -> Scene:
        while True:
            began, way = rng.uniform(0, self._last - 40), rng.choice([-1, 1]) * self._way
            start, goal = (self._centre + way * complex(x, rng.uniform(-1, 1)) for x in (-5, 5))
            paths = [p for p in self._paths if p[0][0] < began + 40 and p[0][-1] > began]

            def people(time: float, began: float = began, paths: list = paths) -> np.ndarray:
                return np.array([np.interp(began + time, *p, AWAY, AWAY) for p in paths])

            if paths and np.abs(people(0) - start).min() > 1.5:
                return Scene(start, float(np.angle(way)), goal, [], (), people)


def _empty(rng: np.random.Generator) -> Scene:
    start, goal = (complex(x, 4 + rng.uniform(-1, 1)) for x in (1, 11))
    x, y = ROOM.real, ROOM.imag
    walls = [box(-0.1, 0, 0, y), box(x, 0, x + 0.1, y), box(0, -0.1, x, 0), box(0, y, x, y + 0.1)]
    return Scene(start, rng.uniform(-0.5, 0.5), goal, walls)


SCENES: dict[str, Callable[[np.random.Generator], Scene]] = {
    "clutter": clutter,
    "door": lambda rng: passage(rng, 1.0, 0.1),
    "aisle": lambda rng: passage(rng, 1.0, 4.0),
    "narrow-door": lambda rng: passage(rng, 0.7, 0.1),
    "crossing": lambda rng: walker(rng, head_on=False),
    "head-on": lambda rng: walker(rng, head_on=True),
    "step-out": step_out,
}
