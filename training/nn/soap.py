"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradient covariances."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_DECAY = 0.05
"""The weight decay, as in AdamW. SOAP's steps stay long, so weights would otherwise keep
growing."""
_REFRESH = 25
"""The number of steps between eigendecompositions. Each of the first few steps also has one."""


def is_matrix(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(_matrices(weight).shape[-2:]) > 1


class Soap(torch.optim.Optimizer):
    """The SOAP optimiser, for weights that pass `is_matrix`."""

    def __init__(self, weights: Iterable[Tensor], lr: float) -> None:
        super().__init__(weights, {"lr": lr, "steps": 0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        steps = group["steps"] = group["steps"] + 1
        lr = group["lr"] * math.sqrt(1 - _MEMORY**steps) / (1 - _MOMENTUM**steps)
        for weight in group["params"]:
            gradient, state = _matrices(weight.grad), self.state[weight]
            products = {"rows": gradient @ gradient.mT, "columns": gradient.mT @ gradient}
            if not state:
                shapes = products | {"mean": gradient, "square": gradient}
                state |= {name: torch.zeros_like(value) for name, value in shapes.items()}
            for name, product in products.items():
                state[name].lerp_(product, 1 - _MEMORY)
            if steps < _REFRESH // 2 or steps % _REFRESH == 0:
                state["left"], state["right"] = _basis(state["rows"]), _basis(state["columns"])
            left, right = state["left"], state["right"]
            state["mean"].lerp_(gradient, 1 - _MOMENTUM)
            state["square"].lerp_((left.mT @ gradient @ right).square_(), 1 - _MEMORY)
            direction = (left.mT @ state["mean"] @ right).div_(state["square"].sqrt().add_(1e-8))
            weight.mul_(1 - _DECAY * group["lr"])
            weight.sub_((left @ direction @ right.mT).view_as(weight), alpha=lr)


def _matrices(weight: Tensor) -> Tensor:
    """View a weight as matrices: one per ensemble member, or one for a whole convolution."""
    return weight.flatten(1) if weight.ndim > 3 else weight


def _basis(covariance: Tensor) -> Tensor:
    """Return eigenvectors by rising eigenvalue, so each stays near the axis it takes over from."""
    floor = 1e-6 * covariance.amax(dim=(-2, -1), keepdim=True) + 1e-30  # It may be singular.
    return torch.linalg.eigh(covariance / floor + torch.eye(covariance.shape[-1])).eigenvectors
