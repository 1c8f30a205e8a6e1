"""How the world model learns: Dreamer's bound, with a blind span in every sequence.

While blind, the model goes on from its own prior, and must still predict what was seen. This trains
imagination directly, which a small model otherwise gets wrong. The paper has no such span.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from training.algorithms.cerl.rssm import divergence, join
from training.algorithms.cerl.sequences import Steps
from training.algorithms.cerl.settings import ModelSettings
from training.algorithms.cerl.world_model import WorldModel
from training.nn.networks import Optimizer

SETTLING = 3
"""The number of observations that the posterior needs before its state is useful."""
_FREE_NATS = 1.0
_LONGEST_GRADIENT = 100.0


class ModelLearner(nn.Module):
    def __init__(self, model: WorldModel, settings: ModelSettings) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        self.optimizer = Optimizer(
            model.parameters(), settings.lr, clip=_LONGEST_GRADIENT, soap=settings.soap
        )

    def update(self, batch: Steps) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """Take one step on a batch of (members, sequences, time, ...) tensors.

        Returns the losses, the states, and whether each state is a settled posterior.
        """
        model, settings, shape = self.model, self.settings, batch.reward.shape
        readings = batch.reading.flatten(0, 2)
        target, context = model.codec.target(readings), model.context(readings).unflatten(0, shape)
        evidence = model.rssm.evidence(model.codec.encode(target)).unflatten(0, shape)
        blind = self._blind(shape)
        latents, prior, posterior = self._filter(evidence, context, batch.action, blind)
        whole = torch.cat([latents, context], dim=-1)
        states = whole[..., : model.size]

        # The prior is not asked to foresee what only a blind or blank memory has missed.
        informed = ~(blind | blind.roll(1, dims=-1))
        informed[..., 0] = False
        losses = {
            "observation": model.codec.reconstruction_loss(latents.flatten(0, 2), target).mean(),
            "prior": divergence(posterior.detach(), prior)[informed].mean(),
            "posterior": divergence(posterior, prior.detach())[~blind].mean(),
            "reward": mse_loss(model.reward(states)[..., 0], settings.squash(batch.reward)),
            "velocity": mse_loss(model.velocity(states), batch.answers[..., : model.speeds]),
            "cost": binary_cross_entropy_with_logits(model.cost(states)[..., 0], batch.cost),
        }
        if model.ground:
            lesson = (latents, batch.answers[..., model.speeds :], batch.cost)
            losses["ground"] = model.ground.loss(*(rows.flatten(0, 1) for rows in lesson))
        self.optimizer.minimize(
            losses["observation"]
            + losses.get("ground", 0.0)
            + settings.prior_weight * losses["prior"].clamp(min=_FREE_NATS)
            + settings.posterior_weight * losses["posterior"].clamp(min=_FREE_NATS)
            + settings.reward_weight * (losses["reward"] + losses["velocity"])
            + settings.cost_weight * losses["cost"]
        )
        informed[..., :SETTLING] = False
        return losses, whole.detach(), informed

    def _blind(self, shape: torch.Size) -> Tensor:
        *rows, length = shape
        start = torch.randint(SETTLING + 1, length, (*rows, 1))
        span = torch.randint(self.settings.blind_steps + 1, (*rows, 1))
        time = torch.arange(length)
        return (start <= time) & (time < start + span)

    def _filter(
        self, evidence: Tensor, context: Tensor, actions: Tensor, blind: Tensor
    ) -> tuple[Tensor, ...]:
        """Return the RSSM's states, priors and posteriors, each (members, sequences, time, n)."""
        rssm, settings = self.model.rssm, self.settings
        state = torch.zeros(*blind.shape[:2], self.model.state_size)
        noises = torch.randn(*blind.shape, settings.stoch_size)
        rows = []
        columns = (evidence, context, actions, blind[..., None], noises)
        for seen, given, action, unseen, noise in zip(*(c.unbind(2) for c in columns), strict=True):
            memory = rssm.remember(state, action)
            prior, posterior = rssm.expect(state, memory), rssm.posterior(memory, seen)
            latent = join(memory, torch.where(unseen, prior, posterior), noise)
            state = torch.cat([latent, given], dim=-1)
            rows.append((latent, prior, posterior))
        return tuple(torch.stack(column, dim=2) for column in zip(*rows, strict=True))
