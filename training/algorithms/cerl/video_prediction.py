"""Video prediction: the frames that a pixel model imagines, beside the real ones."""

import numpy as np
import torch

from sim.task import Task
from training.algorithms.cerl.agent import Agent
from training.export.servable import TEST_SEEDS
from training.rl.vec_env import TorchVecEnv

_EPISODES = 3
_WATCHED = 20
"""The number of decisions that the model observes before it predicts without images."""
_MOMENTS = range(0, 15, 2)


@torch.no_grad()
def predict_video(task: Task, agent: Agent) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return real and imagined frames (episodes, T, height, width, 3), and (T,) times in s."""
    envs, model = TorchVecEnv(task, _EPISODES), agent.model
    observation, (state, action) = envs.reset(TEST_SEEDS[:_EPISODES]), agent.blank(_EPISODES)
    imagined, frames = state, []
    for moment in range(-_WATCHED, _MOMENTS.stop):
        state = model.observe(state, action, model.codec.read(observation))
        imagined = state if moment <= 0 else model.predict(imagined, action)
        if moment in _MOMENTS:
            frames.append((observation["image"] / 255, model.codec.picture(imagined)))
        action = agent.actor(state)
        observation = envs.step(agent.denormalize_action(action)).observation
    real, dreamt = (
        torch.stack(column, dim=1).clamp(0, 1).numpy() for column in zip(*frames, strict=True)
    )
    return real, dreamt, np.array(_MOMENTS) * task.robot.control_period
