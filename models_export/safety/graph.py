"""The whole layer round a policy, as one module with the policy file's signature."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from bridge.spec import RobotSpec
from bridge.step import Shield as Mode
from models_export.onnx.control_flow import Tensors, branch, override
from models_export.safety import frames
from models_export.safety.check import check_actions, check_subgoal
from models_export.safety.hazards import Hazards
from models_export.safety.interfaces import Actuators, Candidates, Dynamics, Proposal
from models_export.safety.limits import Limits
from models_export.safety.perceive import Perceiver, Perception
from models_export.safety.policy import Policy
from models_export.safety.settings import MAX_AGE
from models_export.safety.shield import Shield, Situation
from models_export.safety.verify import RiskEvaluator
from runtime.metadata import Metadata
from runtime.signature import SHIELD_CODES, Cause, Query

_OFF, _ON = SHIELD_CODES[Mode.OFF], SHIELD_CODES[Mode.ON]
_ACT, _FILTER, _CHECK_SUBGOAL = map(int, (Query.ACT, Query.FILTER, Query.CHECK_SUBGOAL))
_UNSEEN_SPACE, _WEAK_DRIVE = int(Cause.UNSEEN_SPACE), int(Cause.WEAK_DRIVE)
_STRAY = 0.2
"""How far beyond the known actions one is still familiar, where they span -1 to 1."""
_UNKNOWN = 2.0
"""Any uncertainty above 1 gives the verdict unknown."""
_UNLIMITED = 1e3


class Outcome(NamedTuple):
    """What a step or a check has found, in the frame in which the next action begins."""

    actions: Tensor
    subgoal: Tensor
    path: Tensor
    step_risk: Tensor
    steps: Tensor
    uncertainty: Tensor
    intervened: Tensor
    ending: Tensor
    """(1, 4): the pose at which the stop plan ends, and above 0 if it enters unseen space."""
    policy_memory: Tensor
    memory: Tensor


class SafeGraph(nn.Module):
    """Perceives, and then either decides on a step or answers a check."""

    def __init__(
        self,
        robot: RobotSpec,
        actuators: Actuators,
        models: tuple[Dynamics, Hazards, Candidates],
        limits: Limits,
        max_delay: float,
        policy: Policy | None = None,
    ) -> None:
        super().__init__()
        dynamics, hazards, candidates = models
        self.robot, self.actuators, self.limits, self.policy = robot, actuators, limits, policy
        self.dynamics, self.hazards, self.max_delay = dynamics, hazards, max_delay
        self.has_unknown_actions = bool((actuators.most_known - actuators.least_known < 2).any())
        self.perceive = Perceiver(robot, actuators, dynamics, hazards, limits, max_delay)
        self.evaluate = RiskEvaluator(dynamics, hazards, limits)
        self.shield = Shield(dynamics, hazards, candidates, limits)
        self.subgoal_shield = None
        if policy and policy.pursuit and policy.searches_subgoals:
            self.subgoal_shield = Shield(dynamics, hazards, policy.pursuit, limits)
        self.step_sizes = [
            *(1, limits.lookahead * robot.action.size),
            sum(self.shield.sizes),
            sum(self.subgoal_shield.sizes) if self.subgoal_shield else 1,
        ]
        """A step's memory holds whether the robot rolls, the stop plan, and each shield's own."""
        self.sizes = [
            self.perceive.readings.size,
            policy.memory_size if policy else 1,
            sum(self.perceive.sizes) + sum(self.step_sizes),
        ]
        """The state's parts: the last readings, the policy's memory, and what needs no doubles."""

    @property
    def tested_horizons(self) -> tuple[int, int]:
        """The periods ahead at which to measure its verdicts. The first decides on trust.

        With real lidars, much of a lookahead is rightly unseen, and a stop is what is promised.
        """
        limits = self.limits
        if self.hazards.radius:
            return min(
                limits.motion.braking + limits.reaction, limits.lookahead - 1
            ), limits.lookahead
        return limits.lookahead, limits.horizon

    def metadata(self, name: str = "") -> Metadata:
        """Describe the file that this graph will be."""
        policy, limits, placed = self.policy, self.limits, bool(self.perceive.readings.pose)
        subgoals = bool(policy and policy.pursuit)
        abilities = {"act": bool(policy), "filter": True, "subgoal": subgoals, "path": placed}
        abilities |= {"check_subgoal": subgoals, "check_actions": True}
        abilities["obstacles"] = bool(self.hazards.radius)
        return Metadata(
            name=name,
            robot=self.robot,
            abilities=tuple(ability for ability, able in abilities.items() if able),
            state_size=sum(self.sizes),
            horizon=limits.horizon,
            max_delay=self.max_delay,
            risk_limit=limits.risk_limit,
            safe_limit=limits.risk_limit * self.hazards.negligible_share,
            max_age=MAX_AGE,
            calibration={"limits": limits.summary()},
        )

    def forward(self, feed: Mapping[str, Tensor]) -> Tensors:
        acting = (feed["query"] == _ACT) | (feed["query"] == _FILTER)
        last, of_policy, floats = feed["state"].split(self.sizes)
        perceived, remembered = floats.float().split(
            [sum(self.perceive.sizes), sum(self.step_sizes)]
        )
        seen = self.perceive(feed, acting, remembered[0] > 0, last, perceived)
        if self.has_unknown_actions:
            seen = seen._replace(novelty=torch.maximum(seen.novelty, self._stray(feed)))
        outcome = Outcome(
            *branch(
                acting,
                lambda: self._step(feed, seen, of_policy, remembered),
                lambda: (*self._check(feed, seen), of_policy, remembered),
            )
        )

        risk = outcome.step_risk.amax(dim=0)
        # Doubt about the rest of a future does not make a hazard seen in it less unsafe.
        uncertainty = torch.where(seen.settled, outcome.uncertainty, _UNKNOWN)
        cause, (stop_pose, creeping) = seen.fault, outcome.ending.split([3, 1], dim=1)
        if self.hazards.ventures:
            uncertainty = torch.where(creeping[0] > 0, _UNKNOWN, uncertainty)
        if self.hazards.radius:
            remark = torch.where(creeping[0] > 0, _UNSEEN_SPACE, 0)
            if (strength := self.dynamics.strength(seen.belief.state)) is not None:
                remark = torch.where((strength < 1) & (remark == 0), _WEAK_DRIVE, remark)
            cause = torch.where((cause > 0) | (seen.novelty[0] > 1), cause, remark[0])
        uncertainty = torch.where(risk > self.limits.risk_limit, 0.0, uncertainty)
        uncertainty = torch.where(
            seen.fault > 0, _UNKNOWN, torch.maximum(seen.novelty, uncertainty)
        )
        actions = self.actuators.denormalize_action(outcome.actions)
        untouched = (feed["query"] == _FILTER) & ~outcome.intervened
        places = seen.frame.world(torch.cat([outcome.subgoal, outcome.path]))
        floats = torch.cat([seen.memory, outcome.memory])
        return (
            torch.where(untouched, feed["proposed_actions"][0], actions[0]),
            places[0],
            risk,
            uncertainty[0],
            outcome.steps,
            places[1:],
            outcome.step_risk,
            actions[1:],
            outcome.intervened,
            seen.jumped,
            torch.cat([seen.readings, outcome.policy_memory, floats.double()]),
            cause,
            *(self._pictured(seen, stop_pose) if self.hazards.radius else ()),
        )

    def _pictured(self, seen: Perception, stop_pose: Tensor) -> Tensors:
        """Return the obstacles and the (3,) pose of the stop in the world's frame."""
        frame, yaw = seen.frame, seen.frame.start[0, 2:]
        places, velocities, radii = self.hazards.obstacles(seen.belief.scene).split([2, 2, 1], 1)
        rest = torch.cat([velocities @ frames.rotation(yaw), radii], dim=1).double()
        return (
            (radii > 0) * torch.cat([frame.world(places), rest], dim=1),
            torch.cat([frame.world(stop_pose[:, :2])[0], (yaw + stop_pose[0, 2:]).double()]),
        )

    def _stray(self, feed: Mapping[str, Tensor]) -> Tensor:
        """Return how far the proposed actions are from those that the models have learned."""
        least, most = self.actuators.least_known, self.actuators.most_known
        actions = self.actuators.normalize_action(feed["proposed_actions"])
        steps = torch.where(feed["query"] == _FILTER, 1, feed["proposed_steps"])
        asked = torch.arange(len(actions))[:, None] < steps
        return (asked * (actions - actions.clamp(least, most)).abs()).max() / _STRAY

    def _step(
        self, feed: Mapping[str, Tensor], seen: Perception, of_policy: Tensor, memory: Tensor
    ) -> Tensors:
        limits, rest = self.limits, self.actuators.rest
        _, plan, *memories = memory.split(self.step_sizes)
        on = feed["shield"] == _ON
        situation = Situation(
            watching=feed["shield"] != _OFF,
            steering=on,
            halt=(seen.novelty[0] > 1) | (seen.fault > 0),
            skipped=seen.skipped,
            last_action=self.actuators.normalize_action(feed["applied"])[None],
        )
        decided = self._decide(feed, seen, situation, [of_policy, *memories])
        actions, log_odds, uncertainty, path, intervened, subgoal, motion, ending = decided[:8]
        of_policy, *memories = decided[8:]

        def play_stop_plan() -> Tensors:
            later = (torch.arange(limits.lookahead) + seen.skipped).clamp(max=limits.lookahead)
            efforts = pad(plan.view(limits.lookahead, -1), (0, 0, 0, 1))
            return rest + efforts.index_select(0, later.long()), torch.ones(1)

        actions, intervened = override(on & seen.blind, play_stop_plan, (actions, intervened))
        rolling = frames.magnitude(motion[:, :2]) > limits.motion.rest
        parts = (rolling.float(), (actions - rest).flatten(), *memories)
        unused = limits.horizon - limits.lookahead
        return Outcome(
            actions=actions,
            subgoal=subgoal,
            path=pad(path, (0, 0, 0, unused)),
            step_risk=pad(log_odds.sigmoid(), (0, unused)),
            steps=torch.full((), limits.lookahead),
            uncertainty=uncertainty,
            intervened=intervened[0] > 0,
            ending=ending,
            policy_memory=of_policy,
            memory=torch.cat(parts),
        )[:]

    def _decide(
        self,
        feed: Mapping[str, Tensor],
        seen: Perception,
        situation: Situation,
        memories: list[Tensor],
    ) -> Tensors:
        """Return a decision's first five parts, its subgoal, motion and ending, and memories."""
        policy, filtering = self.policy, feed["query"] == _FILTER
        of_policy, of_shield, of_subgoal_shield = memories

        def foreign() -> Tensors:
            action = self.actuators.normalize_action(feed["proposed_actions"][:1])
            return action, torch.zeros(1, 2), torch.zeros(len(of_policy), dtype=torch.float64)

        def own() -> Tensors:
            assert policy
            action, *others = policy(feed, seen.sighted, seen.frame, seen.jumped, of_policy)
            return self.dynamics.gentlest(seen.belief.state, action), *others

        def guard(shield: Shield, action: Tensor, target: Tensor, memory: Tensor) -> Tensors:
            aim = policy.aim(feed, seen.frame, target) if policy else target
            guessed = torch.ones_like(filtering) if policy and not policy.aims else filtering
            proposal = Proposal(action, aim, guessed, self._speed_limit(seen, situation))
            decision, memory = shield(seen.belief, proposal, situation, memory)
            heading = shield.candidates.heading(decision.commands, decision.path)
            subgoal = torch.where(decision.intervened > 0, heading, target)
            ending = torch.cat([decision.stop_pose, decision.creeping[None]], dim=1)
            return (*decision[:5], subgoal, decision.motion, ending, memory)

        if not (policy and (subgoal_shield := self.subgoal_shield)):
            action, target, kept = branch(filtering, foreign, own) if policy else foreign()
            *decided, memory = guard(self.shield, action, target, of_shield)
            return (*decided, kept, memory, of_subgoal_shield)

        def filter_actions() -> Tensors:
            action, target, kept = foreign()
            *decided, memory = guard(self.shield, action, target, of_shield)
            return (*decided, kept, memory, torch.zeros(len(of_subgoal_shield)))

        def steer_subgoals() -> Tensors:
            action, target, kept = own()
            *decided, memory = guard(subgoal_shield, action, target, of_subgoal_shield)
            kept = policy.adopt(kept, seen.frame.world(decided[5])[0])
            return (*decided, kept, torch.zeros(len(of_shield)), memory)

        return branch(filtering, filter_actions, steer_subgoals)

    def _speed_limit(self, seen: Perception, situation: Situation) -> Tensor | None:
        """A robot that brakes worse than it should is slowed in proportion."""
        if (limit := self.hazards.speed_limit(seen.belief.scene)) is None:
            return None
        if (strength := self.dynamics.strength(seen.belief.state)) is not None:
            limit = limit * strength
        return torch.where(situation.steering, limit, _UNLIMITED)

    def _check(self, feed: Mapping[str, Tensor], seen: Perception) -> Tensors:
        horizon, evaluate, belief = self.limits.horizon, self.evaluate, seen.belief
        actions = self.actuators.normalize_action(feed["proposed_actions"])

        def of_actions() -> Tensors:
            return (*check_actions(evaluate, belief, actions), feed["proposed_steps"])

        def of_subgoal() -> Tensors:
            assert self.policy and self.policy.pursuit
            subgoal = seen.frame.local(feed["proposed_subgoal"])
            found = check_subgoal(evaluate, belief, self.policy.pursuit, subgoal)
            return (*found, torch.full((), horizon))

        if self.policy and self.policy.pursuit:
            found = branch(feed["query"] == _CHECK_SUBGOAL, of_subgoal, of_actions)
        else:
            found = of_actions()
        path, log_odds, uncertainty, creeping, steps = found
        asked = torch.arange(horizon) < steps
        return (
            self.actuators.rest.expand(self.limits.lookahead, -1),
            *(path[-1:], path, asked * log_odds.sigmoid(), steps),
            (asked * uncertainty).amax(dim=0, keepdim=True),
            torch.zeros((), dtype=torch.bool),
            pad((asked * creeping).amax(dim=0, keepdim=True), (3, 0))[None],
        )
