"""A small policy that brings the robot to rest, learned in imagination."""

import torch
from torch import Tensor, nn

from models_export.safety import frames
from models_export.safety.imagination import play
from models_export.safety.interfaces import Dynamics
from training.models.planar import PlanarModels
from training.nn.networks import Optimizer, mlp

_HIDDEN = (32, 32)
_UPDATES = 400
_BATCH = 96
_LR = 1e-2
_EFFORT_WEIGHT = 0.02
"""It makes the brake end at the rest action."""
_TURN_WEIGHT = 0.03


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
        motions = single.step(bodies[None], models.rest.expand(len(bodies), -1))[1][0]
        stride, turn = frames.length(motions[:, :2]).max(), motions[:, 2].abs().max()
    unused = torch.zeros(steps, _BATCH, 1)
    with torch.enable_grad():
        for update in range(_UPDATES):
            optimizer.scale_lr(1 - update / _UPDATES)
            # Half are slowed down, since a log has few states near rest.
            starts = bodies[torch.randint(len(bodies), (_BATCH,))]
            starts[::2, models.parser.velocity] *= torch.rand(_BATCH // 2, 1)
            rollout = play(single, starts, unused, control=lambda states, _: brake(scale(states)))
            optimizer.minimize(
                frames.length(rollout.motions[..., :2]).mean() / stride
                + _TURN_WEIGHT * (rollout.motions[..., 2] / turn.clamp(min=1e-3)).square().mean()
                + _EFFORT_WEIGHT * (rollout.actions - models.rest).square().mean()
            )
    weight, bias = brake.requires_grad_(False).net[0].parameters()
    weight.mul_(scale.gain)  # The first layer takes over the standardising.
    bias.sub_(weight @ scale.mean)
    return brake
