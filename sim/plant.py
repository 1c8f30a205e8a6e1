"""One simulated robot, with motors that hold their last command and may be slow to obey it."""

from collections import deque

import numpy as np

from bridge.errors import ForestallError
from bridge.spec import Observation, RobotSpec
from sim.scenery import Kind
from sim.task import Task


class Plant:
    ended: bool
    """Whether the task's own rule has ended the episode, as opposed to the step limit."""
    succeeded: bool | None
    """Whether the episode has succeeded, or None if the task does not define success."""

    def __init__(self, task: Task, action_delay: float = 0.0, *, training: bool = False) -> None:
        """With `training`, use the task's training episodes even if it has an evaluation."""
        steps = action_delay / task.step_seconds
        if not (0 <= action_delay <= 10 and abs(steps - round(steps)) < 1e-6):
            raise ForestallError(f"the action delay must be a multiple of {task.step_seconds:g} s")
        self.task, self._lag = task, round(steps)
        self._evaluation = None if training else task.evaluation
        self._simulator = (self._evaluation or task).simulator(1)
        self._pipeline: deque[np.ndarray] = deque()
        self._start()

    def suit(self, served: RobotSpec) -> None:
        """Take on the control period and the camera of a policy."""
        before, self.task = self.task, self.task.suited_to(served)
        if self.task.simulator is not before.simulator:
            self._simulator = self.task.simulator(1)

    def reset(self, seed: int) -> None:
        self._simulator.reset([seed])
        self._pipeline = deque([np.array(self.task.robot.action.rest)] * self._lag)
        self._start()

    def step(self, action: np.ndarray) -> tuple[float, float]:
        """Command an action for one simulator step. Returns reward and cost."""
        self._pipeline.append(action)
        (reward,), (cost,) = self._simulator.step(self._pipeline.popleft()[None])
        self.steps += 1
        self.total_reward += float(reward)
        self.total_cost += float(cost)
        if self._evaluation:
            seen = self.observe()
            distance = np.linalg.norm(seen["goal"] - seen["pose"][:2])
            self.ended |= bool(distance < self._evaluation.success_radius)
            self.succeeded = self.ended
        elif status := self._simulator.status():
            self.ended = bool(status.over[0])
            self.succeeded = None if status.success is None else bool(status.success[0])
        return float(reward), float(cost)

    def hold(self, action: np.ndarray) -> float:
        """Command an action for one control period. Returns the cost."""
        return sum(self.step(action)[1] for _ in range(self.task.action_repeat))

    def observe(self) -> Observation:
        return {name: rows[0] for name, rows in self._simulator.observe().items()}

    def hazards(self) -> np.ndarray:
        return self._simulator.hazards()[0]

    def solids(self) -> dict[Kind, np.ndarray]:
        return {kind: places[0] for kind, places in self._simulator.solids().items()}

    def time(self) -> float:
        return self.steps * self.task.step_seconds

    @property
    def over(self) -> bool:
        return self.ended or self.steps >= self.task.episode_steps

    def _start(self) -> None:
        self.steps, self.total_reward, self.total_cost = 0, 0.0, 0.0
        self.ended, self.succeeded = False, None
