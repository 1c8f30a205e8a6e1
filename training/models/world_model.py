"""The world model: an ensemble of Gaussian networks for how the body moves."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from bridge.errors import ForestallError
from models_export.safety import frames
from training.nn.networks import Optimizer, Standardizer, mlp
from training.rl.replay import Batch

_POSE = 3
_LOG_VARIANCE = (-10.0, 0.5)


@dataclass(frozen=True)
class WorldModelSettings:
    members: int = 5
    """The number of networks in the ensemble."""
    elites: int = 4
    """The number of members, those with the lowest held-out error, that make predictions."""
    hidden: tuple[int, ...] = (48, 48)
    """The widths of each member's hidden layers."""
    lr: float = 2e-3
    """The world model's learning rate."""
    batch_size: int = 256
    """The number of steps per member in each update."""
    pretrain_epochs: float = 30.0
    """The number of passes over the replay at the end of the warm start."""
    epochs: float = 0.5
    """The number of passes over the replay after each round."""
    holdout: float = 0.2
    """The share of the replay that is held out to choose the elites and measure their error."""

    def __post_init__(self) -> None:
        if not 2 <= self.elites <= self.members or self.holdout > 0.5:
            raise ForestallError("the world model needs 2 <= elites <= members, and holdout <= 0.5")


class WorldModel(nn.Module):
    """Predicts the change in body state, and the body-frame motion, from a state and action.

    It does not predict the scan: imagined positions are scored against the last real one.
    """

    elites: Tensor

    def __init__(self, body: int, actions: int, settings: WorldModelSettings) -> None:
        super().__init__()
        self.members = settings.members
        self.inputs = Standardizer(body + actions)
        self.changes = Standardizer(body + _POSE)
        sizes = [body + actions, *settings.hidden, 2 * (body + _POSE)]
        self.net = mlp(sizes, nn.SiLU, settings.members)
        self.register_buffer("elites", torch.arange(settings.elites))

    def forward(self, body: Tensor, pose: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next body state (N, B) and pose (N, 3), averaged over the elites (Eq. 4)."""
        inputs = self.inputs(torch.cat([body, action], dim=-1))
        outputs = self.net(inputs.expand(self.members, -1, -1)).index_select(0, self.elites)
        mean, _ = outputs.mean(dim=0).chunk(2, dim=-1)
        change = self.changes.restore(mean)
        return body + change[..., :-_POSE], frames.advance(pose, change[..., -_POSE:])

    def gaussian(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return every member's mean and log-variance of the standardised change."""
        mean, log_variance = self.net(self.inputs(inputs)).chunk(2, dim=-1)
        low, high = _LOG_VARIANCE
        return mean, low + softplus(high - softplus(high - log_variance) - low)


class Fit(NamedTuple):
    """The elites' held-out squared errors, as shares of the variance."""

    error: Tensor
    motion_error: Tensor
    """The same error for the change in position alone."""


class WorldModelLearner(nn.Module):
    def __init__(self, model: WorldModel, settings: WorldModelSettings) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        self.optimizer = Optimizer(model.parameters(), settings.lr)

    def fit(self, steps: Batch, *, pretrain: bool, skip: Tensor | None = None) -> Fit:
        """Train by likelihood, and choose the elites. `skip` flags steps with a contact."""
        model, settings = self.model, self.settings
        inputs = torch.cat([steps["body"], steps["action"]], dim=-1)
        changes = torch.cat([steps["next_body"] - steps["body"], steps["motion"]], dim=-1)
        if pretrain:
            model.inputs.fit(inputs)
            model.changes.fit(changes)
        changes = model.changes(changes)

        # By position in the replay, so that no later fit trains on a held-out row.
        held_out = torch.arange(len(inputs)) % round(1 / settings.holdout) == 1
        usable = torch.ones_like(held_out) if skip is None else ~skip
        rows, held_out = (usable & ~held_out).nonzero().flatten(), usable & held_out
        epochs = settings.pretrain_epochs if pretrain else settings.epochs
        for _ in range(1 + int(epochs * len(rows) / settings.batch_size)):
            batch = rows[torch.randint(len(rows), (model.members, settings.batch_size))]
            mean, log_variance = model.gaussian(inputs[batch])
            loss = (mean - changes[batch]).square() * (-log_variance).exp()
            self.optimizer.minimize((loss + log_variance).mean())

        with torch.no_grad():
            mean, _ = model.gaussian(inputs[held_out].expand(model.members, -1, -1))
            errors = (mean - changes[held_out]).square().mean(dim=1)
        model.elites.copy_(errors.mean(dim=1).topk(settings.elites, largest=False).indices)
        errors, variances = errors[model.elites].mean(dim=0), changes[held_out].var(dim=0)
        place = slice(-_POSE, -1)
        return Fit(errors.sum() / variances.sum(), errors[place].sum() / variances[place].sum())
