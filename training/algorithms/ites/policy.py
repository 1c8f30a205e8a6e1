"""ITES's two levels as the safety layer meets them: a proposer, and for legs a brake."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from models_export.onnx.control_flow import override
from models_export.safety import frames
from models_export.safety.interfaces import Belief
from models_export.safety.perceive import Frame
from models_export.safety.policy import Policy
from models_export.safety.subgoals import Subgoals
from runtime.signature import OBSERVATION
from training.algorithms.ites.agent import Agent
from training.rl.episodes import Episodes

_FAN_RANGE = 1.3
"""Other subgoals are tried this many subgoal ranges away."""
_BRAKING_SECONDS = 0.25
"""To brake, the low level is sent back to where its velocity had it this long ago."""
_STANDING_SHARE = 0.15
"""Below this share of its top speed, a robot on legs is left to stand."""


def pursuit(agent: Agent, steps: int) -> Subgoals:
    """Return the ways that the low level would go toward other subgoals."""
    return Subgoals(agent.pursue, steps, _FAN_RANGE * agent.settings.subgoal_range)


class HierarchicalPolicy(Policy):
    """Its memory is the decisions made with the subgoal, and the subgoal and goal in the world."""

    def __init__(self, agent: Agent, lookahead: int, searches_subgoals: bool) -> None:
        super().__init__(5, pursuit(agent, lookahead), searches_subgoals)
        self.agent = agent

    def forward(
        self,
        feed: Mapping[str, Tensor],
        belief: Belief,
        frame: Frame,
        jumped: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        agent, (body, scene) = self.agent, belief
        goal, (age, subgoal, last_goal) = feed[OBSERVATION + agent.goal], memory.split([1, 2, 2])
        due = (age[0] == 0) | (age[0] >= agent.settings.subgoal_period)
        due = due | (goal != last_goal).any() | jumped

        def propose() -> tuple[Tensor, ...]:
            return frame.world(agent.propose(scene, body, frame.local(goal)))[0], age * 0

        subgoal, age = override(due, propose, (subgoal, age))
        target = frame.local(subgoal)
        clearances = agent.clearances(scene, torch.zeros(1, 3))
        action = agent.low(agent.low_state(body, clearances, target))
        return action, target, torch.cat([age + 1, subgoal, goal.double()])

    def aim(self, feed: Mapping[str, Tensor], frame: Frame, subgoal: Tensor) -> Tensor:
        """With a scan a subgoal is only a detour, which may be the very one that is blocked."""
        if self.searches_subgoals or not self.agent.parser.roles.scan:
            return subgoal
        return frame.local(feed[OBSERVATION + self.agent.goal])

    def adopt(self, memory: Tensor, subgoal: Tensor) -> Tensor:
        return torch.cat([memory[:1], subgoal, memory[3:]])


class LowLevelBrake(nn.Module):
    """Maps (N, S) body states to the (N, A) actions with which the low level stops."""

    def __init__(self, agent: Agent, episodes: Episodes) -> None:
        super().__init__()
        velocities = agent.parser.body(episodes.observation)[..., agent.parser.velocity]
        self.agent, self.slow = (
            agent,
            _STANDING_SHARE * float(frames.length(velocities).quantile(0.99)),
        )

    def forward(self, body: Tensor) -> Tensor:
        agent, velocity = self.agent, body[:, self.agent.parser.velocity]
        far_from_hazards = body.new_ones(len(body), len(agent.low_feelers))
        action = agent.low(agent.low_state(body, far_from_hazards, -_BRAKING_SECONDS * velocity))
        # No gait quite holds still, so a robot that nearly does is left alone.
        return torch.where(frames.length(velocity) < self.slow, agent.rest, action)
