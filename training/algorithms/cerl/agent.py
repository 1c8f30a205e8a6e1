"""The networks that CERL takes to the robot."""

import math

import torch
from torch import Tensor, nn

from sim.task import Task
from training.algorithms.cerl.codecs import Codec, Sensors
from training.algorithms.cerl.ensemble import EVERY, Ensemble
from training.algorithms.cerl.pixels import Convolutions, Thumbnail
from training.algorithms.cerl.planar import ShieldModels
from training.algorithms.cerl.rssm import RSSM
from training.algorithms.cerl.settings import CERLSettings
from training.algorithms.cerl.things_codec import Things
from training.models.actuators import Actuated
from training.nn.networks import mlp

_RARE = -4.0
"""The initial log-odds of a cost, before any has been seen."""


class Policy(nn.Module):
    """A tanh-Gaussian policy whose mean starts at the rest action."""

    def __init__(self, state: int, hidden: tuple[int, ...], rest: Tensor, noise: float) -> None:
        super().__init__()
        self.net = mlp([state, *hidden, len(rest)], nn.SiLU)
        weight, bias = self.net[-1].parameters()
        weight.data *= 0.01
        bias.data = rest.clamp(-0.99, 0.99).atanh()
        self.spread = nn.Parameter(torch.full_like(rest, math.log(noise / (1 - noise))))

    def forward(self, state: Tensor) -> Tensor:
        return self.net(state).tanh()

    def draw(self, state: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return an action (..., A) sampled with unit Gaussian `noise`, and its pre-tanh mean."""
        mean = self.net(state)
        return torch.addcmul(mean, self.spread.sigmoid(), noise).tanh(), mean


class WorldModel(nn.Module):
    """An RSSM whose heads predict reward, velocity and cost on arrival in a state."""

    codec: Codec

    def __init__(self, task: Task, settings: CERLSettings) -> None:
        super().__init__()
        model, speed = settings.model, task.robot.observation[task.roles.speed]
        if settings.observe == "pixels":
            self.codec = (Convolutions if model.channels else Thumbnail)(
                settings.sensors(task), model
            )
        else:
            self.codec = (Things if settings.reckons(task) else Sensors)(
                task, settings.sensors(task), model
            )
        self.rssm = RSSM(self.codec.embedding, task.robot.action.size, model)
        head = [model.state, model.head_width, model.head_width]
        self.reward = mlp([*head, 1], nn.SiLU)
        """Predicts the reward as `ModelSettings.squash` scales and squashes it."""
        self.velocity = mlp([*head[:2], speed.shape[0]], nn.SiLU)
        self.cost = Ensemble(model.members, [*head, 1])
        """Predicts the log-odds that a simulator step within the decision had a cost."""
        list(self.cost.parameters())[-1].data.fill_(_RARE)

    def risk(self, states: Tensor, which: slice = EVERY) -> Tensor:
        return self.cost(states, which)[..., 0].sigmoid()

    def observe(self, state: Tensor, action: Tensor, reading: Tensor) -> Tensor:
        return self.rssm.observe(state, action, self.codec.encode(self.codec.target(reading)))


class Agent(Actuated):
    def __init__(self, task: Task, settings: CERLSettings) -> None:
        super().__init__(task)
        self.settings, self.speed_field = settings, task.roles.speed
        self.model = WorldModel(task, settings)
        state, behaviour = settings.model.state, settings.behaviour
        self.actor = Policy(state, behaviour.actor_hidden, self.rest, behaviour.first_std)
        self.brake = Policy(state, settings.brake.hidden, self.rest, behaviour.first_std)
        """Brings the robot to rest, for a latent shield's stop plan."""
        self.planar = ShieldModels(task, settings) if settings.is_planar(task) else None

    def blank(self, count: int) -> tuple[Tensor, Tensor]:
        """Return the state (count, S) and previous action (count, A) that start an episode."""
        return torch.zeros(count, self.settings.model.state), self.rest.expand(count, -1)
