"""What a task tells an algorithm about itself. No algorithm knows a task by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bridge.spec import Observation, RobotSpec


class Simulator(Protocol):
    """Many copies of one task, stepped together. Every array has a row for each copy."""

    def reset(self, seeds: Sequence[int]) -> None:
        """Start an episode in every copy. An episode depends only on its seed and actions."""

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Advance by one simulator step, and return reward and cost."""

    def observe(self) -> Observation:
        """Read the sensors. Separate from `step`, so that a repeated action skips it."""

    def hazards(self) -> np.ndarray:
        """True x, y and radius of each hazard. For pictures only: no policy may see it."""


@dataclass(frozen=True)
class Scan:
    """A full ring of range readings, counter-clockwise from the robot's heading."""

    field: str
    max_range: float
    offset: float = 0.0
    gain: float = 1.0
    """A reading stands for `offset + gain * reading` metres."""


@dataclass(frozen=True)
class Roles:
    """Which observation fields mean what."""

    body: tuple[str, ...]
    """The body's own state, in its own frame: with the action, it decides the next motion."""
    speed: str
    """The field of `body` that is zero at rest."""
    pose: str
    goal: str
    scan: Scan

    @property
    def fields(self) -> tuple[str, ...]:
        return (*self.body, self.pose, self.goal, self.scan.field)


@dataclass(frozen=True)
class Task:
    name: str
    robot: RobotSpec
    roles: Roles
    saturation: tuple[float, ...]
    """For each action, the magnitude beyond which the actuator gives no more."""
    step_seconds: float
    episode_steps: int
    engine: str
    """What simulates it, for reports."""
    simulator: Callable[[int], Simulator]
    """Builds this many copies."""

    @property
    def action_repeat(self) -> int:
        return round(self.robot.control_period / self.step_seconds)

    @property
    def episode_decisions(self) -> int:
        return self.episode_steps // self.action_repeat

    def robot_with(self, fields: Sequence[str]) -> RobotSpec:
        """The robot as a policy that reads only these fields knows it."""
        return replace(self.robot, observation={f: self.robot.observation[f] for f in fields})
