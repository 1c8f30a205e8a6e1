"""A robot file's robot in ir-sim, with 1 cm of lidar noise and one period of latency."""

import json
from collections import deque
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import irsim
import numpy as np
from halls import LEG_RADIUS, PERSON_RADIUS, Scene

from bridge import RobotSpec, Scan
from bridge.spec import Observation

SECONDS, GOAL_RADIUS = 40.0, 0.3
_MOVING = 0.05
"""Metres a second, of the robot's fastest part."""
_JUMP = 1.0
_STUCK_SECONDS = 10.0
"""A robot that has stood for so long, with nobody about, is given up on."""

Decide = Callable[[Observation], tuple[np.ndarray, str, str]]
"""From an observation to an action, its verdict and its reason."""


class Outcome(NamedTuple):
    arrived: bool
    collided: bool
    """With something that stands still. It ends the episode."""
    touched: bool
    """A person, in any way."""
    touched_moving: bool
    from_behind: bool
    """Each such contact began with someone who had been out of the lidars' view for a second."""
    safe_before: bool
    """A verdict within 0.5 s before a collision, or a contact while moving, was `safe`."""
    steps: int
    jumps: int
    """Steps whose turn rate differs from the last by over 1 rad/s."""
    reasons: list[str]


class Robot:
    def __init__(self, robot: RobotSpec, scene: Scene, seed: int, brakes: float = 1.0) -> None:
        """It brakes `brakes` times as well as its description says."""
        self.robot, self.scene, self.drive = robot, scene, robot.roles.drive
        with TemporaryDirectory() as folder:
            (file := Path(folder) / "world.yaml").write_text(json.dumps(self._world(brakes)))
            self._env = irsim.make(str(file), headless=True, log_level="CRITICAL", seed=seed)
        self._body = self._env.robot
        self._people = self._env.obstacle_list[len(scene.solids) + len(scene.legs) :]
        self._braking, self._sent, self.time = brakes * self.drive.braking, 0 * self.velocity, 0.0

    @property
    def velocity(self) -> np.ndarray:
        return self._body.velocity[:, 0]

    def observe(self) -> Observation:
        twist = np.zeros(3)
        twist[self.drive.axes] = self.velocity
        goal = np.array([self.scene.goal.real, self.scene.goal.imag])
        observation = {"twist": twist, "pose": self._body.state[:3, 0].copy(), "goal": goal}
        for name, lidar in zip(self.robot.lidars, self._body.sensors, strict=True):
            invalid = np.where(lidar.range_data <= lidar.range_min, -np.inf, np.inf)
            observation[name] = np.where(lidar.valid, lidar.range_data, invalid)
        return observation

    def step(self, action: np.ndarray) -> tuple[bool, np.ndarray]:
        """Return whether it now touches something that stands still, and which people."""
        command, self._sent = self._sent, np.array(action, float)
        period, now = self.robot.control_period, self.velocity[:-1]
        # ir-sim has one limit for each axis, where the robot file has two for both together.
        gap = command[:-1] - now
        most = period * (self._braking if gap @ now < 0 else self.drive.acceleration)
        command[:-1] = now + gap * most / max(np.linalg.norm(gap), most)
        self.time += period
        for person, place in zip(self._people, self.scene.people(self.time), strict=True):
            if place != complex(*person.state[:2, 0]):
                person.set_state([place.real, place.imag, 0])
        self._env.step(command[:, None])
        touched = self._body.collision_obj
        people = np.array([one in touched for one in self._people], bool)
        return len(touched) > people.sum(), people

    def run(self, decide: Decide) -> Outcome:
        verdicts, reasons, turns, unseen = [], [], [], []
        arrived = collided = touched = safe_before = at_fault = False
        reach, second = (
            np.linalg.norm(self.robot.roles.footprint, axis=1).max(),
            self.robot.periods(1),
        )
        views, moved = deque([self._in_view()], maxlen=second), 0.0
        while self.time < SECONDS and not (arrived or collided):
            action, verdict, reason = decide(self.observe())
            verdicts.append(verdict), reasons.append(reason), turns.append(action[-1])
            collided, touching = self.step(action)
            pace = np.linalg.norm(self.velocity[:-1]) + reach * abs(self.velocity[-1])
            was_at_fault, at_fault = at_fault, touching.any() and pace > _MOVING
            if collided or (at_fault and not was_at_fault):
                safe_before |= "safe" in verdicts[-self.robot.periods(0.5) :]
                unseen += [] if collided else [not np.any(views, axis=0)[touching].any()]
            touched |= touching.any()
            views.append(self._in_view())
            moved = self.time if pace > 1e-3 or self._people else moved
            if self.time - moved > _STUCK_SECONDS:
                break
            arrived = abs(complex(*self._body.state[:2, 0]) - self.scene.goal) < GOAL_RADIUS
        self._env.end()
        jumps = int((np.abs(np.diff(turns)) > _JUMP).sum())
        flags = (arrived and not collided, collided, touched, unseen, unseen and all(unseen))
        return Outcome(*map(bool, (*flags, safe_before)), len(verdicts), jumps, reasons)

    def _in_view(self) -> np.ndarray:
        """Return, for each person, whether their centre is within some lidar's angles."""
        x, y, yaw = self._body.state[:3, 0]
        local = (self.scene.people(self.time) - complex(x, y)) * np.exp(-1j * yaw)
        bearings = (
            (np.angle((local - complex(*scan.mount[:2])) * np.exp(-1j * scan.mount[2])), scan.end)
            for scan in self.robot.lidars.values()
        )
        return np.any([np.abs(angles) < end for angles, end in bearings], axis=0)

    def _world(self, brakes: float) -> dict:
        scene, drive, action = self.scene, self.drive, self.robot.action
        linear = max(drive.acceleration, brakes * drive.braking)
        robot = {
            "kinematics": {"name": "diff" if action.size == 2 else "omni_angular"},
            "shape": {"name": "polygon", "vertices": self.robot.roles.footprint},
            "state": [scene.start.real, scene.start.imag, scene.yaw],
            "goal": [900, 900, 0],  # Or ir-sim would stop it.
            "vel_min": action.low,
            "vel_max": action.high,
            "acce": [*[linear] * (action.size - 1), drive.turn_acceleration],
            "sensors": [self._lidar(scan) for scan in self.robot.lidars.values()],
        }
        solids = [
            {"shape": {"name": "polygon", "vertices": one.exterior.coords[:-1]}, "state": [0, 0, 0]}
            for one in scene.solids
        ]
        discs = [
            {"shape": {"name": "circle", "radius": radius}, "state": [place.real, place.imag, 0]}
            for places, radius in ((scene.legs, LEG_RADIUS), (scene.people(0), PERSON_RADIUS))
            for place in places
        ]
        world = {"step_time": self.robot.control_period, "collision_mode": "unobstructed"}
        return {"world": world, "robot": [robot], "obstacle": solids + discs}

    def _lidar(self, scan: Scan) -> dict:
        assert scan.end == -scan.start > 0, "ir-sim's lidars are symmetric and counter-clockwise"
        return {
            "name": "lidar2d",
            "offset": scan.mount,
            "angle_range": scan.end - scan.start,
            "number": self.robot.observation[scan.field].shape[0],
            "range_min": scan.min_range,
            "range_max": scan.max_range,
            "noise": True,
            "std": 0.01,
        }
