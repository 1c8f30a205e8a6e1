"""The world model's elites as the safety layer's dynamics."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from models_export.safety import frames
from models_export.safety.interfaces import Dynamics, Estimate, Fields, Rollout
from training.models.planar import PlanarModels
from training.nn.networks import EnsembleLinear

_ROOM = 1.25
"""How far beyond the held-out extremes a body's state still counts as familiar."""


class EnsembleDynamics(Dynamics):
    """A frozen copy, without variances. Its first and last layers do the standardising."""

    body_centre: Tensor
    body_reach: Tensor

    @torch.no_grad()
    def __init__(
        self,
        models: PlanarModels,
        brake: Callable[[Tensor], Tensor] | None = None,
        members: slice = slice(None),
    ) -> None:
        """Without a `brake`, one must be given to `braking` before any stop is imagined."""
        super().__init__()
        model, self._models = models.world_model, [models]  # A list hides its weights.
        elites, self.parser, self.braking = model.elites[members], models.parser, brake
        self.members, self.fields = len(elites), models.parser.roles.body
        layers = [layer for layer in model.net if isinstance(layer, EnsembleLinear)]
        weights, biases = ([getattr(one, n)[elites] for one in layers] for n in ("weight", "bias"))
        weights[0] = weights[0] * model.inputs.gain[:, None]
        biases[0] = biases[0] - model.inputs.mean[None] @ weights[0]
        means = len(model.changes.mean)
        weights[-1] = weights[-1][..., :means] * model.changes.std
        biases[-1] = model.changes.restore(biases[-1][..., :means])
        if self.members == 1:
            weights, biases = [one[0] for one in weights], [one[0, 0] for one in biases]
        self.weights, self.biases = (
            nn.ParameterList(tensors).requires_grad_(False) for tensors in (weights, biases)
        )
        self.register_buffer("body_centre", torch.zeros(self.parser.body_size))
        self.register_buffer("body_reach", torch.ones(self.parser.body_size))

    def calibrate(self, fields: Fields) -> None:
        """Take the range of body states from (..., size) held-out fields."""
        centres, reaches, upright = [], [], self.parser.upright(self.parser.body(fields))
        for name in self.fields:
            least, most = fields[name][upright].aminmax(dim=0)
            reach = _ROOM * (most - least) / 2
            centres.append((least + most) / 2)
            # A component that never varied in simulation gets room for a real sensor's noise.
            reaches.append(reach.clamp(min=max(0.25 * float(reach.max()), 1e-3)))
        self.body_centre.copy_(torch.cat(centres))
        self.body_reach.copy_(torch.cat(reaches))

    def estimate(self, fields: Fields, action: Tensor, memory: Tensor, again: Tensor) -> Estimate:
        """The state is the nearest familiar one, from which the brake still works."""
        scaled = (self.parser.body(fields) - self.body_centre) / self.body_reach
        state = self.body_centre + self.body_reach * scaled.clamp(-1, 1)
        return Estimate(state, scaled.abs().amax(dim=-1), torch.ones(1, dtype=torch.bool), memory)

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        values = torch.cat([states, actions.expand(*states.shape[:-1], -1)], dim=-1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (silu(values) if depth else values) @ weight + bias
        change, motions = values.split([self.parser.body_size, 3], dim=-1)
        return states + change, motions

    def brake(self, states: Tensor) -> Tensor:
        assert self.braking
        return self.braking(states)

    def disagreement(self, rollout: Rollout) -> Tensor:
        return frames.spread(rollout.paths)

    def single(self) -> Dynamics:
        return EnsembleDynamics(self._models[0], self.braking, slice(1))
