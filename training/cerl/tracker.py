"""The filter as it is served: what a request does to a client's latent state."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bridge.spec import RobotSpec
from models_export.control_flow import override
from runtime.signature import OBSERVATION
from training.cerl.agent import Agent
from training.cerl.model_learner import SETTLING

_HUGE = 1e6


class Memory(NamedTuple):
    """The parts of the opaque state, which is all zeros at the start of an episode."""

    latent: Tensor
    oldest: Tensor
    """Of the actions that were in flight."""
    age: Tensor
    """Familiar readings in a row."""
    blind: Tensor
    """Unfamiliar readings in a row that it has ignored."""
    fingerprint: Tensor
    """Of the last reading."""


class Tracked(NamedTuple):
    state: Tensor
    novelty: Tensor
    """How badly the filter explains the reading. Above 1 it is unfamiliar."""
    settled: Tensor
    lost: Tensor
    """The reading is unfamiliar, and there is no better state to go by."""
    memory: Tensor


class Tracker(nn.Module):
    probe: Tensor
    misfit_limit: Tensor

    def __init__(self, agent: Agent, robot: RobotSpec) -> None:
        super().__init__()
        self.agent = agent
        self.sizes = [agent.settings.model.state, robot.action.size, 1, 1, 1]
        blank = {name: torch.zeros(1, *field.shape) for name, field in robot.observation.items()}
        size = agent.model.codec.read(blank).numel()
        self.register_buffer("probe", torch.arange(1, size + 1, dtype=torch.float64).sin())
        self.register_buffer("misfit_limit", torch.ones(()))  # Calibration sets it.

    def forward(self, feed: Mapping[str, Tensor], acting: Tensor, shielded: Tensor) -> Tracked:
        agent, model, memory = (
            self.agent,
            self.agent.model,
            Memory(*feed["state"].split(self.sizes)),
        )
        in_flight, part = agent.effective(feed["in_flight"]), feed["in_flight_periods"][0]
        # With a delay, the last period ran the end of one action and the start of the next.
        late = part * memory.oldest.float() + (1 - part) * in_flight[0]
        applied = torch.where(part > 0, late, agent.effective(feed["applied"]))[None]

        fields = {name: feed[OBSERVATION + name][None] for name in model.codec.fields}
        reading = model.codec.read(fields)
        # A scan's infinity would make it NaN, and every check a new reading.
        numbers = reading.flatten().double().clamp(-_HUGE, _HUGE)
        fingerprint = (numbers * self.probe).sum(dim=0, keepdim=True)
        # A check of the reading that was just acted on must not count it a second time.
        again = ~acting & (memory.age > 0) & ((fingerprint - memory.fingerprint).abs() < 1e-7)
        before = memory.latent[None].float()
        filtered = torch.where(again, before, model.filter(before, applied, reading))
        novelty = model.codec.misfit(filtered, model.codec.target(reading)) / self.misfit_limit
        unfamiliar = ~(novelty <= 1)

        # The shield brakes by what it last knew, and not by a reading that it cannot explain.
        recent = (memory.age >= SETTLING) | (memory.blind > 0)
        recent = recent & (memory.blind < agent.settings.shield.lookahead)
        ignored = acting & shielded & unfamiliar & recent
        (state,) = override(ignored[0], lambda: (model.rssm.predict(before, applied),), (filtered,))
        lost = unfamiliar & ~ignored
        age = torch.where(unfamiliar, 0.0, memory.age + (~again).double())
        blind = torch.where(ignored, memory.blind + 1, 0.0)
        memory = Memory(state[0].double(), in_flight[0].double(), age, blind, fingerprint)
        return Tracked(state, novelty, age >= SETTLING, lost, torch.cat(memory))

    def pack(self, latents: Tensor) -> Tensor:
        """The opaque states, before each decision, of undelayed episodes with these latents."""
        decisions, episodes, _ = latents.shape
        parts = Memory(*(torch.zeros(decisions, episodes, size) for size in self.sizes))
        age = parts.age + torch.arange(decisions)[:, None, None]
        return torch.cat(parts._replace(latent=latents, age=age), dim=-1).double()
