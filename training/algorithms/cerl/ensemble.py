"""Ensembles of which some members can be run alone."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from training.nn.networks import EnsembleLinear

EVERY = slice(None)


class Ensemble(nn.Module):
    """MLPs that map (members, ..., inputs) to (members, ..., outputs) for the chosen members."""

    def __init__(self, members: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EnsembleLinear(members, *pair) for pair in pairwise(sizes))

    def forward(self, x: Tensor, which: slice = EVERY) -> Tensor:
        shape, x = x.shape[:-1], x.flatten(1, -2)
        for depth, (weight, bias) in enumerate(self._weights(which)):
            x = torch.baddbmm(bias, silu(x) if depth else x, weight)
        return x.unflatten(1, shape[1:])

    @torch.no_grad()
    def start_at(self, value: float) -> None:
        weight, bias = self._weights(EVERY)[-1]
        weight.zero_()
        bias.fill_(value)

    def _weights(self, which: slice) -> Sequence[tuple[Tensor, ...]]:
        pairs = [tuple(layer.parameters()) for layer in self.layers]
        return pairs if which == EVERY else [(weight[which], bias[which]) for weight, bias in pairs]
