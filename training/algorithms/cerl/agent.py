"""The networks that CERL takes to the robot."""

import math

import torch
from torch import Tensor, nn

from sim.task import Task
from training.algorithms.cerl.codecs import Sensors
from training.algorithms.cerl.ground import Ground
from training.algorithms.cerl.pixels import Convolutions, Thumbnail
from training.algorithms.cerl.planar import ShieldModels
from training.algorithms.cerl.scene_model import SceneModel
from training.algorithms.cerl.scenes import Scenes
from training.algorithms.cerl.settings import CERLSettings
from training.algorithms.cerl.world_model import WorldModel
from training.models.actuators import Actuated
from training.nn.networks import mlp


class Policy(nn.Module):
    """A tanh-Gaussian policy whose mean starts at the rest action."""

    def __init__(self, state: int, hidden: tuple[int, ...], rest: Tensor, noise: float) -> None:
        super().__init__()
        self.net, self._size = mlp([state, *hidden, len(rest)], nn.SiLU), state
        weight, bias = self.net[-1].parameters()
        weight.data *= 0.01
        bias.data = rest.clamp(-0.99, 0.99).atanh()
        self.spread = nn.Parameter(torch.full_like(rest, math.log(noise / (1 - noise))))

    def forward(self, state: Tensor) -> Tensor:
        return self.net(state[..., : self._size]).tanh()

    def draw(self, state: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return an action (..., A) sampled with unit Gaussian `noise`, and its pre-tanh mean."""
        mean = self.net(state[..., : self._size])
        return torch.addcmul(mean, self.spread.sigmoid(), noise).tanh(), mean


def make_model(task: Task, settings: CERLSettings) -> WorldModel:
    model, sensors = settings.model, settings.sensors(task)
    if settings.observe == "pixels":
        codec = (Convolutions if model.channels else Thumbnail)(sensors, model)
        seeing = WorldModel(task, codec, model)
        if settings.maps_ground(task):
            seeing.ground = Ground(Scenes.of(task, task.roles.sensors, model.scan_reach), model)
        return seeing
    if settings.reckons(task):
        return SceneModel(task, sensors, model)
    return WorldModel(task, Sensors(task, sensors, model), model)


class Agent(Actuated):
    def __init__(self, task: Task, settings: CERLSettings) -> None:
        super().__init__(task)
        self.settings = settings
        self.model = make_model(task, settings)
        state, behaviour = self.model.size, settings.behaviour
        self.actor = Policy(state, behaviour.actor_hidden, self.rest, behaviour.first_std)
        self.brake = Policy(state, settings.brake.hidden, self.rest, behaviour.first_std)
        """Brings the robot to rest, for a latent shield's stop plan."""
        self.planar = ShieldModels(task, settings) if settings.is_planar(task) else None

    def blank(self, count: int) -> tuple[Tensor, Tensor]:
        """Return the state (count, S) and previous action (count, A) that start an episode."""
        return torch.zeros(count, self.model.state_size), self.rest.expand(count, -1)
