"""The decision: let the proposal pass, or find the nearest thing to it after which it can stop."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models_export.onnx.control_flow import Tensors, branch, override, ranking
from models_export.safety.hazards import Hazards
from models_export.safety.interfaces import (
    Belief,
    Candidates,
    Dynamics,
    Precedent,
    Proposal,
    Rollout,
    Trial,
)
from models_export.safety.limits import Limits
from models_export.safety.verify import RiskEvaluator

_FINALISTS = 2
"""That overrule the proposal. The best that keeps it, and the safest, are verified too."""
_BERTH = 0.01
"""Of the reach: the search keeps this much more room than verification will ask for."""
_CAUTION = 10.0
"""The weight of the hazards' cost when the safest candidate is looked for."""
_RETREAT, _HARMFUL = 1e2, 1e3
"""The ranks of giving up the search's finalists, and of anything that is not clear."""
_SAME = 1e-4
"""Normalised actions that differ by less are the same."""


class Decision(NamedTuple):
    """What one step has decided."""

    actions: Tensor
    """(T, A): the next action, and then the stop plan."""
    log_odds: Tensor
    """(T,): of being in a hazard, as those actions run."""
    uncertainty: Tensor
    """(1,)"""
    path: Tensor
    """(T, 2): the way that the robot is expected to go while replies keep coming."""
    intervened: Tensor
    """(1,): 1 or 0."""
    commands: Tensor
    """(T, P): of that way."""
    hold: Tensor
    """(1,): the periods for which the stop plan follows those commands before it brakes."""
    detour: Tensor
    """(1,): 1 while the direct way to the proposer's target is obstructed."""
    motion: Tensor
    """(1, 3): in the next period."""
    stop_pose: Tensor
    """(1, 3): where the stop plan ends."""
    creeping: Tensor
    """(1,): above 0 if those actions enter unseen space."""


class Situation(NamedTuple):
    """What else a decision depends on. Each is a single value."""

    watching: Tensor
    """The shield is on, or monitors."""
    steering: Tensor
    """The shield is on."""
    halt: Tensor
    """The models cannot be relied on, so the robot must stop."""
    skipped: Tensor
    """Control periods since the last decision that the robot used, which is usually 1."""
    last_action: Tensor


