"""Building blocks for small networks."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from training.nn.soap import Soap, is_matrix

_RELU = partial(nn.ReLU, inplace=True)  # It keeps a batch's activations in the cache.


class EnsembleLinear(nn.Module):
    """Independent linear layers in one product: (members, batch, in) to (members, batch, out)."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5  # As nn.Linear.
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        if self.weight.shape[-1] == 1:  # As a critic's. BLAS takes over twice as long for these.
            return (x * self.weight.mT).sum(dim=-1, keepdim=True) + self.bias
        return torch.baddbmm(self.bias, x, self.weight)


def mlp(
    sizes: Sequence[int],
    activation: Callable[[], nn.Module] = _RELU,
    members: int | None = None,
) -> nn.Sequential:
    """Build an MLP with these layer widths, or an ensemble of `members` of them."""
    linear = nn.Linear if members is None else partial(EnsembleLinear, members)
    layers = [layer for pair in pairwise(sizes) for layer in (linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


@torch.no_grad()
def soft_update(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Move a target network this share of the way to the one that learns."""
    for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
        slow.lerp_(fast, rate)


class Standardizer(nn.Module):
    """Shifts and scales features to zero mean and unit variance."""

    mean: Tensor
    std: Tensor
    gain: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("std", torch.ones(size))
        self.register_buffer("gain", torch.ones(size))

    def fit(self, data: Tensor) -> None:
        self.mean.copy_(data.mean(dim=0))
        self.std.copy_(data.std(dim=0, correction=0))
        # A feature that never varied is ignored: a real sensor's noise there would be magnified.
        self.gain.copy_(torch.where(self.std > 1e-6, 1 / self.std, 0.0))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) * self.gain

    def restore(self, x: Tensor) -> Tensor:
        return x * self.std + self.mean


class Optimizer(nn.Module):
    """Adam or SOAP on some parameters, with its moments saved in the owner's `state_dict`."""

    def __init__(
        self,
        weights: Iterable[Tensor],
        lr: float,
        weight_decay: float = 0.0,
        clip: float | None = None,
        soap: bool = False,
    ) -> None:
        """`clip` limits the gradient's norm. With `soap`, matrices use SOAP in place of Adam."""
        super().__init__()
        self.weights, self._lr, self._clip = list(weights), lr, clip
        plain = [weight for weight in self.weights if not (soap and is_matrix(weight))]
        adam = torch.optim.Adam(plain, lr, weight_decay=weight_decay, fused=True)
        self._optimisers = [adam, Soap(filter(is_matrix, self.weights), lr)] if soap else [adam]

    def minimize(self, loss: Tensor) -> Tensor:
        """Take one step. Other networks that the loss passed through are left untouched."""
        self.step(self.gradients(loss))
        return loss.detach()

    def gradients(self, value: Tensor, *, again: bool = False) -> Sequence[Tensor]:
        """Return the gradient of `value` for each weight. `again` keeps the graph for reuse."""
        return torch.autograd.grad(value, self.weights, retain_graph=again, materialize_grads=True)

    def step(self, gradients: Iterable[Tensor]) -> None:
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = gradient.contiguous()  # The fused step takes no notice of strides.
        if self._clip:
            nn.utils.clip_grad_norm_(self.weights, self._clip, foreach=True)
        for optimiser in self._optimisers:
            optimiser.step()

    def scale_lr(self, factor: float) -> None:
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = factor * self._lr

    def get_extra_state(self) -> list[dict]:
        return [optimiser.state_dict() for optimiser in self._optimisers]

    def set_extra_state(self, states: list[dict]) -> None:
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(state)
