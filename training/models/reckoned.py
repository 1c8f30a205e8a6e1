"""A task as a policy meets it that has only the standard sensors. The rest is reckoned."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from bridge.errors import ForestallError
from bridge.spec import Observation
from models_export.reckoning.reckoner import Reckoner
from sim.task import Description, Simulator, Status, Task


def make_reckoner(description: Description) -> Reckoner:
    robot, names = description.robot, description.orientation
    if not (names and description.roles.scan and {*names} <= robot.observation.keys()):
        raise ForestallError(
            "--observe sensors needs a compass, and lidars of Safety-Gymnasium's kind for the goal "
            f"and for hazards; the robot {robot.name} has not all of these"
        )
    return Reckoner(robot, *names)


def reckoned(task: Task, others: Sequence[str] = ()) -> Task:
    """Return the task with its true pose and goal replaced by reckoned ones.

    Of its sensors it keeps those that reckoning needs, and the `others`.
    """
    sensors = tuple(dict.fromkeys((*others, *make_reckoner(task).sensors)))
    robot = make_reckoner(task).describe(task.robot_with(sensors))
    return replace(task, robot=robot, simulator=lambda copies: Reckoned(task, sensors, copies))


class Reckoned(Simulator):
    def __init__(self, task: Task, sensors: Sequence[str], copies: int) -> None:
        self._sensors = sensors
        self._inner, self._step_seconds = task.simulator(copies), task.step_seconds
        with torch.device("cpu"):
            self._reckoner = make_reckoner(task)

    def reset(self, seeds: Sequence[int]) -> None:
        self._inner.reset(seeds)
        self._memory = torch.zeros(len(seeds), sum(self._reckoner.sizes), device="cpu")
        self._seconds = self._step_seconds

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._seconds += self._step_seconds
        return self._inner.step(actions)

    def observe(self) -> Observation:
        if self._seconds:
            whole = self._inner.observe()
            sensed = {name: whole[name] for name in self._sensors}
            with torch.device("cpu"):
                fields = {name: torch.as_tensor(rows) for name, rows in sensed.items()}
                seconds = torch.full((len(self._memory), 1), self._seconds)
                found, self._memory = self._reckoner(fields, seconds, self._memory)
            self._seconds, self._latest = 0.0, sensed | {n: x.numpy() for n, x in found.items()}
        return self._latest

    def status(self) -> Status | None:
        return self._inner.status()
