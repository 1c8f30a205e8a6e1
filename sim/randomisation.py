"""Noisy sensors and uneven motors in any simulator, for the gap between it and a robot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bridge.errors import ForestallError
from bridge.spec import Observation
from sim.task import Simulator, Status, Task


@dataclass(frozen=True)
class Randomisation:
    sensor_noise: tuple[tuple[str, float], ...] = ()
    """Add Gaussian noise to fields. Give each name and then a standard deviation in the field's own
    units, such as: gyro 0.05."""
    motor_gain: float = 0.0
    """In each episode, each actuator is stronger or weaker by up to this share."""
    motor_lag: float = 0.0
    """In each episode, the actuators follow with a time constant of up to this many seconds."""

    def __post_init__(self) -> None:
        numbers = (self.motor_lag, self.motor_gain, *(std for _, std in self.sensor_noise))
        if not all(0 <= number < np.inf for number in numbers) or self.motor_gain >= 1:
            raise ForestallError("--randomise takes no negative number, and a motor-gain below 1")

    def apply(self, task: Task) -> Task:
        if self == Randomisation():
            return task
        fields, goal = task.robot.observation, task.roles.goal
        noisy = [name for name, field in fields.items() if field.dtype != "uint8" and name != goal]
        if unknown := [name for name, _ in self.sensor_noise if name not in noisy]:
            raise ForestallError(
                f"--randomise.sensor-noise has {unknown[0]!r}; choose from {', '.join(noisy)}"
            )
        return replace(
            task, simulator=lambda copies: Randomised(task.simulator(copies), task, self)
        )


class Randomised(Simulator):
    def __init__(self, inner: Simulator, task: Task, settings: Randomisation) -> None:
        self._inner, self._task, self._settings = inner, task, settings
        action = task.robot.action
        self._rest, middle = np.array(action.rest), np.add(action.low, action.high) / 2
        self._effective = middle - task.saturation, middle + task.saturation

    def reset(self, seeds: Sequence[int]) -> None:
        self._inner.reset(seeds)
        settings, size = self._settings, len(self._rest)
        self._rngs = [np.random.default_rng([seed, 1]) for seed in seeds]
        draws = np.array([rng.random(1 + size) for rng in self._rngs])
        self._gains = 1 + settings.motor_gain * (2 * draws[:, 1:] - 1)
        lags = np.maximum(settings.motor_lag * draws[:, :1], 1e-9)
        self._inertia = np.exp(-self._task.step_seconds / lags)
        self._effort = np.zeros((len(seeds), size))

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wanted = self._gains * (actions.clip(*self._effective) - self._rest)
        self._effort = wanted + self._inertia * (self._effort - wanted)
        return self._inner.step(self._rest + self._effort)

    def observe(self) -> Observation:
        observation = self._inner.observe()
        for name, std in self._settings.sensor_noise:
            field = self._task.robot.observation[name]
            noise = np.array([rng.normal(0, std, field.shape) for rng in self._rngs])
            observation[name] = (observation[name] + noise).clip(*field.bounds)
        return observation

    def hazards(self) -> np.ndarray:
        return self._inner.hazards()

    def status(self) -> Status | None:
        return self._inner.status()
