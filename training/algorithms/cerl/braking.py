"""How the brake policy learns, in imagination, to come to rest clear of hazards."""

import torch
from torch import Tensor, nn

from models_export.safety import frames
from training.algorithms.cerl.agent import Agent
from training.algorithms.cerl.imagination import dream
from training.nn.networks import Optimizer

_SATURATION_WEIGHT = 0.002


class Braking(nn.Module):
    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent, self.settings = agent, agent.settings.brake
        self.optimizer = Optimizer(agent.brake.net.parameters(), self.settings.lr)

    def update(self, starts: Tensor) -> Tensor:
        agent, index = self.agent, int(torch.randint(self.agent.settings.model.members, ()))
        one = slice(index, index + 1)
        states, means = dream(agent, agent.brake, starts, self.settings.horizon, one)
        later = states[:, :, 1:]
        return self.optimizer.minimize(
            frames.length(agent.model.velocity(later)).mean()
            + self.settings.cost_weight * agent.model.risk(later, one).mean()
            + _SATURATION_WEIGHT * means.square().mean()
        )
