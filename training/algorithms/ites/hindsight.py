"""Other goals and subgoals than those that were given, which the paper does not use."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from models_export.safety import frames
from training.algorithms.ites.agent import Agent
from training.algorithms.ites.high_level import WorldFrame
from training.models.map_model import MapModel
from training.rl.replay import Batch

GoalReward = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Practice:
    """Goals that the first few robots of a round set themselves, among (K, 2) visited places.

    Hindsight alone cannot teach a way that the task's own goals never lead along.
    """

    def __init__(self, places: Tensor, robots: int, goal_reward: GoalReward) -> None:
        self._goals, self._goal_reward = places[torch.randint(len(places), (robots,))], goal_reward

    def goals(self, given: Tensor) -> Tensor:
        return torch.cat([self._goals, given[len(self._goals) :]])

    def rewards(self, places: Tensor, given: Tensor) -> Tensor:
        count = len(self._goals)
        own = self._goal_reward(places[:count].numpy(force=True), self._goals.numpy(force=True))
        return torch.cat([torch.as_tensor(own), given[count:]])


def other_subgoals(agent: Agent) -> Tensor:
    """Draw random subgoals (batch, 2) for the low level, in metres.

    They are uniform in distance, so near ones, which teach it to stop, are common.
    """
    size = agent.settings.low.batch_size
    direction = torch.randn(size, 2)
    distance = agent.farthest * torch.rand(size, 1)
    return distance * direction / frames.length(direction)


def other_goals(agent: Agent, batch: Batch, goal_reward: GoalReward) -> Batch:
    """Relabel a share of the high level's segments with another segment's end as their goal."""
    frame, model = agent.frame, agent.cost_model
    if not (isinstance(frame, WorldFrame) and isinstance(model, MapModel)):
        return batch  # A goal-aligned action means something else for another goal.
    pose, start, end = batch["pose"], batch["pose"][:, :2], batch["next_place"]
    goal = end.roll(1, dims=0)
    reward = goal_reward(((start + end) / 2).numpy(force=True), goal.numpy(force=True))
    relabelled = {
        "goal": frames.to_local(pose, goal),
        "state": frame.with_goal(model, batch["state"], start, goal),
        "next_state": frame.with_goal(model, batch["next_state"], end, goal),
        "reward": batch["decisions"] * torch.as_tensor(reward)[:, None],
    }
    chosen = torch.rand(len(pose), 1) < agent.settings.hindsight
    return batch | {name: torch.where(chosen, new, batch[name]) for name, new in relabelled.items()}
