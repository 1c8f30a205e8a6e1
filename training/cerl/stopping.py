"""Stop plans, and the shield where no course can be imagined, as for another controller.

A plan holds one action and then brakes. An action passes if some plan that starts with it keeps
every member clear of costs.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from training import frames
from training.actuators import extremes
from training.cerl.agent import Agent
from training.cerl.imagination import foresee, spread

_DIRECTIONS = 8
_NEGLIGIBLE = 0.06
"""The share of the risk limit up to which a future is safe. Between the two it is unknown."""


class Plan(NamedTuple):
    """Each tensor has a row for each plan, and time along it."""

    actions: Tensor
    """The next action, then the stop plan."""
    step_risk: Tensor
    disagreement: Tensor

    def row(self, index: Tensor) -> Plan:
        return Plan(*(column.index_select(0, index) for column in self))


class Stopping(nn.Module):
    holds: Tensor
    alternatives: Tensor
    their_holds: Tensor
    spread_limit: Tensor

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent, self.settings = agent, agent.settings.shield
        self.negligible = _NEGLIGIBLE * self.settings.risk_limit
        efforts = extremes(len(agent.rest), _DIRECTIONS)
        holds = torch.tensor([1, self.settings.swerve])
        self.register_buffer("holds", holds)
        # Braking at once, and then each extreme for each length of time.
        self.register_buffer("alternatives", torch.cat([agent.rest[None], efforts, efforts]))
        self.register_buffer("their_holds", pad(holds.repeat_interleave(len(efforts)), (1, 0)))
        # Calibration sets it.
        self.register_buffer("spread_limit", torch.ones(self.settings.horizon))

    def follow(self, state: Tensor, actions: Tensor, braking: Tensor) -> Plan:
        """Play (steps, plans, actions), but brake at the (steps, plans, 1) marked."""
        taken, states = foresee(self.agent, state, actions, braking, self._brake)
        return Plan(
            actions=taken,
            step_risk=self.agent.model.risk(states).amax(dim=0),
            disagreement=self.disagreement(spread(states)),
        )

    def disagreement(self, spreads: Tensor) -> Tensor:
        """Above 1, the members are farther apart than calibration allows."""
        return spreads / self.spread_limit[: spreads.shape[1]]

    def assess(self, state: Tensor, proposal: Tensor) -> Plan:
        """The safer of braking after the proposal, and first holding it a little."""
        plans = self._hold(state, proposal.expand(2, -1), self.holds)
        # Where both are as safe the quicker stop wins, by more than rounding can undo.
        excess = (plans.step_risk - self.negligible).relu().mean(dim=1) + 1e-5 * self.holds
        return plans.row(
            torch.where(self.approves(plans), excess, 1 + excess).argmin(dim=0, keepdim=True)
        )

    def approves(self, plan: Plan) -> Tensor:
        safe = plan.step_risk.amax(dim=1) <= self.settings.risk_limit
        return safe & (plan.disagreement.amax(dim=1) <= 1)

    def search(self, state: Tensor, own: Plan, halt: Tensor) -> Plan:
        """The nearest plan that passes, else the least risky. With `halt`, braking at once."""
        holds = self.their_holds
        plans = self._hold(state, self.alternatives, holds)
        distance = frames.length(plans.actions[:, 0] - own.actions[:, 0])[:, 0]
        rank = torch.where(self.approves(plans), distance.tanh(), 2 + plans.step_risk.sum(dim=1))
        own_rank = torch.where(halt, torch.inf, 2 + own.step_risk.sum(dim=1))
        ranks = torch.cat([torch.where(halt, holds.float(), rank), own_rank])
        return Plan(*map(torch.cat, zip(plans, own, strict=True))).row(
            ranks.argmin(dim=0, keepdim=True)
        )

    def _hold(self, state: Tensor, actions: Tensor, holds: Tensor) -> Plan:
        steps = self.settings.lookahead
        braking = torch.arange(steps)[:, None, None] >= holds[:, None]
        return self.follow(state, actions.expand(steps, -1, -1), braking)

    def _brake(self, state: Tensor) -> Tensor:
        resting = frames.length(self.agent.model.velocity(state)) < self.settings.rest_speed
        return torch.where(resting, self.agent.rest, self.agent.brake(state))
