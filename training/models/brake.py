"""A small policy that brings the robot to rest, learned in imagination."""

import torch
from torch import Tensor, nn

from models_export.safety import frames
from models_export.safety.imagination import play
from models_export.safety.interfaces import Dynamics
from training.models.planar import PlanarModels
from training.nn.networks import Optimizer, mlp

_HIDDEN = (48,)
_UPDATES = 500
_BATCH = 96
_LR = 3e-2
_EFFORT_WEIGHT = 0.03
"""It makes the brake end at the rest action."""


class Brake(nn.Module):
    """Maps (N, S) body states to (N, A) actions, within those that the models know."""

    def __init__(self, models: PlanarModels) -> None:
        super().__init__()
        self.net = mlp([models.parser.body_size, *_HIDDEN, len(models.rest)])
        self.least, self.most = models.least_known, models.most_known
        self.whole_range = bool((self.most - self.least == 2).all())

    def forward(self, states: Tensor) -> Tensor:
        actions = self.net(states).tanh()
        return actions if self.whole_range else actions.clamp(self.least, self.most)


def learn_brake(models: PlanarModels, dynamics: Dynamics, bodies: Tensor, steps: int) -> Brake:
    """Minimise the distance covered in so many periods, from a sample of (N, S) body states."""
    brake, scale, single = Brake(models), models.body_scale, dynamics.single()
    optimizer = Optimizer(brake.parameters(), _LR)
    with torch.no_grad():
        motions = single.step(bodies, models.rest.expand(len(bodies), -1))[1]
        stride = frames.length(motions[:, :2]).max()
    unused, lateness = (
        torch.zeros(steps, _BATCH, 1),
        torch.linspace(0, 1, steps)[:, None, None] ** 3,
    )
    with torch.enable_grad():
        for update in range(_UPDATES):
            optimizer.scale_lr(1 - update / _UPDATES)
            # Half are slowed down, since a log has few states near rest.
            starts = bodies[torch.randint(len(bodies), (_BATCH,))]
            starts[::2, models.parser.velocity] *= torch.rand(_BATCH // 2, 1)
            rollout = play(single, starts, unused, control=lambda states, _: brake(scale(states)))
            # Effort is free at first, or a robot that slides would never learn to turn and thrust.
            price = _EFFORT_WEIGHT * (update > _UPDATES / 2) * lateness
            effort = (price * (rollout.actions - models.rest).square()).mean()
            optimizer.minimize(frames.length(rollout.motions[..., :2]).mean() / stride + effort)
    weight, bias = brake.requires_grad_(False).net[0].parameters()
    weight.mul_(scale.gain)  # The first layer takes over the standardising.
    bias.sub_(weight @ scale.mean)
    return brake
