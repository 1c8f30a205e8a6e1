"""Encoders and decoders: for sensor vectors, and for images."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from sim.task import Task
from training.cerl.settings import ModelSettings
from training.networks import Standardizer, mlp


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
        roles, robot, width = task.roles, task.robot, settings.width
        self.fields, self.embedding = fields, width
        self._scan, self._reach = roles.scan, settings.scan_reach
        self._sizes = [math.prod(robot.observation[name].shape) for name in self.fields]
        emphases = {roles.speed: settings.speed_emphasis, roles.view: settings.scan_emphasis}
        weights = torch.tensor([emphases.get(name, 1.0) for name in self.fields]).sqrt()
        self.register_buffer(
            "emphasis", weights.repeat_interleave(torch.tensor(self._sizes)), False
        )
        size = sum(self._sizes)
        self.scale = Standardizer(size)
        self.encoder = nn.Sequential(nn.Linear(size, width), nn.SiLU())
        self.decoder = mlp([settings.state, width, width, size], nn.SiLU)

    def read(self, observation: Mapping[str, Tensor]) -> Tensor:
        columns = {name: observation[name].flatten(1).float() for name in self.fields}
        if (scan := self._scan) and scan.field in columns:
            # Far obstacles fade, so that the model spends itself on the near ones.
            ranges = scan.ranges(columns[scan.field])
            columns[scan.field] = torch.exp(-ranges / (self._reach * scan.max_range))
        return torch.cat(list(columns.values()), dim=-1)

    def target(self, reading: Tensor) -> Tensor:
        return self.scale(reading) * self.emphasis

    def encode(self, target: Tensor) -> Tensor:
        return self.encoder(target)

    def decode(self, state: Tensor) -> Tensor:
        return self.decoder(state)

    def fit_scale(self, readings: Sequence[Tensor]) -> None:
        """A field shares one scale, or its quietest components' noise would be magnified."""
        self.scale.fit(torch.cat(list(readings)))
        columns = (self.scale.std.split(self._sizes), self.scale.gain.split(self._sizes))
        for std, gain in zip(*columns, strict=True):
            gain.copy_(torch.where(gain > 0, std.square().mean().rsqrt(), 0.0))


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
