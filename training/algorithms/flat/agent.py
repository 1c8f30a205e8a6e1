"""One network from the observation to the action."""

from collections.abc import Mapping

import torch
from torch import Tensor

from models_export.safety import frames
from sim.task import Task
from training.algorithms.flat.settings import FlatSettings
from training.models.actuators import Actuated
from training.models.observations import ObservationParser
from training.nn.networks import Standardizer
from training.rl.actor_critic import Actor


class FlatAgent(Actuated):
    """A single actor that reads the same fields as ITES, with the goal in the robot's frame."""

    def __init__(self, task: Task, settings: FlatSettings) -> None:
        super().__init__(task)
        self.parser, self.settings = ObservationParser(task), settings
        task.roles.require("goal", by="this algorithm")
        size = self.parser.body_size + 3 + (self.parser.view_size if task.roles.scan else 4)
        self.scale = Standardizer(size)
        self.actor = Actor(size, settings.policy.hidden, task.robot.action.size)

    def features(self, observation: Mapping[str, Tensor]) -> Tensor:
        body, pose, goal, view = self.parser(observation)
        yaw = pose[:, 2:].float()
        cos, sin = yaw.cos(), yaw.sin()
        goal = frames.rotate((goal - pose[:, :2]).float(), cos, -sin)
        if not self.parser.roles.scan:
            view = torch.cat([view[:, :2], cos, sin], dim=-1)
        distance = frames.length(goal)
        return torch.cat([body, goal / distance, distance, view], dim=-1)
