"""A differential-drive robot that must cross a room with walls. docs/your-simulator.md uses it.

`Rover` is a plain Gymnasium environment, and stands for your own. Only `make_task` knows of
Forestall.
"""

import gymnasium
import numpy as np
from gymnasium import spaces

from bridge import Roles, Scan
from sim import describe

STEP_SECONDS = 0.1
RAYS, MAX_RANGE = 48, 3.0
RADIUS, TRACK = 0.15, 0.4
TOP_SPEED, MOTOR_SECONDS = 0.6, 0.15
ROOM, GOAL_RADIUS = 2.5, 0.3

# Points in the plane are complex numbers.
_BEARINGS = np.exp(1j * np.linspace(-np.pi, np.pi, RAYS, endpoint=False))
_SQUARE = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])


class Rover(gymnasium.Env):
    """The reward is progress in metres, and 1 at the goal. Each step against a wall costs 1."""

    action_space = spaces.Box(-TOP_SPEED, TOP_SPEED, (2,))
    observation_space = spaces.Dict(
        {
            name: spaces.Box(-np.inf, np.inf, (size,), np.float64)
            for name, size in {"twist": 3, "ranges": RAYS, "pose": 3, "goal": 2}.items()
        }
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        outlines = np.array([ROOM * _SQUARE, *self._partitions()])
        self._corners = outlines.ravel()
        self._edges = (np.roll(outlines, 1, axis=1) - outlines).ravel()
        self._place = self._goal = self._free_place()
        while abs(self._goal - self._place) < ROOM:
            self._place, self._goal = self._free_place(), self._free_place()
        self._yaw, self._twist = self.np_random.uniform(-np.pi, np.pi), np.zeros(3)
        return self._observe(), {}

    def step(self, action):
        left, right = action
        speed, _, turn = self._twist
        follow = 1 - np.exp(-STEP_SECONDS / MOTOR_SECONDS)
        speed += follow * ((left + right) / 2 - speed)
        turn += follow * ((right - left) / TRACK - turn)
        heading = np.exp(1j * (self._yaw + turn * STEP_SECONDS / 2))
        before, cost = self._place, 0.0
        self._place += speed * STEP_SECONDS * heading
        self._yaw += turn * STEP_SECONDS
        for _ in range(2):  # It slides along a wall, or wedges into a corner.
            if abs(away := self._from_wall(self._place)) < RADIUS:
                self._place, cost = self._place + away * (RADIUS / abs(away) - 1), 1.0
        velocity = (self._place - before) / STEP_SECONDS / heading
        self._twist = np.array([velocity.real, velocity.imag, turn])

        arrived = bool(abs(self._goal - self._place) < GOAL_RADIUS)
        reward = abs(self._goal - before) - abs(self._goal - self._place) + arrived
        return self._observe(), reward, arrived, False, {"cost": cost, "is_success": arrived}

    def _observe(self):
        rays = (_BEARINGS * np.exp(1j * self._yaw)).conj()[:, None]
        corners = self._corners - self._place
        with np.errstate(divide="ignore", invalid="ignore"):
            across = (rays * self._edges).imag
            distances = (corners.conj() * self._edges).imag / across
            shares = -(rays * corners).imag / across
        hits = (shares >= 0) & (shares <= 1) & (distances > 0) & (distances < MAX_RANGE)
        return {
            "twist": self._twist,
            "ranges": np.where(hits, distances, np.inf).min(axis=1),
            "pose": np.array([self._place.real, self._place.imag, self._yaw]),
            "goal": np.array([self._goal.real, self._goal.imag]),
        }

    def _from_wall(self, place):
        """The vector from the nearest point of any wall."""
        offsets = place - self._corners
        offsets -= (offsets / self._edges).real.clip(0, 1) * self._edges
        return offsets[np.abs(offsets).argmin()]

    def _partitions(self):
        """One near the middle of each quarter of the room: 0.6 to 1 m long, and 0.1 m thick."""
        random = self.np_random
        for quarter in _SQUARE:
            centre = 0.4 * ROOM * quarter + complex(*random.uniform(-0.2, 0.2, 2))
            box = random.uniform(0.3, 0.5) * _SQUARE.real + 0.05j * _SQUARE.imag
            yield centre + box * np.exp(1j * random.uniform(0, np.pi))

    def _free_place(self):
        while True:
            place = complex(*self.np_random.uniform(-ROOM, ROOM, 2))
            if abs(self._from_wall(place)) > RADIUS + GOAL_RADIUS:
                return place


def make_task():
    return describe(
        Rover,
        name="rover",
        step_seconds=STEP_SECONDS,
        episode_steps=300,
        roles=Roles(
            speed="twist",
            pose="pose",
            goal="goal",
            scan=Scan("ranges", MAX_RANGE, start=-np.pi),
            footprint=RADIUS,
        ),
        units={"twist": "m/s, m/s, rad/s", "ranges": "m"},
        actions=("left", "right"),
    )


def make_controller():
    """It steers at the goal, and knows nothing of walls."""

    def control(observation):
        x, y, yaw = observation["pose"]
        error = np.angle(complex(*observation["goal"] - (x, y)) * np.exp(-1j * yaw))
        wheels = max(0.0, np.cos(error)) + np.array([-error, error])
        return TOP_SPEED * wheels.clip(-1, 1)

    return control
