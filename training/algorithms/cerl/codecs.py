"""The interface of an encoder-decoder pair, and its implementations for vectors."""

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


class Vectors(Codec):
    """Its features come in groups, each of which is scaled as one."""

    emphasis: Tensor

    def __init__(self, weights: Sequence[Sequence[float]], settings: ModelSettings) -> None:
        """`weights` has a list for each group, with each feature's weight in the loss."""
        super().__init__()
        self._sizes, self.embedding = [len(group) for group in weights], settings.width
        self.register_buffer("emphasis", torch.tensor([*chain(*weights)]).sqrt(), False)
        size, width = sum(self._sizes), settings.width
        self.scale = Standardizer(size)
        self.encoder = nn.Sequential(nn.Linear(size, width), nn.SiLU())
        self.decoder = mlp([settings.state, width, width, size], nn.SiLU)

    def target(self, reading: Tensor) -> Tensor:
        return self.scale(self._features(reading)) * self.emphasis

    def fit_scale(self, readings: Sequence[Tensor]) -> None:
        """Fit one scale per group, so that noise in its quietest components is not magnified."""
        self.scale.fit(torch.cat([self._features(rows) for rows in sample(readings).split(500)]))
        columns = (self.scale.std.split(self._sizes), self.scale.gain.split(self._sizes))
        for std, gain in zip(*columns, strict=True):
            gain.copy_(torch.where(gain > 0, std.square().mean().rsqrt(), 0.0))

    def _features(self, reading: Tensor) -> Tensor:
        return reading


def field_weights(task: Task, name: str, settings: ModelSettings) -> list[float]:
    """Return the loss weights of a field's features. A scan's are its clearances."""
    roles = task.roles
    if is_scan(task, name):
        return [_OWN_PLACE * settings.scan_emphasis, *[settings.scan_emphasis] * (PLACES - 1)]
    emphases = {roles.speed: settings.speed_emphasis, roles.view: settings.scan_emphasis}
    return [emphases.get(name, 1.0)] * math.prod(task.robot.observation[name].shape)


def is_scan(task: Task, name: str) -> bool:
    return bool(task.roles.scan and name in (task.roles.scan.field, *task.roles.rings))


class Sensors(Vectors):
    def __init__(self, task: Task, fields: tuple[str, ...], settings: ModelSettings) -> None:
        super().__init__([field_weights(task, name, settings) for name in fields], settings)
        self.fields, scan = fields, task.roles.scan
        self._lengths = [math.prod(task.robot.observation[name].shape) for name in fields]
        self.features = nn.ModuleList(
            Clearance(scan, length, settings.scan_reach)
            if scan and is_scan(task, name)
            else nn.Identity()
            for name, length in zip(fields, self._lengths, strict=True)
        )

    def read(self, observation: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([observation[name].flatten(1).float() for name in self.fields], dim=-1)

    def _features(self, reading: Tensor) -> Tensor:
        columns = zip(self.features, reading.split(self._lengths, dim=-1), strict=True)
        return torch.cat([features(column) for features, column in columns], dim=-1)
