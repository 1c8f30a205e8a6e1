"""One network from the observation to the action."""

from collections.abc import Mapping

import torch
from torch import Tensor

from sim.task import Task
from training import frames
from training.actor_critic import Actor
from training.actuators import Actuated
from training.flat.settings import FlatSettings
from training.networks import Standardizer
from training.senses import Senses


class FlatAgent(Actuated):
    """It reads the same fields as ITES, with the goal in the robot's frame."""

    def __init__(self, task: Task, settings: FlatSettings) -> None:
        super().__init__(task)
        self.senses, self.settings = Senses(task), settings
        task.roles.require("goal", by="this algorithm")
        size = self.senses.body_size + 3 + (self.senses.view_size if task.roles.scan else 4)
        self.scale = Standardizer(size)
        self.actor = Actor(size, settings.policy.hidden, task.robot.action.size)

    def features(self, observation: Mapping[str, Tensor]) -> Tensor:
        body, pose, goal, view = self.senses(observation)
        yaw = pose[:, 2:].float()
        cos, sin = yaw.cos(), yaw.sin()
        goal = frames.rotate((goal - pose[:, :2]).float(), cos, -sin)
        if not self.senses.roles.scan:
            view = torch.cat([view[:, :2], cos, sin], dim=-1)
        distance = frames.length(goal)
        return torch.cat([body, goal / distance, distance, view], dim=-1)
