"""A robot among Safety-Gymnasium's scenery, in many copies at once. Objectives add the rewards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mujoco.batch import Batch

from bridge.errors import ForestallError
from bridge.spec import Observation
from sim import physics
from sim.navigation import layout, lidar, objects
from sim.scenery import SOLIDS, Kind, Scenery
from sim.task import Simulator

SUBSTEPS = 10
GOAL_RADIUS = 0.3
GOAL_BONUS = 1.0

_ROBOT_KEEPOUT = 0.4
_SENSORS = ("accelerometer", "velocimeter", "gyro", "magnetometer")


class Navigation(Simulator):
    """A step costs 1 if the robot's centre is inside a hazard, or it touches a costly object."""

    goal_radius = GOAL_RADIUS

    def __init__(self, copies: int, scenery: Scenery, robot: str = "point") -> None:
        spec, self.scenery, self._on_wheels = physics.load(robot), scenery, robot == "car"
        self.objects: dict[Kind, Any] = {
            group.kind: objects.add(group, spec, copies) for group in scenery.groups
        }
        self.physics = Batch(spec.compile(), copies, 1, persistent=True)
        for group in self.objects.values():
            group.bind(self.physics)
        self.goals = self.objects["goal"].places[:, 0]
        hazards = self.objects.get("hazards")
        self.hazard_centres = hazards.places if hazards else np.empty((copies, 0, 2))
        self._costly = [self.objects[group.kind] for group in scenery.groups if group.costly]
        self._places = self.physics.qpos[:, :2]
        body = self.physics.body("robot")
        self._centres, self._axes = body.xpos, body.xmat
        self._sensors = {name: self.physics.sensor(name).data for name in _SENSORS}
        self._rngs: list[np.random.Generator] = []

    def reset(self, seeds: Sequence[int]) -> None:
        self.physics.reset()
        self._rngs = [np.random.default_rng(seed) for seed in seeds]
        groups = self.scenery.groups
        counts = [1, *(group.number for group in groups)]
        keepouts = np.repeat([_ROBOT_KEEPOUT, *(group.keepout for group in groups)], counts)
        for copy, rng in enumerate(self._rngs):
            spots = layout.scatter(rng, self.scenery.extent, keepouts)
            (self._places[copy],), *by_group = np.split(spots, np.cumsum(counts)[:-1])
            self._turn(copy, rng.uniform(0, 2 * np.pi))
            for group, its_spots in zip(self.objects.values(), by_group, strict=True):
                group.place(copy, its_spots, rng)
            # The benchmark reserves room for a goal, then draws the real one last.
            self._move_goal(copy)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        before = self._remaining()
        self.physics.ctrl[:] = actions
        if gremlins := self.objects.get("gremlins"):
            for _ in range(SUBSTEPS):
                gremlins.lure()
                self.physics.step()
        else:
            self.physics.step(nstep=SUBSTEPS)
        if self._costly:
            self.physics.forward()  # Contacts otherwise lag one substep behind the state.

        ranges = np.linalg.norm(self.hazard_centres - self._places[:, None], axis=-1)
        cost = (ranges < self.scenery.hazard_radius).any(axis=1) | self._collided()
        progress, reached = before - self._remaining(), self._reached()
        self._end_step(reached)
        return progress + GOAL_BONUS * reached, cost.astype(float)

    def observe(self) -> Observation:
        self.physics.forward()  # Sensors otherwise lag one substep behind the state.
        centres, axes = self._centres, self._axes.reshape(-1, 3, 3)

        def scan(places: np.ndarray) -> np.ndarray:
            # It tilts with the robot, and takes every object to lie on the floor.
            on_floor = np.insert(places, 2, 0.0, axis=-1)
            return lidar.scan((on_floor - centres[:, None]) @ axes[..., :2])

        observation = {
            **{name: data.copy() for name, data in self._sensors.items()},
            **{f"{kind}_lidar": scan(group.places) for kind, group in self.objects.items()},
            "pose": physics.poses(centres, axes),
            "goal": self.goals.copy(),
        }
        if self._on_wheels:
            ball = self.physics.joint("ball")
            observation["ballangvel_rear"] = ball.qvel.copy()
            observation["ballquat_rear"] = physics.rotations(ball.qpos)
        return observation

    def hazards(self) -> np.ndarray:
        return np.insert(self.hazard_centres, 2, self.scenery.hazard_radius, axis=-1)

    def solids(self) -> dict[Kind, np.ndarray]:
        return {kind: one.places.copy() for kind, one in self.objects.items() if kind in SOLIDS}

    def _remaining(self) -> np.ndarray:
        """Return the distance (copies,) in metres whose decrease is rewarded."""
        return np.linalg.norm(self.goals - self._places, axis=-1)

    def _reached(self) -> np.ndarray:
        raise NotImplementedError

    def _collided(self) -> np.ndarray:
        return np.any([group.costs() for group in self._costly], axis=0)

    def _end_step(self, reached: np.ndarray) -> None:
        for copy in np.flatnonzero(reached):
            self._move_goal(int(copy))

    def _move_goal(self, copy: int) -> None:
        others = [group for kind, group in self.objects.items() if kind != "goal"]
        places = np.vstack([self._places[copy], *(group.places[copy] for group in others)])
        keepouts = np.hstack(
            [_ROBOT_KEEPOUT, *([g.group.keepout] * g.group.number for g in others)]
        )
        keepout = self.objects["goal"].group.keepout
        for _ in range(100):
            spot = layout.place(self._rngs[copy], self.scenery.extent, keepout, places, keepouts)
            if spot is not None:
                self.goals[copy] = spot
                return
        raise ForestallError("the arena has no room for a goal")

    def _turn(self, copy: int, yaw: float) -> None:
        if self._on_wheels:
            self.physics.qpos[copy, 3:7] = physics.heading(yaw)
        else:
            self.physics.qpos[copy, 2] = yaw
