"""Our tasks as Gymnasium environments. Importing this registers `forestall/<task>-v0`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from bridge.errors import ForestallError
from bridge.spec import Field, Observation
from sim.plant import Plant
from sim.tasks import TASKS, find_task


class TaskEnv(gymnasium.Env):
    """Advances the simulator one step per `step`, and reports the cost in `info["cost"]`."""

    def __init__(self, task: str, render_mode: None = None) -> None:
        if render_mode is not None:
            raise ForestallError(
                f"there is no render mode {render_mode!r}; `sim demo` draws a task"
            )
        self.task = find_task(task)
        robot = self.task.robot
        self.observation_space = spaces.Dict({n: _box(f) for n, f in robot.observation.items()})
        self.action_space = spaces.Box(*robot.action.bounds)
        self._plant = Plant(self.task, training=True)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._plant.reset(int(self.np_random.integers(2**32)) if seed is None else seed)
        return self.task.robot.conform(self._plant.observe()), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        plant = self._plant
        reward, cost = plant.step(self.task.robot.action.conform("action", action))
        return self.task.robot.conform(plant.observe()), reward, False, plant.over, {"cost": cost}


def _box(field: Field) -> spaces.Box:
    return spaces.Box(*field.bounds, field.shape, np.dtype(field.dtype).type)


for _task in TASKS.values():
    if _task.engine == "forestall":
        gymnasium.register(
            f"forestall/{_task.name}-v0",
            f"{__name__}:TaskEnv",
            max_episode_steps=_task.episode_steps,
            kwargs={"task": _task.name},
        )
