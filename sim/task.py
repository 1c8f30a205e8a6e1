"""What a task tells an algorithm about itself. No algorithm knows a task by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from bridge.errors import ForestallError
from bridge.roles import Roles
from bridge.spec import Observation, RobotSpec
from sim.maze.plans import Maze, Point
from sim.robots import IMAGE

OWN_ENGINE = "gymnasium"
"""Of a user's own task."""


class Status(NamedTuple):
    """Of episodes that may end early. Each array has a flag for each copy."""

    over: np.ndarray
    """Such a copy stays as it is, with no reward or cost, until the next reset."""
    terminal: np.ndarray
    """It ended of itself, and not for lack of time."""
    success: np.ndarray | None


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
        return np.empty((1, 0, 3))

    def status(self) -> Status | None:
        """None if every episode runs for its whole length."""
        return None


def narrow_seed(seed: int) -> int:
    """For generators that take 32 bits. Training's large seeds stay apart from small ones."""
    return int(seed if seed < 2**32 else 2**31 + seed % 2**31)


class Route(NamedTuple):
    start: Point
    goal: Point

    def __str__(self) -> str:
        return " to ".join(f"({x:g}, {y:g})" for x, y in self)


@dataclass(frozen=True)
class Evaluation:
    """How a task is scored, if not as it is trained: on fixed routes, and only until success.

    Its simulator gives `pose` and `goal`.
    """

    simulator: Callable[[int], Simulator]
    routes: tuple[Route, ...]
    """Seed n takes route n, round and round."""
    success_radius: float


def minus_distance(places: np.ndarray, goals: np.ndarray) -> np.ndarray:
    return -np.linalg.norm(places - goals, axis=-1)


@dataclass(frozen=True)
class Description:
    """What models must know of a robot, whether they learn from a simulator or from logs."""

    robot: RobotSpec
    saturation: tuple[float, ...]
    """For each action, how far from the middle of its range the actuator gives no more."""

    @property
    def roles(self) -> Roles:
        assert self.robot.roles
        return self.robot.roles

    def robot_with(self, fields: Sequence[str]) -> RobotSpec:
        """The robot as a policy that reads only these fields knows it."""
        observation = {name: self.robot.observation[name] for name in fields}
        rings = tuple(name for name in self.roles.rings if name in fields)
        return replace(self.robot, observation=observation, roles=replace(self.roles, rings=rings))


@dataclass(frozen=True)
class Task(Description):
    name: str
    step_seconds: float
    episode_steps: int
    engine: str
    """What simulates it, for reports."""
    simulator: Callable[[int], Simulator]
    """Builds this many copies."""
    most_copies: int = 1024
    """That fit in a laptop's memory."""
    camera: Callable[[int], Simulator] | None = None
    """Builds copies that also give the field `image`."""
    goal_reward: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    """A step's reward from places and goals, if they alone decide it. It allows hindsight."""
    sparse: bool = False
    """Whether only reaching a goal is rewarded, and not progress toward it."""
    solid: bool = False
    """Whether a cost may be a collision, which says nothing of how the robot moves when free."""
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
