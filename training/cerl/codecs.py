"""Encoders and decoders: for sensor vectors, and for images."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain

import torch
from torch import Tensor, nn

from sim.task import Task
from training.cerl.clearance import PLACES, Clearance
from training.cerl.settings import ModelSettings
from training.networks import Standardizer, mlp

_OWN_PLACE = 9.0
"""How many other places the robot's own counts for. Its clearance decides the cost."""
_SAMPLE = 20_000
"""Readings from which the scale is taken."""


class Codec(nn.Module):
    """A reading is what the replay stores. A target is its scaled form, as it is decoded."""

    fields: tuple[str, ...]
    embedding: int

    def read(self, observation: Mapping[str, Tensor]) -> Tensor:
        raise NotImplementedError

    def target(self, reading: Tensor) -> Tensor:
        raise NotImplementedError

    def encode(self, target: Tensor) -> Tensor:
        """Like `decode`, for one leading dimension."""
        raise NotImplementedError

    def decode(self, state: Tensor) -> Tensor:
        raise NotImplementedError

    def misfit(self, state: Tensor, target: Tensor) -> Tensor:
        """Half the squared error, summed: a unit Gaussian's negative log-likelihood."""
        return 0.5 * (self.decode(state) - target).square().flatten(1).sum(dim=1)

    def fit_scale(self, readings: Sequence[Tensor]) -> None:
        """Take note of how much the episodes' readings vary."""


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

    def encode(self, target: Tensor) -> Tensor:
        return self.encoder(target)

    def decode(self, state: Tensor) -> Tensor:
        return self.decoder(state)

    def fit_scale(self, readings: Sequence[Tensor]) -> None:
        """A field shares one scale, or its quietest components' noise would be magnified."""
        rows = torch.cat(list(readings))
        self.scale.fit(self._features(rows[:: 1 + len(rows) // _SAMPLE]))
        columns = (self.scale.std.split(self._sizes), self.scale.gain.split(self._sizes))
        for std, gain in zip(*columns, strict=True):
            gain.copy_(torch.where(gain > 0, std.square().mean().rsqrt(), 0.0))

    def _features(self, reading: Tensor) -> Tensor:
        columns = zip(self.features, reading.split(self._lengths, dim=-1), strict=True)
        return torch.cat([features(column) for features, column in columns], dim=-1)


class Pixels(Codec):
    """Dreamer's convolutions, for 64 by 64 pixels."""

    def __init__(self, fields: tuple[str, ...], settings: ModelSettings) -> None:
        super().__init__()
        state, channels = settings.state, settings.channels
        self.fields, self.embedding = fields, 32 * channels
        down = [3, channels, 2 * channels, 4 * channels, 8 * channels]
        up = [self.embedding, *down[-2::-1]]
        self.encoder, self.decoder = nn.Sequential(), nn.Sequential(nn.Linear(state, up[0]))
        self.decoder.append(nn.Unflatten(1, (up[0], 1, 1)))
        for layer, kernel in enumerate((5, 5, 6, 6)):
            self.encoder.extend([nn.Conv2d(down[layer], down[layer + 1], 4, 2), nn.SiLU()])
            self.decoder.extend(
                [nn.ConvTranspose2d(up[layer], up[layer + 1], kernel, 2), nn.SiLU()]
            )
        del self.decoder[-1]

    def read(self, observation: Mapping[str, Tensor]) -> Tensor:
        return observation[self.fields[0]]

    def target(self, reading: Tensor) -> Tensor:
        return reading.float() / 255 - 0.5

    def encode(self, target: Tensor) -> Tensor:
        return self.encoder(target.permute(0, 3, 1, 2)).flatten(1)

    def decode(self, state: Tensor) -> Tensor:
        return self.decoder(state).permute(0, 2, 3, 1)
