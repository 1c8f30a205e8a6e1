"""CERL's latent model as the safety layer's dynamics and hazards."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from models_export.safety import frames
from models_export.safety.hazards import Hazards
from models_export.safety.interfaces import Dynamics, Estimate, Fields, Rollout
from training.algorithms.cerl.agent import Agent
from training.algorithms.cerl.ensemble import EVERY
from training.algorithms.cerl.ground import Ground
from training.algorithms.cerl.model_learner import SETTLING

_REST_SPEED = 0.04
"""Of the top speed. Below it the brake, which never quite holds still, gives the rest action."""
_ODDS_PER_METRE = 100.0
"""The log-odds that stand for a margin, about as at the edge of a Safety-Gymnasium hazard."""
_BEHIND, _BEHIND_ODDS = 0.1, 1.5
"""From so many metres behind the camera a map has only its memory, and so many log-odds are added.
It has learned from an actor that seldom backs into hazards, and so expects too few there."""


class LatentDynamics(Dynamics):
    """It knows no pose. Its memory is the latent state, and the familiar readings in a row."""

    brakes_when_unfamiliar = False
    loss_limit: Tensor
    """The worst reconstruction of a reading that is still familiar."""

    def __init__(self, agent: Agent, period: float, top_speed: float, which: slice = EVERY) -> None:
        super().__init__()
        self.agent, self.period, self.top_speed, self.which = agent, period, top_speed, which
        self.members = len(range(agent.settings.model.members)[which])
        self.fields, self.memory_size = agent.model.codec.fields, agent.settings.model.state + 1
        self.register_buffer("loss_limit", torch.ones(()))

    def estimate(self, fields: Fields, action: Tensor, memory: Tensor, again: Tensor) -> Estimate:
        model, (before, count) = self.agent.model, memory.split([self.memory_size - 1, 1])
        reading = model.codec.read(fields)
        state = torch.where(again, before, model.observe(before[None], action, reading))
        novelty = (
            model.codec.reconstruction_loss(state, model.codec.target(reading)) / self.loss_limit
        )
        count = torch.where(novelty <= 1, count + ~again, 0.0)
        return Estimate(state, novelty, count >= SETTLING, torch.cat([state[0], count]))

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        model = self.agent.model
        stacked = states.view(self.members, -1, states.shape[-1])
        stacked = model.rssm.imagine(stacked, actions.expand(self.members, -1, -1), self.which)
        states = stacked.view(states.shape)
        if model.ground:
            return states, model.ground.motion(states)
        return states, pad(self.period * model.velocity(states)[..., :2], (0, 1))

    def brake(self, states: Tensor) -> Tensor:
        resting = frames.length(self.agent.model.velocity(states)) < _REST_SPEED * self.top_speed
        return torch.where(resting, self.agent.rest, self.agent.brake(states))

    def disagreement(self, rollout: Rollout) -> Tensor:
        return frames.spread(rollout.states)

    def single(self) -> Dynamics:
        return LatentDynamics(self.agent, self.period, self.top_speed, slice(1))


class _Sceneless(Hazards):
    """Hazards that are read from the imagined states."""

    solid = False

    def read(self, fields: Fields) -> tuple[Tensor, Tensor]:
        return torch.zeros(1, 1), torch.zeros(1)

    def seen_from(self, pose: Tensor, scene: Tensor) -> Tensor:
        return scene


class LatentHazards(_Sceneless):
    """The cost head judges each imagined state."""

    sight, negligible_share = 1e9, 0.06

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.cost, self.members = agent.model.cost, agent.settings.model.members

    def log_odds(self, scene: Tensor, rollout: Rollout, margins: Tensor) -> Tensor:
        # Every cost head judges, even if only one member has imagined.
        states = rollout.states.transpose(0, 1).expand(self.members, -1, -1, -1)
        return self.cost(states)[..., 0].amax(dim=0) + _ODDS_PER_METRE * margins


class GroundHazards(_Sceneless):
    """The first imagined state's map of the ground judges the whole way."""

    negligible_share = 0.24

    def __init__(self, ground: Ground) -> None:
        super().__init__()
        self.ground, self.sight = ground, ground.sight

    def log_odds(self, scene: Tensor, rollout: Rollout, margins: Tensor) -> Tensor:
        points = frames.to_local(rollout.motions[:1], rollout.paths)
        odds = self.ground.log_odds(rollout.states[:1], points)
        odds = odds + _BEHIND_ODDS * (-points[..., 0] / _BEHIND).clamp(0, 1)
        return odds.amax(dim=1) + _ODDS_PER_METRE * margins
