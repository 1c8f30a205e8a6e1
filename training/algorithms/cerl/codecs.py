"""The interface of an encoder-decoder pair, and its implementation for sensor vectors."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain

import torch
from torch import Tensor, nn

from sim.task import Task
from training.algorithms.cerl.clearance import PLACES, Clearance
from training.algorithms.cerl.settings import ModelSettings
from training.nn.networks import Standardizer, mlp

_OWN_PLACE = 9.0
"""The loss weight of the clearance at the robot, which decides the cost, relative to others."""
_SAMPLE = 20_000
"""The approximate largest number of readings used to fit the scale."""


class Codec(nn.Module):
    """An encoder and decoder of observations.

    A reading is an observation as the replay stores it. A target is the scaled reading, which the
    decoder reconstructs.
    """

    fields: tuple[str, ...]
    embedding: int
    encoder: nn.Sequential
    decoder: nn.Sequential

    def read(self, observation: Mapping[str, Tensor]) -> Tensor:
        raise NotImplementedError

    def target(self, reading: Tensor) -> Tensor:
        raise NotImplementedError

    def encode(self, target: Tensor) -> Tensor:
        """Map targets (batch, ...) to embeddings (batch, embedding)."""
        return self.encoder(target)

    def decode(self, state: Tensor) -> Tensor:
        return self.decoder(state)

    def picture(self, state: Tensor) -> Tensor:
        """Decode states to images (batch, height, width, 3) in [0, 1]. Only image codecs can."""
        raise NotImplementedError

    def reconstruction_loss(self, state: Tensor, target: Tensor) -> Tensor:
        """Return half the summed squared error (batch,), a unit Gaussian's negative log-density."""
        return 0.5 * (self.decode(state) - target).square().flatten(1).sum(dim=1)

    def fit_scale(self, readings: Sequence[Tensor]) -> None:
        """Fit the scaling of targets to these episodes' readings, if the codec has one."""


def sample(readings: Sequence[Tensor]) -> Tensor:
    stride = 1 + sum(map(len, readings)) // _SAMPLE
    return torch.cat([episode[::stride] for episode in readings])


class Sensors(Codec):
    emphasis: Tensor

    def __init__(self, task: Task, fields: tuple[str, ...], settings: ModelSettings) -> None:
        super().__init__()
        roles, width = task.roles, settings.width
        self.fields, self.embedding = fields, width
        self._lengths = [math.prod(task.robot.observation[name].shape) for name in fields]
        self.features, weights = nn.ModuleList(), []
        for name, length in zip(fields, self._lengths, strict=True):
            if roles.scan and name in (roles.scan.field, *roles.rings):
                self.features.append(Clearance(roles.scan, length, settings.scan_reach))
                own_place = _OWN_PLACE * settings.scan_emphasis
                weights.append([own_place, *[settings.scan_emphasis] * (PLACES - 1)])
            else:
                self.features.append(nn.Identity())
                emphases = {
                    roles.speed: settings.speed_emphasis,
                    roles.view: settings.scan_emphasis,
                }
                weights.append([emphases.get(name, 1.0)] * length)
        self._sizes = [len(field) for field in weights]
        self.register_buffer("emphasis", torch.tensor([*chain(*weights)]).sqrt(), False)
        size = sum(self._sizes)
        self.scale = Standardizer(size)
        self.encoder = nn.Sequential(nn.Linear(size, width), nn.SiLU())
        self.decoder = mlp([settings.state, width, width, size], nn.SiLU)

    def read(self, observation: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([observation[name].flatten(1).float() for name in self.fields], dim=-1)

    def target(self, reading: Tensor) -> Tensor:
        return self.scale(self._features(reading)) * self.emphasis

    def fit_scale(self, readings: Sequence[Tensor]) -> None:
        """Fit one scale per field, so that noise in its quietest components is not magnified."""
        self.scale.fit(torch.cat([self._features(rows) for rows in sample(readings).split(500)]))
        columns = (self.scale.std.split(self._sizes), self.scale.gain.split(self._sizes))
        for std, gain in zip(*columns, strict=True):
            gain.copy_(torch.where(gain > 0, std.square().mean().rsqrt(), 0.0))

    def _features(self, reading: Tensor) -> Tensor:
        columns = zip(self.features, reading.split(self._lengths, dim=-1), strict=True)
        return torch.cat([features(column) for features, column in columns], dim=-1)
