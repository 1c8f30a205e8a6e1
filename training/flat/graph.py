"""A flat policy with the policy file's signature. It imagines nothing, so it has no shield."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from models_export.control_flow import Tensors
from runtime.metadata import Metadata
from runtime.signature import OBSERVATION
from sim.task import Task
from training.flat.agent import FlatAgent
from training.servable import Servable


class FlatGraph(nn.Module):
    low: Tensor
    high: Tensor
    rest: Tensor

    def __init__(self, task: Task, agent: FlatAgent) -> None:
        super().__init__()
        self.agent = agent
        for name in ("low", "high", "rest"):
            self.register_buffer(name, torch.tensor(getattr(task.robot.action, name)))

    def forward(self, feed: Mapping[str, Tensor]) -> Tensors:
        agent = self.agent
        seen = {name: feed[OBSERVATION + name][None] for name in agent.senses.roles.fields}
        action = agent.actor(agent.scale(agent.features(seen)))[0] * agent.saturation
        return (
            action.clamp(self.low, self.high),
            torch.zeros(2, dtype=torch.float64),
            torch.ones(()),  # No risk is ruled out.
            torch.full((), 2.0),  # Nothing is familiar.
            torch.zeros((), dtype=torch.int64),
            torch.zeros(1, 2, dtype=torch.float64),
            torch.zeros(1),
            self.rest[None].clone(),
            torch.zeros((), dtype=torch.bool),
            torch.zeros((), dtype=torch.bool),
            feed["state"].clone(),
        )


def servable(task: Task, agent: FlatAgent) -> Servable:
    robot = task.robot_with(task.roles.fields)
    metadata = Metadata(
        "", robot, ("act",), state_size=1, horizon=1, max_delay=0.0, risk_limit=0.0, shielded=False
    )
    return Servable(FlatGraph(task, agent), metadata)
