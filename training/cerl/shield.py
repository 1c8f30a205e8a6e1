"""The shield: imagine what the actor proposes in the latent space, and change it if too risky.

It is ours: the paper checks nothing at run time. A plan holds one action and then brakes. An
action is safe if some plan that starts with it keeps every member clear of costs.
"""

# Export traces the inner functions, and cannot evaluate their annotations.
from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from models_export.control_flow import Tensors, scan
from training import frames
from training.actuators import extremes
from training.cerl.agent import Agent

_DIRECTIONS = 8
_NEGLIGIBLE = 0.06
"""The share of the risk limit up to which a future is safe. Between the two it is unknown."""
_CLEARLY_LESS = 0.6
"""The share of the proposal's danger below which an alternative that is also unsafe wins."""


class Plan(NamedTuple):
    """Each tensor has a row for each plan, and time along it."""

    actions: Tensor
    """The next action, then the stop plan."""
    step_risk: Tensor
    disagreement: Tensor
    reward: Tensor

    def row(self, index: Tensor) -> Plan:
        return Plan(*(column.index_select(0, index) for column in self))


class Shield(nn.Module):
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
        """Play (steps, plans, actions), but brake at the (steps, plans, 1) marked.

        All members get the same actions, as a robot would that plays its stop plan blind.
        """
        agent, model = self.agent, self.agent.model
        members, rest_speed = agent.settings.model.members, self.settings.rest_speed

        def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
            (states,), (planned, brakes) = carry, row
            mean = states.mean(dim=0)
            resting = frames.length(model.velocity(mean)) < rest_speed
            action = torch.where(
                brakes, torch.where(resting, agent.rest, agent.brake(mean)), planned
            )
            states = model.rssm.imagine(states, action.expand(members, -1, -1))
            return (states,), (action, states)

        start = state.expand(members, actions.shape[1], -1)
        _, (taken, states) = scan(step, (start,), (actions, braking))
        states = states.permute(1, 2, 0, 3)
        mean = states.mean(dim=0)
        spread = frames.length(states - mean)[..., 0].amax(dim=0)
        return Plan(
            actions=taken.transpose(0, 1),
            step_risk=model.risk(states).amax(dim=0),
            disagreement=spread / self.spread_limit[: len(actions)],
            reward=model.reward(mean)[..., 0],
        )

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

    def search(self, state: Tensor, own: Plan, nearest: Tensor, halt: Tensor) -> Plan:
        """The most rewarding safe plan, else the least risky. With `halt` it is to brake at once.

        The `nearest` safe one is for another controller's action. It would park the robot in
        front of a hazard that the actor, which has a budget, means to cross.
        """
        holds = self.their_holds
        plans = self._hold(state, self.alternatives, holds)
        gain, danger = plans.reward.mean(dim=1).clamp(-1, 1), plans.step_risk.sum(dim=1)
        distance = frames.length(plans.actions[:, 0] - own.actions[:, 0])[:, 0]
        gain = torch.where(nearest, -distance.tanh(), gain)
        rank = torch.where(self.approves(plans), -gain, 2 + danger)
        # Choosing among equally bad plans anew at each step would dither, inside the hazard.
        own_danger = torch.where(nearest, 1.0, _CLEARLY_LESS) * own.step_risk.sum(dim=1)
        own_rank = torch.where(halt, torch.inf, 2 + own_danger)
        ranks = torch.cat([torch.where(halt, holds.float(), rank), own_rank])
        return Plan(*map(torch.cat, zip(plans, own, strict=True))).row(
            ranks.argmin(dim=0, keepdim=True)
        )

    def _hold(self, state: Tensor, actions: Tensor, holds: Tensor) -> Plan:
        steps = self.settings.lookahead
        braking = torch.arange(steps)[:, None, None] >= holds[:, None]
        return self.follow(state, actions.expand(steps, -1, -1), braking)
