"""CERL's actor as a proposer, and the ways round a hazard that hand back to it.

Braking in front of a hazard would leave the robot at its edge, where a latent model cannot tell
inside from outside. A camera does not even see that ground.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import pad

from models_export.safety import frames
from models_export.safety.imagination import play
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
from models_export.safety.perceive import Frame
from models_export.safety.policy import Policy
from models_export.safety.sequences import extremes
from training.algorithms.cerl.agent import Agent

_DIRECTIONS = 8
_INSIST = 4
"""Another controller's action is taken to last for so many reaction times."""
_SWERVE_SHARE, _ROUND_SHARE = 0.4, 0.9
"""The shares of the lookahead for which a swerve, and a way round, go before the actor acts."""
_HAZARD_WEIGHT = 1.0
"""In squashed reward, for each unit of excess log-odds."""
_TOLERANCE = 0.3
"""The squashed reward that the proposer may give away before it is overruled."""
_DISTANCE_WEIGHT = 0.03
"""For each unit by which another controller's action is changed."""


class ActorPolicy(Policy):
    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.actor = agent.actor

    def forward(
        self,
        feed: Mapping[str, Tensor],
        belief: Belief,
        frame: Frame,
        jumped: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        return self.actor(belief.state), torch.zeros(1, 2), memory


class Swerves(Candidates):
    """A command is an action, and then 1 if it is to be taken or 0 if the actor is to decide."""

    time: Tensor
    swerves: Tensor
    rounds: Tensor
    bias: Tensor

    def __init__(self, agent: Agent, limits: Limits) -> None:
        super().__init__()
        self.agent, self.reaction, self.size = agent, limits.reaction, len(agent.rest) + 1
        self.keeping = 1 + _DIRECTIONS
        self.register_buffer("time", torch.arange(limits.lookahead)[:, None, None])
        efforts = pad(extremes(len(agent.rest), _DIRECTIONS), (0, 1), value=1.0)
        swerves = efforts * (self.time < _SWERVE_SHARE * limits.lookahead)
        # A way round a hazard turns for a while, and then drives on.
        turning = self.time < _SWERVE_SHARE * limits.lookahead
        sides = [
            torch.where(turning, efforts[1::2], efforts.roll(side, 0)[1::2]) for side in (1, -1)
        ]
        rounds = torch.cat(sides, dim=1) * (self.time < _ROUND_SHARE * limits.lookahead)
        self.register_buffer("swerves", swerves)
        self.register_buffer("rounds", rounds)
        self.register_buffer(
            "bias",
            _TOLERANCE * (torch.arange(2 * self.keeping + 1 + rounds.shape[1]) >= self.keeping),
        )

    def imagine(
        self, dynamics: Dynamics, belief: Belief, commands: Tensor, braking: Tensor | None
    ) -> Rollout:
        def control(states: Tensor, commands: Tensor) -> Tensor:
            actions, taken = commands.split([self.size - 1, 1], dim=-1)
            return torch.where(taken > 0, actions, self.agent.actor(states))

        return play(dynamics, belief.state, commands, braking, control)

    def course(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        """Another controller may insist, so its action lasts for longer."""
        lasts = self.time < torch.where(proposal.foreign, _INSIST * self.reaction, 1)
        return lasts * pad(proposal.action, (0, 1), value=1.0)

    def sample(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        course = self.course(proposal, precedent)
        later = torch.where(course[..., -1:] > 0, course, self.swerves.roll(1, dims=0))
        free = [torch.zeros_like(course), precedent.commands[:, None], self.swerves, self.rounds]
        return torch.cat([course, later, *free], dim=1)

    def score(
        self, trial: Trial, proposal: Proposal, precedent: Precedent
    ) -> tuple[Tensor, Tensor]:
        """The model knows no positions, so progress is the task's own reward."""
        reward = self.agent.model.reward(trial.rollout.states[:, 0]).sum(dim=(0, 2))
        distance = (
            proposal.foreign * frames.length(trial.rollout.actions[0] - proposal.action)[:, 0]
        )
        hazards = trial.costs.sum(dim=0)
        return (
            _HAZARD_WEIGHT * hazards - reward + _DISTANCE_WEIGHT * distance + self.bias,
            torch.zeros(1),
        )
