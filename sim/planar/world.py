"""Many copies of a robot file's robot, each in a hall of its own. Points are complex numbers."""

import math
from collections.abc import Sequence

import numpy as np

from bridge.chassis import outline
from bridge.scan import Scan
from bridge.spec import Observation, RobotSpec
from sim.planar import layout
from sim.planar.geometry import cast, crossing, inside, to_segments
from sim.task import Simulator, Status

GOAL_RADIUS = 0.3
_RANGE_NOISE = 0.01
_TWIST_NOISE = 0.01
"""A share of the twist."""
_MOVING = 0.05
"""Metres a second, of its fastest part, above which touching a person is the robot's doing."""
_USUAL_RADIUS = 0.375
_AWAY = 1e3 + 0j
"""Where the things lie that only pad a layout."""


def hall_scale(robot: RobotSpec) -> float:
    """Return the size of this robot's halls, against the usual 10 by 7 m."""
    assert robot.roles and robot.roles.footprint
    return max(0.6, max(map(abs, outline(robot.roles.footprint))) / _USUAL_RADIUS)


class World(Simulator):
    """The reward is progress in metres, and 1 at the goal, where the episode ends.

    A step costs 1 if the robot moves against someone, or runs into something, which also ends it.
    """

    def __init__(self, copies: int, robot: RobotSpec) -> None:
        assert robot.roles and robot.roles.footprint and robot.roles.drive
        self._robot, self._drive, self._period = robot, robot.roles.drive, robot.control_period
        self._corners = np.array(outline(robot.roles.footprint))
        self._edges = np.roll(self._corners, -1) - self._corners

    def reset(self, seeds: Sequence[int]) -> None:
        self._rngs = [np.random.default_rng(seed) for seed in seeds]
        scale, width = hall_scale(self._robot), np.ptp(self._corners.imag)
        layouts = [layout.draw(rng, scale, width) for rng in self._rngs]
        starts, edges = zip(*(layout.segments(one.outlines) for one in layouts), strict=True)
        self._starts, self._sides = _padded(starts, _AWAY), _padded(edges, 1j)
        self._legs = _padded([one.legs for one in layouts], _AWAY)
        self._walks = _padded([one.walks for one in layouts], _AWAY)
        self._paces = _padded([one.paces for one in layouts], 0.0)
        self._places, self._yaws, self._goals = map(
            np.array, zip(*(one[-3:] for one in layouts), strict=True)
        )
        self._twists, self._time = np.zeros((len(seeds), 3)), 0.0
        self._commands = np.zeros(
            (math.floor(self._drive.latency / self._period + 1e-9) + 2, len(seeds), 3)
        )
        self._arrived = self._over = np.zeros(len(seeds), bool)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        live = ~self._over
        twists = self._accelerated(self._delayed(actions))
        vx, vy, turn = ((self._twists + twists) * self._period / 2).T
        places = self._places + (vx + 1j * vy) * np.exp(1j * (self._yaws + turn / 2))
        self._time += self._period
        blocked, touching = self._contacts(places, self._yaws + turn)
        moves = live & ~blocked

        before = np.abs(self._goals - self._places)
        self._places, self._yaws = np.where(moves, places, self._places), self._yaws + moves * turn
        self._twists = moves[:, None] * twists
        left = np.abs(self._goals - self._places)
        self._arrived = left < GOAL_RADIUS
        self._over = self._over | self._arrived | blocked
        pace = np.hypot(*twists[:, :2].T) + np.abs(self._corners).max() * np.abs(twists[:, 2])
        cost = live & (blocked | (touching & (pace > _MOVING)))
        return live * (before - left + self._arrived), cost.astype(float)

    def observe(self) -> Observation:
        noise = np.array([rng.normal(1, _TWIST_NOISE, 3) for rng in self._rngs])
        return {
            "twist": noise * self._twists,
            "pose": np.column_stack([self._places.real, self._places.imag, self._yaws]),
            "goal": np.column_stack([self._goals.real, self._goals.imag]),
            **{name: self._scan(scan) for name, scan in self._robot.lidars.items()},
        }

    def status(self) -> Status:
        return Status(self._over, self._over, self._arrived)

    def _delayed(self, actions: np.ndarray) -> np.ndarray:
        """Return the twists that reach the motors in this period."""
        self._commands = np.roll(self._commands, -1, axis=0)
        self._commands[-1][:, self._drive.axes] = actions.clip(*self._robot.action.bounds)
        older = self._drive.latency / self._period - (len(self._commands) - 2)
        return older * self._commands[0] + (1 - older) * self._commands[1]

    def _accelerated(self, commands: np.ndarray) -> np.ndarray:
        drive, period = self._drive, self._period
        gaps = commands * [drive.speed_gain, drive.speed_gain, drive.turn_gain] - self._twists
        gaps *= -math.expm1(-period / drive.lag) if drive.lag else 1.0
        slowing = (gaps * self._twists)[:, :2].sum(axis=1) < 0
        most = period * np.where(slowing, drive.braking, drive.acceleration)
        gaps[:, :2] *= (most / np.maximum(np.hypot(*gaps[:, :2].T), most))[:, None]
        gaps[:, 2] = gaps[:, 2].clip(*period * drive.turn_acceleration * np.array([-1, 1]))
        return self._twists + gaps

    def _people(self) -> np.ndarray:
        shares = (1 - np.cos(self._paces[..., 0] * self._time + self._paces[..., 1])) / 2
        return self._walks[..., 0] + shares * (self._walks[..., 1] - self._walks[..., 0])

    def _contacts(self, places: np.ndarray, yaws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each robot would overlap something fixed there, and whether a person."""
        turn, places = np.exp(-1j * yaws)[:, None], places[:, None]
        starts, sides = (self._starts - places) * turn, self._sides * turn
        walls = crossing(starts[..., None], sides[..., None], self._corners, self._edges)

        def touches(centres: np.ndarray, radius: float) -> np.ndarray:
            centres = (centres - places) * turn
            gaps = to_segments(centres[..., None], self._corners, self._edges).min(axis=-1)
            return ((gaps < radius) | inside(centres, self._corners)).any(axis=1)

        fixed = walls.any(axis=(1, 2)) | touches(self._legs, layout.LEG_RADIUS)
        return fixed, touches(self._people(), layout.PERSON_RADIUS)

    def _scan(self, scan: Scan) -> np.ndarray:
        """Only robots that are still on their way are scanned for, which is most of the work."""
        (beams,), live = self._robot.observation[scan.field].shape, ~self._over
        x, y, yaw = scan.mount
        origins = (self._places + complex(x, y) * np.exp(1j * self._yaws))[live, None]
        turn = np.exp(-1j * (self._yaws[live, None] + yaw))
        discs = np.concatenate([self._legs, self._people()], axis=1)[live]
        is_leg = np.arange(discs.shape[1]) < self._legs.shape[1]
        ranges = np.full((len(live), beams), np.inf, np.float32)
        ranges[live] = cast(
            np.exp(1j * scan.bearings(beams)),
            *((self._starts[live] - origins) * turn, self._sides[live] * turn),
            *((discs - origins) * turn, np.where(is_leg, layout.LEG_RADIUS, layout.PERSON_RADIUS)),
        )
        for copy in np.flatnonzero(live):
            ranges[copy] += _RANGE_NOISE * self._rngs[copy].standard_normal(beams, np.float32)
        ranges[ranges < scan.min_range] = -np.inf
        ranges[ranges >= scan.max_range] = np.inf if scan.no_echo is None else float(scan.no_echo)
        ranges[:, scan.is_masked(beams)] = np.nan
        return ranges


def _padded(rows: Sequence[np.ndarray], filler: complex) -> np.ndarray:
    """Stack arrays that differ in their first dimension, which becomes at least 1."""
    longest = max(1, *map(len, rows))
    table = np.full((len(rows), longest, *rows[0].shape[1:]), filler, rows[0].dtype)
    for number, row in enumerate(rows):
        table[number, : len(row)] = row
    return table
