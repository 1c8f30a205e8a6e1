"""The networks that ITES takes to the robot, and what each of them sees."""

import torch
from torch import Tensor, nn

from sim.task import Task
from training import frames
from training.actor_critic import Actor
from training.ites.cost_model import CostModel
from training.ites.high_level import Compass, Detours
from training.ites.map_model import MapModel
from training.ites.scan_model import ScanModel
from training.ites.settings import ITESSettings
from training.ites.world_model import WorldModel
from training.networks import Standardizer
from training.senses import Senses


class Agent(nn.Module):
    """Both policies and both models. Actions are in [-1, 1], where the actuators saturate.

    Points are given in the frame of the robot at the time of its view. Both policies sense
    hazards through the cost model, as the clearance at a few feelers, which unlike a scan can also
    be computed at an imagined pose.
    """

    low_feelers: Tensor
    saturation: Tensor
    rest: Tensor
    cost_model: CostModel
    frame: Detours | Compass

    def __init__(self, task: Task, settings: ITESSettings) -> None:
        super().__init__()
        self.senses, self.settings = Senses(task), settings
        self.farthest = 1.4 * settings.subgoal_range
        """No subgoal is farther from the robot."""
        body, actions = self.senses.body_size, task.robot.action.size

        self.register_buffer("saturation", torch.tensor(task.saturation))
        self.register_buffer("rest", self.effective(torch.tensor(task.robot.action.rest)), False)
        self.register_buffer("low_feelers", frames.rings(settings.low_feelers), False)
        if task.roles.scan:
            self.cost_model = ScanModel(self.senses.view_size, settings.cost_model)
            self.frame = Detours(body, settings)
        else:
            self.cost_model, self.frame = MapModel(settings.cost_model), Compass(settings)
        self.body_scale = Standardizer(body)
        self.low = Actor(body + 4 + len(self.low_feelers), settings.low.hidden, actions)
        self.high = Actor(self.frame.size, settings.high.hidden, 2)
        self.world_model = WorldModel(body, actions, settings.world_model)

    def effective(self, actions: Tensor) -> Tensor:
        """From the robot's units to the networks'."""
        return (actions / self.saturation).clamp(-1.0, 1.0)

    def high_state(self, scene: Tensor, body: Tensor, goal: Tensor) -> Tensor:
        velocity = body[:, self.senses.velocity]
        return self.frame.state(self.cost_model, scene, self.body_scale(body), velocity, goal)

    def subgoal(self, high_action: Tensor, scene: Tensor, goal: Tensor) -> Tensor:
        return frames.shorten(self.frame.subgoal(high_action, scene, goal), self.farthest)

    def propose(self, scene: Tensor, body: Tensor, goal: Tensor) -> Tensor:
        return self.subgoal(self.high(self.high_state(scene, body, goal)), scene, goal)

    def touch(self, scene: Tensor, pose: Tensor) -> Tensor:
        """What the low level's feelers sense at a real or imagined pose."""
        feelers = frames.to_world(pose[:, None], self.low_feelers)
        return (self.cost_model.clearance(scene, feelers) / self.settings.low_feelers[0]).tanh()

    def low_state(self, body: Tensor, touch: Tensor, offset: Tensor) -> Tensor:
        """What the low level sees, with its subgoal at this offset."""
        offset = offset / self.settings.subgoal_range
        # The second view of the offset resolves the last few centimetres, for stopping.
        near = frames.shorten(5 * offset, 1.0)
        return torch.cat([self.body_scale(body), offset, near, touch], dim=-1)
