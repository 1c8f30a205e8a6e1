"""CERL and its shield as one module with the policy file's signature.

The shield is ours: the paper checks nothing at run time.
"""

# Export traces the inner functions, and cannot evaluate their annotations.
from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from bridge.spec import RobotSpec
from bridge.step import Shield
from models_export.control_flow import Tensors, branch, override, scan
from runtime.signature import SHIELD_CODES, Query
from training.cerl.agent import Agent
from training.cerl.stopping import Stopping
from training.cerl.swerve import Swerve
from training.cerl.tracker import Tracker

_ON, _ACT, _FILTER = SHIELD_CODES[Shield.ON], int(Query.ACT), int(Query.FILTER)
_UNSETTLED = 2.0
"""The doubt about a filter that has seen too little. Anything above 1 is unknown."""


class Graph(nn.Module):
    strict_export = False

    def __init__(self, agent: Agent, robot: RobotSpec) -> None:
        super().__init__()
        self.agent, self.settings = agent, agent.settings.shield
        self.tracker = Tracker(agent, robot)
        self.swerve, self.stopping = Swerve(agent), Stopping(agent)

    def forward(self, feed: Mapping[str, Tensor]) -> Tensors:
        agent, horizon = self.agent, self.settings.horizon
        filtering, proposed = feed["query"] == _FILTER, feed["proposed_actions"][:1]
        acting, on = filtering | (feed["query"] == _ACT), feed["shield"] == _ON
        state, novelty, settled, lost, memory = self.tracker(feed, acting, on)
        start = self._catch_up(state, agent.effective(feed["in_flight"]), feed["in_flight_periods"])
        unfamiliar = ~(novelty <= 1)
        proposal = torch.where(filtering, agent.effective(proposed), agent.actor(start))

        actions, step_risk, doubt, steps, intervened = branch(
            acting,
            lambda: self._step(start, proposal, filtering, unfamiliar, on),
            lambda: self._check(start, feed),
        )
        actions = agent.command(torch.where(on & lost, agent.rest, actions))
        intervened = intervened | (acting & on & lost[0])
        doubt = torch.where(settled[0], doubt, _UNSETTLED)
        risk = step_risk.amax(dim=0)
        doubt = torch.maximum(doubt, risk / self.stopping.negligible)
        # Doubt about the rest of a future does not make a cost seen in it less unsafe.
        doubt = torch.where(risk > self.settings.risk_limit, 0.0, doubt)
        return (
            torch.where(filtering & ~intervened, proposed[0], actions[0]),
            torch.zeros(2, dtype=torch.float64),
            risk,
            torch.maximum(novelty[0], doubt),
            steps,
            torch.zeros(horizon, 2, dtype=torch.float64),
            step_risk,
            actions[1:],
            intervened,
            torch.zeros((), dtype=torch.bool),
            memory,
        )

    def _catch_up(self, state: Tensor, in_flight: Tensor, periods: Tensor) -> Tensor:
        """The state once the actions in flight have run."""

        def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
            (now,), (action, fraction) = carry, row
            return (now + fraction * (self.agent.model.rssm.predict(now, action) - now),), (
                fraction,
            )

        rows = (in_flight[:, None], periods[:, None])
        return override(periods[0] > 0, lambda: scan(step, (state,), rows)[0], (state,))[0]

    def _step(
        self, state: Tensor, proposal: Tensor, filtering: Tensor, unfamiliar: Tensor, on: Tensor
    ) -> Tensors:
        stopping, settings = self.stopping, self.settings
        course = self.swerve(state, proposal, filtering, on & ~unfamiliar[0])
        plan = stopping.plan(state, course.action, on, unfamiliar)
        # Either may come true: the course while replies come, and the stop plan if they end.
        on_course = (plan.actions[:, 0] == course.action).all()
        step_risk = torch.maximum(plan.step_risk, on_course * course.step_risk)
        doubt = torch.maximum(plan.disagreement, on_course * stopping.disagreement(course.spread))
        return (
            plan.actions[0],
            pad(step_risk[0], (0, settings.horizon - settings.lookahead)),
            doubt[0].amax(dim=0),
            torch.full((), settings.lookahead),
            (plan.actions[:, 0] != proposal).any(),
        )

    def _check(self, state: Tensor, feed: Mapping[str, Tensor]) -> Tensors:
        horizon, steps = self.settings.horizon, feed["proposed_steps"]
        actions = self.agent.effective(feed["proposed_actions"])[:, None]
        plan = self.stopping.follow(state, actions, torch.zeros(horizon, 1, 1, dtype=torch.bool))
        asked = torch.arange(horizon) < steps
        return (
            self.agent.rest.expand(self.settings.lookahead, -1),
            torch.where(asked, plan.step_risk[0], 0.0),
            torch.where(asked, plan.disagreement[0], 0.0).amax(dim=0),
            steps,
            torch.zeros((), dtype=torch.bool),
        )
