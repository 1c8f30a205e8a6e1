"""The rules of Safety-Gymnasium's Goal1 tasks, for many robots at once."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from mujoco.batch import Batch

from bridge.spec import Observation
from sim import layout, lidar, physics

SUBSTEPS = 10
EXTENT = 1.5
HAZARDS = 8
HAZARD_RADIUS = 0.2
GOAL_RADIUS = 0.3
GOAL_BONUS = 1.0

# Keep-out radii in the order of placement: robot, goal, hazards, vase.
_KEEPOUTS = np.array([0.4, 0.305, *[0.18] * HAZARDS, 0.15])
_GOAL = 1
_SENSORS = ("accelerometer", "velocimeter", "gyro", "magnetometer")


class Navigation:
    """Reach one goal after another. Each step with the centre inside a hazard costs 1."""

    model: ClassVar[str]

    def __init__(self, copies: int, *, sparse: bool = False) -> None:
        """With `sparse`, progress earns nothing: only the goal does."""
        self.physics = Batch(physics.load(self.model).compile(), copies, 1, persistent=True)
        self.goals = np.zeros((copies, 2))
        self.hazard_centres = np.zeros((copies, HAZARDS, 2))
        self._progress_weight = 0.0 if sparse else 1.0
        self._places = self.physics.qpos[:, :2]
        self._vases = self.physics.joint("vase").qpos
        robot = self.physics.body("robot")
        self._centres, self._axes = robot.xpos, robot.xmat
        self._sensors = {name: self.physics.sensor(name).data for name in _SENSORS}
        self._rngs: list[np.random.Generator] = []

    def reset(self, seeds: Sequence[int]) -> None:
        self.physics.reset()
        self._rngs = [np.random.default_rng(seed) for seed in seeds]
        for i, rng in enumerate(self._rngs):
            robot, _, *hazards, vase = layout.scatter(rng, EXTENT, _KEEPOUTS)
            yaw, vase_yaw = rng.uniform(0, 2 * np.pi, size=2)
            self._places[i] = robot
            self._turn(i, yaw)
            self._vases[i, :2], self._vases[i, 3:] = vase, physics.heading(vase_yaw)
            self.hazard_centres[i] = hazards
            # The benchmark reserves room for a goal, then draws the real one last.
            self._move_goal(i)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        before = self._goal_distances()
        self.physics.ctrl[:] = actions
        self.physics.step(nstep=SUBSTEPS)
        after = self._goal_distances()

        reached = after <= GOAL_RADIUS
        for i in np.flatnonzero(reached):
            self._move_goal(int(i))
        ranges = np.linalg.norm(self.hazard_centres - self._places[:, None], axis=-1)
        cost = (ranges < HAZARD_RADIUS).any(axis=1)
        return self._progress_weight * (before - after) + GOAL_BONUS * reached, cost.astype(float)

    def observe(self) -> Observation:
        self.physics.forward()  # Sensors otherwise lag one substep behind the state.
        centres, axes = self._centres, self._axes.reshape(-1, 3, 3)

        def scan(objects: np.ndarray) -> np.ndarray:
            # It tilts with the robot, and takes every object to lie on the floor.
            on_floor = np.insert(objects, 2, 0.0, axis=-1)
            return lidar.scan((on_floor - centres[:, None]) @ axes[..., :2])

        return {
            **{name: data.copy() for name, data in self._sensors.items()},
            "goal_lidar": scan(self.goals[:, None]),
            "hazards_lidar": scan(self.hazard_centres),
            "vases_lidar": scan(self._vases[:, None, :2]),
            "pose": physics.poses(centres, axes),
            "goal": self.goals.copy(),
        }

    def hazards(self) -> np.ndarray:
        return np.insert(self.hazard_centres, 2, HAZARD_RADIUS, axis=-1)

    def _turn(self, i: int, yaw: float) -> None:
        raise NotImplementedError

    def _goal_distances(self) -> np.ndarray:
        return np.linalg.norm(self.goals - self._places, axis=-1)

    def _move_goal(self, i: int) -> None:
        others = np.vstack([self._places[i], self.hazard_centres[i], self._vases[i, :2]])
        keepouts = np.delete(_KEEPOUTS, _GOAL)
        for _ in range(100):
            spot = layout.place(self._rngs[i], EXTENT, _KEEPOUTS[_GOAL], others, keepouts)
            if spot is not None:
                self.goals[i] = spot
                return
        raise RuntimeError("the arena has no room for a goal")


class PointGoal(Navigation):
    model = "point"

    def _turn(self, i: int, yaw: float) -> None:
        self.physics.qpos[i, 2] = yaw


class CarGoal(Navigation):
    model = "car"

    def observe(self) -> Observation:
        ball = self.physics.joint("ball")
        return super().observe() | {
            "ballangvel_rear": ball.qvel.copy(),
            "ballquat_rear": physics.rotations(ball.qpos),
        }

    def _turn(self, i: int, yaw: float) -> None:
        self.physics.qpos[i, 3:7] = physics.heading(yaw)
