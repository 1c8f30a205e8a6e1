"""The shield: imagine the course, and if it is risky swerve, and then let the actor take over.

Braking in front of a hazard would leave the robot at its edge, where a model cannot tell inside
from outside. A camera does not even see that ground.
"""

# Export traces the inner functions, and cannot evaluate their annotations.
from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from models_export.control_flow import Tensors, override
from training import frames
from training.actuators import extremes
from training.cerl.agent import Agent
from training.cerl.imagination import foresee, spread

_DIRECTIONS = 8
_DETOUR_WEIGHT = 0.1
"""The costly periods that a unit of detour is worth. Without it, retreat would always win."""
_MARGIN = 0.2
"""The costly periods that a swerve must save, or it would dither among equally bad courses."""


class Course(NamedTuple):
    """Each tensor has a row for each course. All but the first have time along it."""

    action: Tensor
    step_risk: Tensor
    spread: Tensor
    reward: Tensor


class Swerve(nn.Module):
    efforts: Tensor

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent, self.settings = agent, agent.settings.shield
        self.register_buffer("efforts", extremes(len(agent.rest), _DIRECTIONS))

    def forward(self, state: Tensor, proposal: Tensor, foreign: Tensor, allowed: Tensor) -> Course:
        """A `foreign` controller may insist. So its action is held, which leaves room to turn."""
        own = self._courses(state, proposal, torch.where(foreign, self.settings.swerve, 1))
        risky = allowed & (own.step_risk.amax(dim=1)[0] > self.settings.risk_limit)
        return Course(*override(risky, lambda: self._best(state, own, foreign), own))

    def _best(self, state: Tensor, own: Course, foreign: Tensor) -> Tensors:
        swerves = self._courses(state, self.efforts, self.settings.swerve)
        detour = torch.where(
            foreign,
            frames.length(swerves.action - own.action)[:, 0],
            (own.reward - swerves.reward).sum(dim=1).relu(),
        )
        prices = swerves.step_risk.sum(dim=1) + _DETOUR_WEIGHT * detour + _MARGIN
        best = torch.cat([own.step_risk.sum(dim=1), prices]).argmin(dim=0, keepdim=True)
        columns = zip(own, swerves, strict=True)
        return tuple(torch.cat(column).index_select(0, best) for column in columns)

    def _courses(self, state: Tensor, actions: Tensor, hold: Tensor | int) -> Course:
        agent, steps = self.agent, self.settings.lookahead
        released = torch.arange(steps)[:, None, None] >= hold
        _, states = foresee(agent, state, actions.expand(steps, -1, -1), released, agent.actor)
        return Course(
            action=actions,
            step_risk=agent.model.risk(states).amax(dim=0),
            spread=spread(states),
            reward=agent.model.reward(states.mean(dim=0))[..., 0],
        )
