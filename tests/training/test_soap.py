"""SOAP, on a regression whose inputs are badly scaled along axes that Adam cannot see."""

import pytest
import torch
from torch import nn

from training.nn.networks import EnsembleLinear, Optimizer

LAYERS = {
    "linear": (lambda: nn.Linear(8, 4), (64, 8)),
    "ensemble": (lambda: EnsembleLinear(2, 8, 4), (2, 32, 8)),
    "convolution": (lambda: nn.Conv2d(2, 4, 2), (64, 2, 2, 2)),
}


def final_error(kind, soap, steps=300):
    torch.manual_seed(0)
    build, shape = LAYERS[kind]
    rotation = torch.linalg.qr(torch.randn(8, 8)).Q
    inputs = ((torch.randn(64, 8) * torch.logspace(0, -1.5, 8)) @ rotation).view(shape)
    truth, layer = build().requires_grad_(False), build()
    optimizer = Optimizer(layer.parameters(), lr=0.03, soap=soap)
    for step in range(steps):
        optimizer.scale_lr(1 - step / steps)
        optimizer.minimize((layer(inputs) - truth(inputs)).square().sum())
    return (layer.weight - truth.weight).abs().max()


@pytest.mark.parametrize("kind", LAYERS)
def test_it_finds_the_weights_that_adam_does_not(kind):
    assert final_error(kind, soap=True) < 0.03 < 0.1 < final_error(kind, soap=False)
