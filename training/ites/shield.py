"""The shield: imagine what the policy proposes, and change course if it is too risky.

It is ours: the paper checks nothing at run time. A subgoal is safe if heading for it keeps every
member of the ensemble clear of hazards. Two ways to stop are imagined with it: braking after the
next action, and first going on a little, round whatever is ahead. The safer is the stop plan.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bridge.errors import ForestallError
from training import frames
from training.ites.agent import Agent
from training.ites.familiarity import Familiarity
from training.ites.imagination import Imagination

_FAN_RANGE = 1.3
"""Alternatives lie this many subgoal ranges away, so that the robot keeps its speed."""
_SMALL_TURN = math.radians(25)
"""A turn below this only trims the course, and takes no side."""


@dataclass(frozen=True)
class ShieldSettings:
    risk_limit: float = 0.1
    """The highest probability of being in a hazard that still counts as safe."""
    margin: float = 0.0
    """Metres by which every hazard is taken to be larger."""
    lookahead: int = 14
    """Control periods imagined at each step. The stop plan is one shorter."""
    swerve: int = 3
    """Control periods for which one way to stop goes on before it brakes."""
    coasting: float = 12.0
    """Control periods for which the speed left after the stop plan is assumed to last."""
    rest_speed: float = 0.06
    """Below this many m/s the stop plan gives the rest action."""
    turns: tuple[float, ...] = (8, 16, 26, 38, 52, 70, 95, 130)
    """Degrees from a risky subgoal, to either side, at which alternatives are tried."""
    loyalty: float = 60.0
    """Degrees added to detours on the other side than the last one, so as not to dither."""
    horizon: int = 32
    """Control periods that a check imagines."""
    max_delay: float = 0.2
    """The longest action delay to make up for, in seconds."""

    def __post_init__(self) -> None:
        if not 3 * self.swerve <= self.lookahead <= self.horizon <= 200:
            raise ForestallError("the shield needs 3 * swerve <= lookahead <= horizon <= 200")
        if max((self.loyalty, *self.turns)) >= 180:
            raise ForestallError("the shield's loyalty and turns must be below 180 degrees")


class Plan(NamedTuple):
    """The futures of some subgoals. Each tensor has a row for each."""

    subgoal: Tensor
    actions: Tensor
    """The next action, then the stop plan."""
    path: Tensor
    step_risk: Tensor
    disagreement: Tensor
    intrusion: Tensor
    """Log-odds over the limit, summed over steps. It still ranks where risk saturates."""

    def row(self, index: Tensor) -> "Plan":
        return Plan(*(column.index_select(0, index) for column in self))


class Shield(nn.Module):
    turns: Tensor
    stopping: Tensor

    def __init__(self, agent: Agent, rest: Tensor, settings: ShieldSettings) -> None:
        super().__init__()
        self.agent, self.settings = agent, settings
        self.imagination = Imagination(agent, rest, settings.rest_speed)
        sight = min(1.05 * agent.farthest, agent.roles.scan.max_range)
        self.familiarity = Familiarity(agent.cost_model, agent.body_size, settings.horizon, sight)
        turns = [0, *(side * turn for turn in settings.turns for side in (1, -1)), 180]
        self.register_buffer("turns", torch.tensor(turns, dtype=torch.float32).deg2rad())
        # For each step, whether each of a subgoal's three futures is braking.
        stopping = [[False, step > settings.swerve, step > 0] for step in range(settings.lookahead)]
        self.register_buffer("stopping", torch.tensor(stopping))

    def log_odds(self, scene: Tensor, paths: Tensor) -> Tensor:
        """That the worst member is in a hazard: (steps, members, plans, 2) to (steps, plans)."""
        model = self.agent.cost_model
        clearance = model.clearance(scene, paths)
        return (self.settings.margin - clearance.amin(dim=1)) / model.log_blur.exp()

    def assess(self, scene: Tensor, body: Tensor, subgoals: Tensor, ways: int = 2) -> Plan:
        """Imagine heading for each subgoal, and the first so many ways to stop."""
        settings, count = self.settings, len(subgoals)
        stopping = self.stopping[:, : 1 + ways, None].expand(-1, -1, count).flatten(1)[..., None]
        actions, paths = self.imagination.pursue(
            scene, body, subgoals.repeat(1 + ways, 1), stopping
        )
        coasted = paths[-1:] + settings.coasting * stopping[-1] * (paths[-1:] - paths[-2:-1])
        odds = self.log_odds(scene, torch.cat([paths, coasted]))
        limit = math.log(settings.risk_limit / (1 - settings.risk_limit))
        intrusions = (odds - limit).relu().sum(dim=0).split(count)
        plans = actions.transpose(0, 1).split(count)
        # The last way is the shortest, so it wins a tie.
        shortest = (intrusions[-1] <= intrusions[1])[:, None, None]
        return Plan(
            subgoal=subgoals,
            actions=torch.where(shortest, plans[-1], plans[1]),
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
        """The safe subgoal at the least turn from the proposal, else the least risky one.

        `side` is the sign of the last detour; the new one is returned. With `halt` it just stops.
        """
        heading = (
            _FAN_RANGE * self.agent.settings.subgoal_range * proposal / frames.length(proposal)
        )
        fan = frames.rotate(heading, self.turns.cos()[:, None], self.turns.sin()[:, None])
        # Standing still comes last: it is usually safe, and would win every search.
        subgoals = torch.cat([proposal, fan, torch.zeros_like(proposal)])
        # Braking at once seldom helps in a tight spot, and would take half as long again.
        plans = self.assess(scene, body, subgoals, ways=1)
        zero = self.turns[:1]
        sides = torch.cat([zero, self.turns.sign() * (self.turns.abs() > _SMALL_TURN), zero])
        disloyalty = math.radians(self.settings.loyalty) * (sides * side < 0)
        turn = torch.cat([zero - 1, self.turns.abs(), zero + 2 * math.pi]) + disloyalty

        # Among equally risky ones, and when the models cannot be trusted, the last is best.
        rank = torch.where(self.approves(plans), turn, 20 + plans.intrusion - 0.01 * turn)
        best = torch.where(halt, -turn, rank).argmin(dim=0, keepdim=True)
        new_side = sides.index_select(0, best)
        return plans.row(best), torch.where(new_side == 0, side, new_side)
