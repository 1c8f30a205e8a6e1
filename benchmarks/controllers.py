"""Two controllers for the Point that know nothing of hazards. PPO needs stable-baselines3."""

from collections.abc import Callable

import gymnasium
import numpy as np
import torch
from common import ROOT
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from bridge.spec import Observation
from sim.tasks import POINT_GOAL

PPO_FILE = ROOT / "runs" / "ppo.zip"
PPO_STEPS = 2_560_000
_SENSORS = ("velocimeter", "gyro", "goal_lidar")


def steer() -> Callable[[Observation], np.ndarray]:
    def control(observation: Observation) -> np.ndarray:
        (x, y), yaw = observation["goal"] - observation["pose"][:2], observation["pose"][2]
        error = (np.arctan2(y, x) - yaw + np.pi) % (2 * np.pi) - np.pi
        return np.array([max(0.0, np.cos(error)), np.clip(2 * error, -1, 1)])

    return control


def ppo() -> Callable[[Observation], np.ndarray]:
    torch.set_num_threads(1)
    model = PPO.load(PPO_FILE, device="cpu")
    return lambda observation: model.predict(_sensors(observation), deterministic=True)[0]


def _sensors(observation: Observation) -> np.ndarray:
    return np.concatenate([observation[name] for name in _SENSORS], axis=-1, dtype=np.float32)


class Copies(VecEnv):
    """Our batched `point-goal`, one control period a step."""

    def __init__(self, copies: int) -> None:
        self._simulator, self._rng = POINT_GOAL.simulator(copies), np.random.default_rng(0)
        sensors = gymnasium.spaces.Box(-np.inf, np.inf, (22,))
        super().__init__(copies, sensors, gymnasium.spaces.Box(*POINT_GOAL.robot.action.bounds))

    def reset(self) -> np.ndarray:
        self._simulator.reset(self._rng.integers(2**40, 2**41, self.num_envs))
        self._left = POINT_GOAL.episode_decisions
        return _sensors(self._simulator.observe())

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple:
        repeats = range(POINT_GOAL.action_repeat)
        reward = sum(self._simulator.step(self._actions)[0] for _ in repeats)
        seen, self._left = _sensors(self._simulator.observe()), self._left - 1
        if self._left:
            return seen, reward, np.zeros(self.num_envs, bool), [{} for _ in seen]
        infos = [{"terminal_observation": row, "TimeLimit.truncated": True} for row in seen]
        return self.reset(), reward, np.ones(self.num_envs, bool), infos

    def get_attr(self, *_: object) -> list:
        return [None] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = get_attr


def train() -> None:
    torch.set_num_threads(1)
    copies = VecNormalize(Copies(64), norm_obs=False)
    model = PPO("MlpPolicy", copies, 1e-3, 64, 512, 5, gamma=0.98, seed=0, device="cpu")
    model.learn(PPO_STEPS // POINT_GOAL.action_repeat).save(PPO_FILE)
