"""One network from the observation to the action."""

from collections.abc import Mapping

import torch
from torch import Tensor

from models_export.safety import frames
from sim.task import Task
from training.algorithms.flat.settings import FlatSettings, PPOLagSettings
from training.models.actuators import Actuated
from training.models.observations import ObservationParser
from training.nn.networks import Standardizer
from training.rl.actor_critic import Actor


class FlatAgent(Actuated):
    """A single actor that reads the same fields as ITES, with the goal in the robot's frame."""

    def __init__(self, task: Task, settings: FlatSettings | PPOLagSettings, seen: int = 0) -> None:
        """`seen` is the size of what `surroundings` gives, if that is not the robot's own view."""
        super().__init__(task)
        self.parser, self.settings = ObservationParser(task), settings
        task.roles.require("goal", by="this algorithm")
        size = (
            self.parser.body_size + 3 + (seen or (self.parser.view_size if task.roles.scan else 4))
        )
        self.scale = Standardizer(size)
        self.actor = Actor(size, settings.policy.hidden, task.robot.action.size)

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        """Return (robots, A) actions without noise, in the robot's units."""
        return self.denormalize_action(self.actor(self.scale(self.features(observation))))

    def features(self, observation: Mapping[str, Tensor]) -> Tensor:
        body, pose, goal, view = self.parser(observation)
        yaw = pose[:, 2:].float()
        goal = frames.rotate((goal - pose[:, :2]).float(), yaw.cos(), -yaw.sin())
        return join(body, goal, self.surroundings(view))

    def surroundings(self, view: Tensor) -> Tensor:
        if self.parser.roles.scan:
            return view
        return torch.cat([view[:, :2], view[:, 2:].cos(), view[:, 2:].sin()], dim=-1)


def join(body: Tensor, goal: Tensor, surroundings: Tensor) -> Tensor:
    """Return an actor's features, given the (N, 2) goal in the robot's frame."""
    distance = frames.length(goal)
    return torch.cat([body, goal / distance, distance, surroundings], dim=-1)
