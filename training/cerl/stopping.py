"""Stop plans, which hold an action and then brake."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from training import frames
from training.cerl.agent import Agent
from training.cerl.imagination import foresee, spread

_AT_ONCE = 2
"""The row of the plan that holds nothing."""
_NEGLIGIBLE = 0.06
"""The share of the risk limit up to which a future is safe. Between the two it is unknown."""


class Plan(NamedTuple):
    """Each tensor has a row for each plan, and time along it."""

    actions: Tensor
    """The next action, then the stop plan."""
    step_risk: Tensor
    disagreement: Tensor


class Stopping(nn.Module):
    holds: Tensor
    spread_limit: Tensor

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent, self.settings = agent, agent.settings.shield
        self.negligible = _NEGLIGIBLE * self.settings.risk_limit
        self.register_buffer("holds", torch.tensor([1, self.settings.swerve, 0]))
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

    def plan(self, state: Tensor, action: Tensor, shielded: Tensor, unfamiliar: Tensor) -> Plan:
        """The safer of braking after the action, and first holding it a little.

        If neither can be trusted, the shield drops the action and brakes at once.
        """
        steps, holds = self.settings.lookahead, self.holds
        braking = torch.arange(steps)[:, None, None] >= holds[:, None]
        plans = self.follow(state, action.expand(steps, len(holds), -1), braking)
        agreed = plans.disagreement.amax(dim=1) <= 1
        passes = agreed & (plans.step_risk.amax(dim=1) <= self.settings.risk_limit)
        # Where both are as safe the quicker stop wins, by more than rounding can undo.
        excess = (plans.step_risk - self.negligible).relu().mean(dim=1) + 1e-5 * holds
        best = torch.where(passes, excess, 1 + excess)[:_AT_ONCE].argmin(dim=0, keepdim=True)
        halt = shielded & (unfamiliar | ~agreed[:_AT_ONCE].any())
        return Plan(*(rows.index_select(0, torch.where(halt, _AT_ONCE, best)) for rows in plans))

    def _brake(self, state: Tensor) -> Tensor:
        resting = frames.length(self.agent.model.velocity(state)) < self.settings.rest_speed
        return torch.where(resting, self.agent.rest, self.agent.brake(state))
