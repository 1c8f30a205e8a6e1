"""The recurrent state-space model (Hafner et al., 2019), with an ensemble of priors.

A state is the deterministic memory followed by the stochastic latent. A belief is the latent's
mean followed by its raw spread.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad, silu, softplus

from training.algorithms.cerl.ensemble import EVERY, Ensemble
from training.algorithms.cerl.settings import ModelSettings
from training.nn.networks import mlp

_LEAST_STD = 0.02


class RSSM(nn.Module):
    def __init__(self, embedding: int, actions: int, settings: ModelSettings, size: int) -> None:
        """The cell reads the first `size` numbers of a state, which may go on with a context."""
        super().__init__()
        self.deter_size, latent, width = settings.deter_size, settings.stoch_size, settings.width
        self.members, self._own, self._size = settings.members, settings.state, size
        self.cell = mlp([size + actions, width, 2 * self.deter_size], nn.SiLU)
        # Without it the memory saturates, and holds little more than one bit in each unit.
        self.cell.append(nn.LayerNorm(2 * self.deter_size, elementwise_affine=False))
        self.prior = Ensemble(settings.members, [self.deter_size, settings.head_width, 2 * latent])
        self.evidence = nn.Linear(embedding, self.deter_size)
        self.expectation = nn.Linear(self.deter_size, self.deter_size, bias=False)
        self.posterior_head = nn.Linear(self.deter_size, 2 * latent)

    def remember(self, state: Tensor, action: Tensor) -> Tensor:
        """Return the next deterministic state, by a GRU-like gated update from a hidden layer."""
        news, gate = self.cell(torch.cat([state[..., : self._size], action], dim=-1)).chunk(
            2, dim=-1
        )
        memory = state[..., : self.deter_size]
        return memory + gate.sigmoid() * (news.tanh() - memory)

    def expect(self, state: Tensor, memory: Tensor, which: slice = EVERY) -> Tensor:
        """Return each member's prior, predicted as a change since most of a latent persists."""
        latent = state[..., self.deter_size : self._own]
        return self.prior(memory, which) + pad(latent, (0, latent.shape[-1]))

    def posterior(self, memory: Tensor, evidence: Tensor) -> Tensor:
        belief = self.posterior_head(silu(self.expectation(memory) + evidence))
        mean, spread = belief.chunk(2, dim=-1)
        # No loss fixes the latent's scale. Left free it grows, until the actor diverges.
        return torch.cat([layer_norm(mean, mean.shape[-1:]), spread], dim=-1)

    def observe(self, state: Tensor, action: Tensor, embedding: Tensor) -> Tensor:
        """Return the most likely state after an action and the observation that followed it."""
        memory = self.remember(state, action)
        return join(memory, self.posterior(memory, self.evidence(embedding)))

    def imagine(
        self, state: Tensor, action: Tensor, which: slice = EVERY, noise: Tensor | None = None
    ) -> Tensor:
        """Return each member's next state. States and actions are (members, batch, size)."""
        memory = self.remember(state, action)
        return join(memory, self.expect(state, memory, which), noise)


def join(memory: Tensor, belief: Tensor, noise: Tensor | None = None) -> Tensor:
    """Build a state from the memory and a sample of the belief or, without noise, its mean."""
    mean, spread = belief.chunk(2, dim=-1)
    latent = mean if noise is None else torch.addcmul(mean, _std(spread), noise)
    return torch.cat([memory, latent], dim=-1)


def divergence(belief: Tensor, other: Tensor) -> Tensor:
    """KL(belief || other), in nats."""
    (mean, spread), (other_mean, other_spread) = belief.chunk(2, -1), other.chunk(2, -1)
    ratio, gap = _std(spread) / _std(other_spread), (mean - other_mean) / _std(other_spread)
    return (0.5 * (ratio.square() + gap.square() - 1) - ratio.log()).sum(dim=-1)


def _std(spread: Tensor) -> Tensor:
    return softplus(spread) + _LEAST_STD
