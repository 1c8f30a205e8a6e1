"""CERL's world model: an RSSM with a codec for what it reads, and heads for what it predicts."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from sim.task import Task
from training.algorithms.cerl.codecs import Codec
from training.algorithms.cerl.ensemble import EVERY, Ensemble
from training.algorithms.cerl.ground import Ground
from training.algorithms.cerl.rssm import RSSM
from training.algorithms.cerl.settings import ModelSettings
from training.nn.networks import mlp

_RARE = -4.0
"""The initial log-odds of a cost, before any has been seen."""


class WorldModel(nn.Module):
    """An RSSM whose heads predict reward, velocity and cost on arrival in a state.

    A state is the RSSM's and then any context. The networks read its first `size` numbers.
    """

    def __init__(
        self, task: Task, codec: Codec, settings: ModelSettings, seen: int = 0, hidden: int = 0
    ) -> None:
        """The context has `seen` numbers for the networks, and then `hidden` others."""
        super().__init__()
        self.codec, self.size = codec, settings.state + seen
        self.state_size = self.size + hidden
        self.rssm = RSSM(codec.embedding, task.robot.action.size, settings, self.size)
        head = [self.size, settings.head_width, settings.head_width]
        self.reward = mlp([*head, 1], nn.SiLU)
        """Predicts the reward as `ModelSettings.squash` scales and squashes it."""
        self.speed_field = task.roles.speed
        self.speeds = task.robot.observation[self.speed_field].shape[0]
        self.velocity = mlp([*head[:2], self.speeds], nn.SiLU)
        self.cost = Ensemble(settings.members, [*head, 1])
        """Predicts the log-odds that a simulator step within the decision had a cost."""
        list(self.cost.parameters())[-1].data.fill_(_RARE)
        self.ground: Ground | None = None

    def read(self, observation: Mapping[str, Tensor], before: Tensor) -> Tensor:
        """Return the (N, size) reading. `before` is the last reading, or the state after it."""
        return self.codec.read(observation)

    def answers(self, observation: Mapping[str, Tensor]) -> Tensor:
        """Return the (N, size) velocity and any ground's scene, which only training needs."""
        scene = [self.ground.scenes.read(observation)] if self.ground else []
        return torch.cat([observation[self.speed_field], *scene], dim=1)

    def context(self, reading: Tensor) -> Tensor:
        """Return the part of a state that is read, and not inferred."""
        return reading.new_zeros(len(reading), 0, dtype=torch.float32)

    def risk(self, states: Tensor, which: slice = EVERY) -> Tensor:
        return self.cost(states, which)[..., 0].sigmoid()

    def observe(self, state: Tensor, action: Tensor, reading: Tensor) -> Tensor:
        """Return the most likely state after an action and the reading that followed it."""
        embedding = self.codec.encode(self.codec.target(reading))
        return torch.cat([self.rssm.observe(state, action, embedding), self.context(reading)], -1)

    def imagine(
        self, state: Tensor, action: Tensor, which: slice = EVERY, noise: Tensor | None = None
    ) -> Tensor:
        """Return each member's next state. States and actions are (members, batch, size)."""
        return self.rssm.imagine(state, action, which, noise)

    def predict(self, state: Tensor, action: Tensor) -> Tensor:
        """Return the next state (batch, size) after an action, averaged over the members."""
        shape = (self.rssm.members, -1, -1)
        return self.imagine(state.expand(shape), action.expand(shape)).mean(dim=0)
