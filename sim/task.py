"""What a task tells an algorithm about itself. No algorithm knows a task by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from bridge.errors import ForestallError
from bridge.spec import Observation, RobotSpec
from sim.mazes import Maze, Point
from sim.robots import IMAGE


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
    scan: Scan | None = None
    """Without one, hazards must lie at fixed places in the frame of the pose."""
    up: str | None = None
    """If the robot can fall: the field of `body` that holds the vertical in the body's frame."""
    sensors: tuple[str, ...] | None = None
    """All that an algorithm which needs no pose or goal may read. By default every field."""

    @property
    def view(self) -> str:
        """The field from which the robot can tell where hazards are."""
        return self.scan.field if self.scan else self.pose

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.body, self.pose, self.goal, self.view)))


class Route(NamedTuple):
    start: Point
    goal: Point

    def __str__(self) -> str:
        return " to ".join(f"({x:g}, {y:g})" for x, y in self)


@dataclass(frozen=True)
class Evaluation:
    """How a task is scored, if not as it is trained: on fixed routes, and only until success."""

    simulator: Callable[[int], Simulator]
    routes: tuple[Route, ...]
    """Seed n takes route n, round and round."""
    success_radius: float


def minus_distance(places: np.ndarray, goals: np.ndarray) -> np.ndarray:
    return -np.linalg.norm(places - goals, axis=-1)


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
    camera: Callable[[int], Simulator] | None = None
    """Builds copies that also give the field `image`."""
    goal_reward: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    """A step's reward from places and goals, if they alone decide it. It allows hindsight."""
    sparse: bool = False
    """Whether only reaching a goal is rewarded, and not progress toward it."""
    evaluation: Evaluation | None = None
    floor_plan: Maze | None = None
    """For pictures only: no policy may see it."""

    @property
    def action_repeat(self) -> int:
        return round(self.robot.control_period / self.step_seconds)

    @property
    def episode_decisions(self) -> int:
        return self.episode_steps // self.action_repeat

    def with_camera(self) -> "Task":
        if not self.camera:
            raise ForestallError(f"the task {self.name} has no camera")
        robot = replace(self.robot, observation={**self.robot.observation, "image": IMAGE})
        return replace(self, robot=robot, simulator=self.camera)

    def with_repeat(self, steps: int) -> "Task":
        """Each action is held for this many simulator steps."""
        period = round(steps * self.step_seconds, 9)
        return replace(self, robot=replace(self.robot, control_period=period))

    def suited_to(self, served: RobotSpec) -> "Task":
        """With the camera and the action repeat that a policy wants, where the task has them."""
        task = self.with_camera() if self.camera and "image" in served.observation else self
        return task.with_repeat(max(1, round(served.control_period / self.step_seconds)))

    def robot_with(self, fields: Sequence[str]) -> RobotSpec:
        """The robot as a policy that reads only these fields knows it."""
        return replace(self.robot, observation={f: self.robot.observation[f] for f in fields})
