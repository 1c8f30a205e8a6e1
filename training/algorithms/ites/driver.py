"""How ITES acts when it is evaluated during training: many robots, with no noise and no shield."""

import torch
from torch import Tensor

from models_export.safety import frames
from training.algorithms.ites.agent import Agent


class ITESDriver:
    def __init__(self, agent: Agent, robots: int) -> None:
        self._agent, self._left = agent, torch.zeros(robots, 1)
        self._goal = self._subgoal = torch.zeros(robots, 2)

    def __call__(self, observation: dict[str, Tensor]) -> Tensor:
        agent = self._agent
        body, pose, goal, view = agent.parser(observation)
        scene = agent.cost_model.read(view)
        due = (self._left == 0) | (goal != self._goal).any(dim=1, keepdim=True)
        fresh = frames.to_world(pose, agent.propose(scene, body, frames.to_local(pose, goal)))
        self._goal, self._subgoal = goal, torch.where(due, fresh, self._subgoal)
        self._left = torch.where(due, agent.settings.subgoal_period, self._left) - 1
        subgoal = frames.to_local(pose, self._subgoal)
        return agent.denormalize_action(agent.pursue(scene, body, torch.zeros_like(pose), subgoal))
