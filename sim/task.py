"""What a task tells an algorithm about itself. No algorithm knows a task by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from bridge.errors import ForestallError
from bridge.roles import Roles
from bridge.spec import Observation, RobotSpec
from sim.maze.plans import Maze, Point
from sim.robots import IMAGE
from sim.scenery import Kind

OWN_ENGINE = "gymnasium"
"""The `engine` of a task made from a user's own environment."""


class Status(NamedTuple):
    """Reports which episodes have ended early. Each array holds one flag per copy."""

    over: np.ndarray
    """Whether the episode has ended. The copy then stays still, with no reward or cost."""
    terminal: np.ndarray
    """Whether the episode terminated, as opposed to being truncated by a time limit."""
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
        """Return each hazard's true x, y and radius (copies, N, 3), for drawing only."""
        return np.empty((1, 0, 3))

    def solids(self) -> dict[Kind, np.ndarray]:
        """Return where each kind of solid object now is (copies, N, 2), for drawing only."""
        return {}

    def status(self) -> Status | None:
        """Return which episodes have ended, or None if all run for their whole length."""
        return None


def narrow_seed(seed: int) -> int:
    """Fit a seed into 32 bits, keeping training's large seeds apart from small ones."""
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
    """Seed n takes route n modulo the number of routes."""
    success_radius: float


def minus_distance(places: np.ndarray, goals: np.ndarray) -> np.ndarray:
    return -np.linalg.norm(places - goals, axis=-1)


class Orientation(NamedTuple):
    """The fields by which a robot that is told no pose or goal can find its way."""

    goal_ring: str
    """The ring that shows the goal. All rings must read as Safety-Gymnasium's lidars do."""
    compass: str
    """Starts with a direction that is fixed in the world, along the robot's own x and y axes."""
    gyro: str
    """Ends with the turn rate in rad/s, by which a compass that has frozen is noticed."""


@dataclass(frozen=True)
class Description:
    """What models must know of a robot, whether they learn from a simulator or from logs."""

    robot: RobotSpec
    saturation: tuple[float, ...]
    """For each action, the distance from the middle of its range at which the actuator
    saturates."""
    orientation: Orientation | None = field(default=None, kw_only=True)

    @property
    def roles(self) -> Roles:
        assert self.robot.roles
        return self.robot.roles

    def robot_with(self, fields: Sequence[str]) -> RobotSpec:
        """Return the robot's description, restricted to these observation fields."""
        observation = {name: self.robot.observation[name] for name in fields}
        rings = tuple(name for name in self.roles.rings if name in fields)
        return replace(self.robot, observation=observation, roles=replace(self.roles, rings=rings))


@dataclass(frozen=True)
class Task(Description):
    name: str
    step_seconds: float
    episode_steps: int
    engine: str
    """The name of the simulation engine, as reports show it."""
    simulator: Callable[[int], Simulator]
    """Builds a simulator with the given number of copies."""
    most_copies: int = 1024
    """The largest number of copies that fit in a laptop's memory."""
    camera: Callable[[int], Simulator] | None = None
    """Builds a simulator whose observations also have the field `image`."""
    goal_reward: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    """Computes a step's reward from positions and goals, if they alone decide it. Hindsight
    relabelling needs it."""
    sparse: bool = False
    """Whether only reaching a goal is rewarded, and not progress toward it."""
    solid: bool = False
    """Whether a cost may be a collision, which says nothing of how the robot moves when free."""
    evaluation: Evaluation | None = None
    floor_plan: Maze | None = None
    """The maze's layout, for drawing only: no policy may see it."""
    controller: Callable[[Observation], np.ndarray] | None = None
    """What drives behind a guard, if the user names no controller."""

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
        """Return the task with each action held for this many simulator steps."""
        period = round(steps * self.step_seconds, 9)
        return replace(self, robot=replace(self.robot, control_period=period))

    def suited_to(self, served: RobotSpec) -> "Task":
        """Return the task with a served policy's action repeat and, if available, its camera."""
        task = self.with_camera() if self.camera and "image" in served.observation else self
        return task.with_repeat(max(1, round(served.control_period / self.step_seconds)))
