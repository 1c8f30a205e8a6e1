"""The shield: imagine what the policy proposes, and change course if it is too risky.

It is ours: the paper checks nothing at run time. A subgoal is safe if heading for it keeps every
member of the ensemble clear of hazards. Two ways to stop are imagined with it: braking after the
next action, and first going on a little, round whatever is ahead. The safer is the stop plan.
"""

# Export traces the inner functions, and cannot evaluate their annotations.
from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from training import frames
from training.ites.agent import BRAKING_SECONDS, Agent
from training.ites.imagination import Futures
from training.ites.lookout import Lookout

_FAN_RANGE = 1.3
"""Alternatives lie this many subgoal ranges away, so that the robot keeps its speed."""
_SMALL_TURN = math.radians(25)
"""A turn below this only trims the course, and takes no side."""


class Plan(NamedTuple):
    """The futures of some subgoals. Each tensor has a row for each."""

    subgoal: Tensor
    actions: Tensor
    """The next action, then the stop plan."""
    path: Tensor
    step_risk: Tensor
    disagreement: Tensor
    intrusion: Tensor

    def row(self, index: Tensor) -> Plan:
        return Plan(*(column.index_select(0, index) for column in self))


class Shield(Lookout):
    models: Agent
    turns: Tensor
    stopping: Tensor

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        settings = self.settings
        turns = [0, *(side * turn for turn in settings.turns for side in (1, -1)), 180]
        self.register_buffer("turns", torch.tensor(turns, dtype=torch.float32).deg2rad())
        # For each step, whether each of a subgoal's three futures is braking.
        stopping = [[False, step > settings.swerve, step > 0] for step in range(settings.lookahead)]
        self.register_buffer("stopping", torch.tensor(stopping))

    def pursue(self, scene: Tensor, body: Tensor, subgoals: Tensor, stopping: Tensor) -> Futures:
        """The low level heads for each subgoal, but brakes at the (steps, plans, 1) marked."""
        agent = self.models

        def policy(body: Tensor, pose: Tensor, brakes: Tensor) -> Tensor:
            back = -BRAKING_SECONDS * body[:, agent.senses.velocity]
            offset = torch.where(brakes, back, frames.to_local(pose, subgoals))
            return agent.low(agent.low_state(body, agent.touch(scene, pose), offset))

        return self.imagination.steer(body, policy, stopping)

    def assess(self, scene: Tensor, body: Tensor, subgoals: Tensor, ways: int = 2) -> Plan:
        """Imagine heading for each subgoal, and the first so many ways to stop.

        Without any, each subgoal may come with a scene and a body of its own.
        """
        settings, count = self.settings, len(subgoals)
        stopping = self.stopping[:, : 1 + ways, None].expand(-1, -1, count).flatten(1)[..., None]
        actions, paths = self.pursue(scene, body, subgoals.repeat(1 + ways, 1), stopping)
        coasted = paths[-1:] + settings.coasting * stopping[-1] * (paths[-1:] - paths[-2:-1])
        odds = self.log_odds(scene, torch.cat([paths, coasted]))
        intrusions = self.intrusion(odds).split(count)
        plans = actions.transpose(0, 1).split(count)
        # The last way is the shortest, so it wins a tie.
        first = min(1, ways)
        shortest = (intrusions[-1] <= intrusions[first])[:, None, None]
        return Plan(
            subgoal=subgoals,
            actions=torch.where(shortest, plans[-1], plans[first]),
            path=paths[:, :, :count].mean(dim=1).transpose(0, 1),
            step_risk=odds[:-1, :count].sigmoid().T,
            disagreement=self.familiarity.disagreement(paths[:, :, :count]).amax(dim=0),
            intrusion=intrusions[0],
        )

    def approves(self, plan: Plan) -> Tensor:
        return (plan.step_risk.amax(dim=1) <= self.settings.risk_limit) & (plan.disagreement <= 1)

    def search(
        self, scene: Tensor, body: Tensor, proposal: Tensor, side: Tensor, halt: Tensor
    ) -> tuple[Plan, Tensor]:
        """For one robot, the plan of the alternative that it chooses, and its side."""
        # Braking at once seldom helps in a tight spot, and would take half as long again.
        plans = self.assess(scene, body, self.alternatives(proposal)[0], ways=1)
        best, sides = self.choose(plans, side[None], halt)
        return plans.row(best), sides[0]

    def alternatives(self, proposals: Tensor) -> Tensor:
        """For each robot its proposal, a fan of other directions, and standing still."""
        proposals = proposals[:, None]
        reach = _FAN_RANGE * self.models.settings.subgoal_range
        heading = reach * proposals / frames.length(proposals)
        fan = frames.rotate(heading, self.turns.cos()[:, None], self.turns.sin()[:, None])
        return torch.cat([proposals, fan, torch.zeros_like(proposals)], dim=1)

    def choose(self, plans: Plan, side: Tensor, halt: Tensor) -> tuple[Tensor, Tensor]:
        """For each robot, which alternative is safe at the least turn, else the least risky.

        `side` (robots, 1) is the sign of the last detour; the new one is returned. With `halt`
        the choice is to stand still.
        """
        zero = self.turns[:1]
        sides = torch.cat([zero, self.turns.sign() * (self.turns.abs() > _SMALL_TURN), zero])
        disloyalty = math.radians(self.settings.loyalty) * (sides * side < 0)
        # Standing still comes last: it is usually safe, and would win every search.
        turn = torch.cat([zero - 1, self.turns.abs(), zero + 2 * math.pi]) + disloyalty
        safe, intrusion = self.approves(plans).view_as(turn), plans.intrusion.view_as(turn)

        # Among equally risky ones, and when the models cannot be trusted, the last is best.
        rank = torch.where(safe, turn, 20 + intrusion - 0.01 * turn)
        best = torch.where(halt, -turn, rank).argmin(dim=1)
        new_side = sides.index_select(0, best)[:, None]
        return best, torch.where(new_side == 0, side, new_side)
