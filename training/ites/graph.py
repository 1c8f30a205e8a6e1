"""ITES, its shield and the filter as one module with the policy file's signature."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from bridge.step import Shield as Mode
from models_export.control_flow import Tensors, branch
from runtime.signature import OBSERVATION, SHIELD_CODES, Query
from training import frames
from training.ites.agent import Agent
from training.ites.filter import Filter
from training.ites.outlook import Footing, Outlook, check, find_footing, outputs, proposed_paths
from training.ites.shield import Plan, Shield

_ON, _ACT, _FILTER = SHIELD_CODES[Mode.ON], int(Query.ACT), int(Query.FILTER)
_CHECK_SUBGOAL = int(Query.CHECK_SUBGOAL)


class Memory(NamedTuple):
    """The parts of the opaque state, which is all zeros at the start of an episode."""

    age: Tensor
    """Decisions made with the subgoal."""
    subgoal: Tensor
    goal: Tensor
    pose: Tensor
    side: Tensor
    detour: Tensor
    """The filter's."""


class Graph(nn.Module):
    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent, self.settings, self.shield = agent, agent.settings.shield, Shield(agent)
        self.filter = Filter(self.shield)
        self.sizes = [1, 2, 2, 3, 1, sum(self.filter.sizes)]

    def forward(self, feed: Mapping[str, Tensor]) -> Tensors:
        agent, footing = self.agent, find_footing(self.shield, feed)
        scene, body, pose = footing.scene, footing.body, footing.pose
        goal, memory = feed[OBSERVATION + agent.goal], Memory(*feed["state"].split(self.sizes))

        moved = frames.motion_between(torch.zeros(3), (pose - memory.pose).float())
        jumped = (memory.age[0] > 0) & self.shield.familiarity.jumped(moved)
        afresh = (memory.age == 0) | (goal != memory.goal).any() | jumped
        due = afresh | (memory.age >= agent.settings.subgoal_period)
        new = agent.propose(scene, body, footing.local(goal))
        proposal = torch.where(due, new, footing.local(memory.subgoal))
        side = torch.where(afresh, 0.0, memory.side.float())
        asked, detour = footing.local(feed["proposed_subgoal"]), memory.detour.clone()
        on, filtering = feed["shield"] == _ON, feed["query"] == _FILTER

        def guard() -> Tensors:
            *outlook, next_detour = self.filter(footing, feed["proposed_actions"][0], detour, on)
            return (*outlook, side, next_detour)

        *columns, next_side, next_detour = branch(
            feed["query"] == _ACT,
            lambda: (*self._step(footing, proposal, side, on), torch.zeros_like(detour)),
            lambda: branch(
                filtering, guard, lambda: (*self._check(footing, asked, feed), side, detour)
            ),
        )
        outlook = Outlook(*columns)
        age = torch.where(filtering, 0.0, torch.where(due, 0.0, memory.age) + 1)
        subgoal = footing.world(outlook.subgoal)[0]
        state = torch.cat(Memory(age, subgoal, goal, pose, next_side.double(), next_detour))
        return outputs(self.shield, footing, outlook, jumped, state)

    def _step(self, footing: Footing, proposal: Tensor, side: Tensor, on: Tensor) -> Tensors:
        """An outlook, and then the side of the last detour."""
        shield, lookahead = self.shield, self.settings.lookahead
        scene, body, unfamiliar = footing.scene, footing.body, footing.novelty > 1
        own = shield.assess(scene, body, proposal)

        def change_course() -> Tensors:
            plan, new_side = shield.search(scene, body, proposal, side, unfamiliar)
            return (*plan, new_side)

        objection = on & (unfamiliar | ~shield.approves(own))[0]
        *columns, side = branch(objection, change_course, lambda: (*own, side))
        plan, unused = Plan(*columns), self.settings.horizon - lookahead
        outlook = Outlook(
            subgoal=plan.subgoal,
            actions=self.agent.command(plan.actions[0]),
            path=pad(plan.path[0], (0, 0, 0, unused)),
            step_risk=pad(plan.step_risk[0], (0, unused)),
            steps=torch.full((), lookahead),
            doubt=plan.disagreement,
            intervened=(plan.subgoal != proposal).any(),
        )
        return (*outlook, side)

    def _check(self, footing: Footing, subgoal: Tensor, feed: Mapping[str, Tensor]) -> Outlook:
        shield, horizon, scene, body = (
            self.shield,
            self.settings.horizon,
            footing.scene,
            footing.body,
        )
        of_subgoal = feed["query"] == _CHECK_SUBGOAL
        target = frames.shorten(subgoal, self.agent.farthest)
        never = torch.zeros(horizon, 1, 1, dtype=torch.bool)
        (paths,) = branch(
            of_subgoal,
            lambda: (shield.pursue(scene, body, target, never).paths,),
            lambda: (proposed_paths(shield, body, feed),),
        )
        # A subgoal inside a hazard is unsafe even if the low level would stop short of it.
        at_end = of_subgoal & (torch.arange(horizon) == horizon - 1)
        also = torch.where(at_end[:, None], subgoal, paths.mean(dim=1)[:, 0])
        steps = torch.where(of_subgoal, horizon, feed["proposed_steps"])
        return check(shield, scene, paths, also, steps)
