"""CERL's actor as the proposer of a planar shield, which knows nothing of its latent state."""

from collections.abc import Mapping

import torch
from torch import Tensor

from models_export.onnx.control_flow import Tensors, override
from models_export.safety.interfaces import Belief
from models_export.safety.perceive import Frame
from models_export.safety.policy import Policy
from runtime.signature import OBSERVATION
from training.algorithms.cerl.agent import Agent


class FilteringActor(Policy):
    """Its memory is the world model's latent state."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent.model.state_size)
        self.agent, self.aims = agent, bool(agent.planar and agent.planar.seeks_goal)

    def forward(
        self,
        feed: Mapping[str, Tensor],
        belief: Belief,
        frame: Frame,
        jumped: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        agent, model = self.agent, self.agent.model
        fields = {name: feed[OBSERVATION + name][None] for name in model.codec.fields}
        applied = agent.normalize_action(feed["applied"])[None]
        before = memory[None].float()
        state = model.observe(before, applied, model.read(fields, before))

        def after_the_delay() -> Tensors:
            later, actions = state, agent.normalize_action(feed["in_flight"])
            for action, share in zip(actions, feed["in_flight_periods"], strict=True):
                later = later + share * (model.predict(later, action[None]) - later)
            return (later,)

        (ahead,) = override(feed["in_flight_periods"].max() > 0, after_the_delay, (state,))
        goal = frame.local(feed[OBSERVATION + "goal"]) if self.aims else torch.zeros(1, 2)
        return agent.actor(ahead), goal, state[0].double()
