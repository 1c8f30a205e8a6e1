"""Encoders and decoders for images of 64 by 64 pixels."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from training.algorithms.cerl.codecs import Codec, sample
from training.algorithms.cerl.settings import ModelSettings
from training.nn.networks import Standardizer, mlp

_SIDE = 16
_QUIET = 0.05
"""This is added to each pixel's standard deviation, to bound the gain of near-constant pixels."""
_VARIANCE = 50.0
"""The total variance of a thumbnail's target, which sets the weight of the image loss."""


class Thumbnail(Codec):
    """MLPs on the image shrunk to 16 by 16. On a CPU they learn sooner than convolutions."""

    def __init__(self, fields: tuple[str, ...], settings: ModelSettings) -> None:
        super().__init__()
        size, width = 3 * _SIDE**2, settings.width
        self.fields, self.embedding, self.scale = fields, width, Standardizer(size)
        self.encoder = nn.Sequential(nn.Linear(size, width), nn.SiLU())
        self.decoder = mlp([settings.state, width, width, size], nn.SiLU)

    def read(self, observation: Mapping[str, Tensor]) -> Tensor:
        image = observation[self.fields[0]].float().permute(0, 3, 1, 2)
        return avg_pool2d(image, image.shape[-1] // _SIDE).flatten(1).to(torch.uint8)

    def target(self, reading: Tensor) -> Tensor:
        return self.scale(reading.float() / 255)

    def fit_scale(self, readings: Sequence[Tensor]) -> None:
        self.scale.fit(sample(readings) / 255)
        gain = 1 / (self.scale.std + _QUIET)
        self.scale.gain.copy_(gain * _VARIANCE**0.5 / (gain * self.scale.std).norm().clamp(min=1))

    def picture(self, state: Tensor) -> Tensor:
        pixels = self.decode(state) / self.scale.gain + self.scale.mean
        return pixels.unflatten(1, (3, _SIDE, _SIDE)).permute(0, 2, 3, 1)


class Convolutions(Codec):
    """Dreamer's convolutional encoder and decoder."""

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

    def picture(self, state: Tensor) -> Tensor:
        return self.decode(state) + 0.5
