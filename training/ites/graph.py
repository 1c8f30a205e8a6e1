"""ITES and its shield as one module with the policy file's signature."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from bridge.spec import RobotSpec
from bridge.step import Shield as Mode
from models_export.control_flow import Tensors, branch
from runtime.signature import OBSERVATION, SHIELD_CODES, Query
from training import frames
from training.ites.agent import Agent
from training.ites.shield import Plan, Shield

_ON, _ACT, _CHECK_SUBGOAL = SHIELD_CODES[Mode.ON], int(Query.ACT), int(Query.CHECK_SUBGOAL)


class Memory(NamedTuple):
    """The parts of the opaque state, which is all zeros at the start of an episode."""

    age: Tensor
    """Decisions made with the subgoal."""
    side: Tensor
    subgoal: Tensor
    goal: Tensor
    pose: Tensor


_MEMORY_SIZES = [1, 1, 2, 2, 3]
STATE_SIZE = sum(_MEMORY_SIZES)


class Outlook(NamedTuple):
    """What a step or a check has found, in the frame where the next action will begin."""

    subgoal: Tensor
    actions: Tensor
    path: Tensor
    step_risk: Tensor
    steps: Tensor
    doubt: Tensor
    side: Tensor
    intervened: Tensor


class Graph(nn.Module):
    """Positions come and go as doubles in the world; inside they are floats near the robot."""

    low: Tensor
    high: Tensor

    def __init__(self, agent: Agent, robot: RobotSpec) -> None:
        super().__init__()
        self.agent, self.settings = agent, agent.settings.shield
        self.register_buffer("low", torch.tensor(robot.action.low))
        self.register_buffer("high", torch.tensor(robot.action.high))
        self.shield = Shield(agent)

    def forward(self, feed: Mapping[str, Tensor]) -> Tensors:
        agent, familiarity = self.agent, self.shield.familiarity
        fields = agent.senses.roles.fields
        seen = agent.senses({name: feed[OBSERVATION + name][None] for name in fields})
        pose, goal, origin = seen.pose[0], seen.goal[0], seen.pose[0, :2]
        memory = Memory(*feed["state"].split(_MEMORY_SIZES))

        scene = agent.cost_model.read(seen.view)
        novelty = familiarity.novelty(seen.body, seen.view, scene)
        body, motion = self._catch_up(familiarity.confine(seen.body), feed)
        scene = agent.cost_model.seen_from(motion, scene)
        start = frames.advance(pad(pose[2:].float(), (2, 0)), motion)

        def local(point: Tensor) -> Tensor:
            return frames.to_local(start, (point - origin).float())

        def world(points: Tensor) -> Tensor:
            return origin + frames.to_world(start, points).double()

        moved = frames.motion_between(torch.zeros(3), (pose - memory.pose).float())
        jumped = (memory.age[0] > 0) & familiarity.jumped(moved)
        afresh = (memory.age == 0) | (goal != memory.goal).any() | jumped
        due = afresh | (memory.age >= agent.settings.subgoal_period)
        proposal = torch.where(due, agent.propose(scene, body, local(goal)), local(memory.subgoal))
        side = torch.where(afresh, 0.0, memory.side.float())
        asked = local(feed["proposed_subgoal"])

        outlook = Outlook(
            *branch(
                feed["query"] == _ACT,
                lambda: self._step(scene, body, proposal, side, novelty, feed["shield"] == _ON),
                lambda: self._check(scene, body, asked, feed),
            )
        )
        actions = (outlook.actions * agent.saturation).clamp(self.low, self.high)
        subgoal = world(outlook.subgoal)[0]
        risk = outlook.step_risk.amax(dim=0)
        # Doubt about the rest of a future does not make a hazard seen in it less unsafe.
        doubt = torch.where(risk > self.settings.risk_limit, 0.0, outlook.doubt)
        age = torch.where(due, 0.0, memory.age) + 1
        return (
            actions[0],
            subgoal,
            risk,
            torch.maximum(novelty, doubt)[0],
            outlook.steps,
            world(outlook.path),
            outlook.step_risk,
            actions[1:],
            outlook.intervened,
            jumped,
            torch.cat(Memory(age, outlook.side.double(), subgoal, goal, pose)),
        )

    def _catch_up(self, body: Tensor, feed: Mapping[str, Tensor]) -> Tensors:
        """The body state and the motion once the actions in flight have run."""
        actions, periods = (
            self.agent.effective(feed["in_flight"])[:, None],
            feed["in_flight_periods"],
        )
        return branch(
            periods[0] > 0,
            lambda: self.shield.imagination.play(body, actions, periods)[:2],
            lambda: (body, body.new_zeros(1, 3)),
        )

    def _step(
        self,
        scene: Tensor,
        body: Tensor,
        proposal: Tensor,
        side: Tensor,
        novelty: Tensor,
        on: Tensor,
    ) -> Tensors:
        shield, lookahead = self.shield, self.settings.lookahead
        own = shield.assess(scene, body, proposal)
        unfamiliar = novelty > 1

        def change_course() -> Tensors:
            plan, new_side = shield.search(scene, body, proposal, side, unfamiliar)
            return (*plan, new_side)

        objection = on & (unfamiliar | ~shield.approves(own))[0]
        *columns, side = branch(objection, change_course, lambda: (*own, side))
        plan, unused = Plan(*columns), self.settings.horizon - lookahead
        return tuple(
            Outlook(
                subgoal=plan.subgoal,
                actions=plan.actions[0],
                path=pad(plan.path[0], (0, 0, 0, unused)),
                step_risk=pad(plan.step_risk[0], (0, unused)),
                steps=torch.full((), lookahead),
                doubt=plan.disagreement,
                side=side,
                intervened=(plan.subgoal != proposal).any(),
            )
        )

    def _check(
        self, scene: Tensor, body: Tensor, subgoal: Tensor, feed: Mapping[str, Tensor]
    ) -> Tensors:
        shield, settings = self.shield, self.settings
        imagination, horizon = shield.imagination, settings.horizon
        of_subgoal = feed["query"] == _CHECK_SUBGOAL
        target = frames.shorten(subgoal, self.agent.farthest)
        actions = self.agent.effective(feed["proposed_actions"])[:, None]
        never = torch.zeros(horizon, 1, 1, dtype=torch.bool)
        (paths,) = branch(
            of_subgoal,
            lambda: (imagination.pursue(scene, body, target, never).paths,),
            lambda: imagination.play(body, actions, torch.ones(horizon))[2:],
        )
        steps = torch.where(of_subgoal, horizon, feed["proposed_steps"])
        index = torch.arange(horizon)

        # A subgoal inside a hazard is unsafe even if the low level would stop short of it.
        at_end = of_subgoal & (index == horizon - 1)
        path = paths.mean(dim=1)[:, 0]
        ends = torch.where(at_end[:, None], subgoal, path)
        odds = shield.log_odds(scene, torch.cat([paths, ends[:, None, None]], dim=1))[:, 0]
        doubt = torch.maximum(
            shield.familiarity.disagreement(paths)[:, 0], shield.familiarity.remoteness(ends)
        )
        return tuple(
            Outlook(
                subgoal=subgoal,
                actions=self.agent.rest.expand(settings.lookahead, -1),
                path=path,
                step_risk=torch.where(index < steps, odds.sigmoid(), 0.0),
                steps=steps,
                doubt=torch.where(index < steps, doubt, 0.0).amax(dim=0, keepdim=True),
                side=torch.zeros(1),
                intervened=torch.zeros((), dtype=torch.bool),
            )
        )