class Shield(nn.Module):
    """Verifies the proposal, and searches only if it must."""

    time: Tensor
    first_holds: Tensor
    first_stops: Tensor
    holds: Tensor
    urgency: Tensor

    def __init__(
        self,
        dynamics: Dynamics,
        hazards: Hazards,
        candidates: Candidates,
        limits: Limits,
    ) -> None:
        super().__init__()
        self.dynamics, self.single, self.candidates = dynamics, dynamics.single(), candidates
        self.evaluate, self.limits = RiskEvaluator(dynamics, hazards, limits), limits
        steps = limits.lookahead
        holds = sorted({max(1, round(share * steps)) for share in candidates.hold_shares})
        self.register_buffer("time", torch.arange(steps, dtype=torch.float32)[:, None, None])
        self.register_buffer("holds", torch.tensor(holds, dtype=torch.float32))
        self.register_buffer("urgency", torch.linspace(1, 0, steps) ** 2)
        # The course itself comes first, and then the ways to stop on it.
        self.register_buffer("first_holds", torch.tensor([steps, *holds[:2]], dtype=torch.float32))
        self.register_buffer("first_stops", (self.first_holds < steps).float())
        self.sizes = [steps * candidates.size, 1, 1, 1, candidates.intent_size]
        """Of its memory: the last commands and their hold, two flags, and the proposer's intent."""

    def forward(
        self, belief: Belief, proposal: Proposal, situation: Situation, memory: Tensor
    ) -> tuple[Decision, Tensor]:
        """Return the decision, and the memory for the next one."""
        commands, hold, intervened, detour, intent = memory.split(self.sizes)
        later = (self.time[:, 0, 0] + situation.skipped).clamp(max=len(self.time) - 1).long()
        left = commands.view(len(self.time), -1).index_select(0, later)
        precedent = Precedent(left, situation.last_action, intervened, intent)
        # A detour goes on until the way is clear. Its search tries the proposal too.
        searching = situation.steering & ((intervened + detour)[0] > 0)
        steps, size = len(self.time), proposal.action.shape[1]
        shapes = [(steps, size), (steps,), (1,), (steps, 2), (1,), left.shape, (1,), (1,), (1, 3)]
        shapes += [(1, 3), (1,)]
        unused = (*map(torch.zeros, shapes), torch.zeros(steps), torch.ones((), dtype=torch.bool))
        *columns, course_odds, objection = branch(
            searching, lambda: unused, lambda: self._verify_proposal(belief, proposal, precedent)
        )
        own = Decision(*columns)

        def search() -> Tensors:
            found = self._search(
                belief, proposal, precedent, hold - situation.skipped, situation.halt
            )
            # A monitor lets the proposal pass, and reports the hazard that it would have avoided.
            passed = own._replace(log_odds=torch.maximum(own.log_odds, course_odds))
            return branch(
                situation.steering | (found.intervened[0] == 0), lambda: found, lambda: passed
            )

        decision = Decision(
            *override(situation.watching & (objection | situation.halt), search, own)
        )
        carried = self.candidates.carry_over(decision.commands, decision.motion)
        intent = self.candidates.intent(proposal, precedent, decision.motion)
        return decision, torch.cat(
            [carried.flatten(), decision.hold, decision.intervened, decision.detour, intent]
        )

    def _verify_proposal(self, belief: Belief, proposal: Proposal, precedent: Precedent) -> Tensors:
        """Imagine the proposer's course and the ways to stop on it.

        Returns the proposal with its best stop, the course's log-odds, and whether to search.
        """
        course, holds = self.candidates.course(proposal, precedent), self.first_holds
        commands = course.expand(-1, len(holds), -1)
        rollout = self.candidates.imagine(
            self.dynamics, belief, commands, self.time >= holds[:, None]
        )
        found = self.evaluate(belief.scene, rollout, self.first_stops)
        best = 1 + ranking(_HARMFUL * found.harm[1:] + 1e-2 * holds[1:], 1)
        paths = rollout.paths.mean(dim=1)
        decision = Decision(
            actions=rollout.actions.index_select(1, best)[:, 0],
            log_odds=found.log_odds.index_select(1, best)[:, 0],
            uncertainty=found.uncertainty.index_select(0, best),
            path=paths[:, 0],
            intervened=_differs(rollout.actions[0, :1], proposal.action),
            commands=course[:, 0],
            hold=holds.index_select(0, best),
            detour=torch.zeros(1),
            motion=rollout.motions[0, :, :1].mean(dim=0),
            stop_pose=_ends(rollout).index_select(0, best),
            creeping=found.creeping.index_select(0, best),
        )
        ahead = found.harm[0]
        if self.evaluate.hazards.radius:
            first = Rollout(rollout.actions[:, :1], *(one[:, :, :1] for one in rollout[1:]))
            ahead = self.evaluate.price(belief.scene, first, 0.0).sum()
        objection = ahead + found.harm.index_select(0, best)[0] > 0
        if self.evaluate.hazards.mapped:
            blocked = partial(self.evaluate.blocked, belief.scene, rollout)
            objection = objection | (self.candidates.obstructed(proposal, blocked) > 0)
        return (*decision, found.log_odds[:, 0], objection)

    def _search(
        self, belief: Belief, proposal: Proposal, precedent: Precedent, hold: Tensor, halt: Tensor
    ) -> Decision:
        """Rank many candidates with one member, and verify the best of them with all."""
        candidates, evaluate, keeping = self.candidates, self.evaluate, self.candidates.keeping
        commands = candidates.sample(proposal, precedent)
        ahead = candidates.imagine(self.single, belief, commands, None)
        costs = evaluate.price(belief.scene, ahead, _BERTH * self.limits.reach)
        blocked = partial(evaluate.blocked, belief.scene, ahead)
        scores, detour = candidates.score(
            Trial(commands, ahead, costs, blocked), proposal, precedent
        )
        # The last is the safest, in case a robot that is already too near must first get away.
        safest = ranking((scores + _CAUTION * (self.urgency @ costs))[keeping:], 1)
        others = torch.cat([ranking(scores[keeping:], _FINALISTS), safest])
        finalists = torch.cat([ranking(scores[:keeping], 1), keeping + others])

        # Each finalist gets each hold. The last stop plan, and braking at once, come after them.
        rows = finalists.repeat_interleave(len(self.holds))
        last = precedent.commands[:, None].expand(-1, 2, -1)
        commands = torch.cat([commands.index_select(1, rows), last], dim=1)
        holds = torch.cat([self.holds.repeat(len(finalists)), hold.relu(), torch.zeros(1)])
        stops = candidates.imagine(self.dynamics, belief, commands, self.time >= holds[:, None])
        found = evaluate(belief.scene, stops, torch.ones(1))

        order = scores.index_select(0, rows)
        order = (order - order.min()).clamp(max=_RETREAT - 1) + halt * 10 * _HARMFUL**2
        order = torch.cat([order + 1e-4 * holds[:-2], torch.tensor([_RETREAT + 1, _RETREAT])])
        harmful = (found.harm > 0) * _HARMFUL * (1 + found.harm)
        best = ranking(order + harmful, 1)

        paths = torch.cat([ahead.paths[:, 0].index_select(1, rows), stops.paths[:, 0, -2:]], dim=1)
        actions = stops.actions.index_select(1, best)[:, 0]
        return Decision(
            actions=actions,
            log_odds=found.log_odds.index_select(1, best)[:, 0],
            uncertainty=found.uncertainty.index_select(0, best),
            path=paths.index_select(1, best)[:, 0],
            intervened=_differs(actions[:1], proposal.action),
            commands=commands.index_select(1, best)[:, 0],
            hold=holds.index_select(0, best),
            detour=detour,
            motion=stops.motions[0].index_select(1, best).mean(dim=0),
            stop_pose=_ends(stops).index_select(0, best),
            creeping=found.creeping.index_select(0, best),
        )


def _ends(rollout: Rollout) -> Tensor:
    """Return the (N, 3) poses at which the first member ends."""
    return rollout.poses()[-1, 0]


def _differs(action: Tensor, other: Tensor) -> Tensor:
    return ((action - other).abs().amax(dim=1) > _SAME).float()
