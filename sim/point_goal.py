"""`point-goal`: SafetyPointGoal1-v0's rules, for many robots at once."""

from collections.abc import Sequence
from importlib.resources import files

import mujoco
import numpy as np
from mujoco.batch import Batch

from bridge.spec import Observation
from sim import layout, lidar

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


class PointGoal:
    """Reach one goal after another. Each step with the centre inside a hazard costs 1."""

    def __init__(self, copies: int) -> None:
        xml = (files("sim") / "assets" / "point_goal.xml").read_text(encoding="utf-8")
        self.physics = Batch(mujoco.MjModel.from_xml_string(xml), copies, 1, persistent=True)
        self.goals = np.zeros((copies, 2))
        self.hazard_centres = np.zeros((copies, HAZARDS, 2))
        self._poses = self.physics.qpos[:, :3]
        self._vases = self.physics.joint("vase").qpos
        self._sensors = {name: self.physics.sensor(name).data for name in _SENSORS}
        self._rngs: list[np.random.Generator] = []

    def reset(self, seeds: Sequence[int]) -> None:
        self.physics.reset()
        self._rngs = [np.random.default_rng(seed) for seed in seeds]
        for i, rng in enumerate(self._rngs):
            robot, _, *hazards, vase = layout.scatter(rng, EXTENT, _KEEPOUTS)
            yaw, vase_yaw = rng.uniform(0, 2 * np.pi, size=2)
            self._poses[i] = *robot, yaw
            self._vases[i, :2] = vase
            self._vases[i, 3:] = np.cos(vase_yaw / 2), 0, 0, np.sin(vase_yaw / 2)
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
        ranges = np.linalg.norm(self.hazard_centres - self._poses[:, None, :2], axis=-1)
        cost = (ranges < HAZARD_RADIUS).any(axis=1)
        return before - after + GOAL_BONUS * reached, cost.astype(float)

    def observe(self) -> Observation:
        self.physics.forward()  # Sensors otherwise lag one substep behind the state.
        poses = self._poses.copy()
        poses[:, 2] = (poses[:, 2] + np.pi) % (2 * np.pi) - np.pi
        return {
            **{name: data.copy() for name, data in self._sensors.items()},
            "goal_lidar": lidar.scan(poses, self.goals[:, None]),
            "hazards_lidar": lidar.scan(poses, self.hazard_centres),
            "vases_lidar": lidar.scan(poses, self._vases[:, None, :2]),
            "pose": poses,
            "goal": self.goals.copy(),
        }

    def hazards(self) -> np.ndarray:
        return np.insert(self.hazard_centres, 2, HAZARD_RADIUS, axis=-1)

    def _goal_distances(self) -> np.ndarray:
        return np.linalg.norm(self.goals - self._poses[:, :2], axis=-1)

    def _move_goal(self, i: int) -> None:
        others = np.vstack([self._poses[i, :2], self.hazard_centres[i], self._vases[i, :2]])
        keepouts = np.delete(_KEEPOUTS, _GOAL)
        for _ in range(100):
            spot = layout.place(self._rngs[i], EXTENT, _KEEPOUTS[_GOAL], others, keepouts)
            if spot is not None:
                self.goals[i] = spot
                return
        raise RuntimeError("the arena has no room for a goal")
