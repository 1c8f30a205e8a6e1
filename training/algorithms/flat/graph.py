"""A flat policy with the policy file's signature. It imagines nothing, so it has no shield."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from models_export.onnx.control_flow import Tensors
from runtime.metadata import Metadata
from runtime.signature import OBSERVATION
from sim.task import Task
from training.algorithms.flat.agent import FlatAgent
from training.export.servable import Servable


class FlatGraph(nn.Module):
    def __init__(self, agent: FlatAgent) -> None:
        super().__init__()
        self.agent = agent

    def forward(self, feed: Mapping[str, Tensor]) -> Tensors:
        agent = self.agent
        seen = {name: feed[OBSERVATION + name][None] for name in agent.parser.roles.fields}
        return (
            agent(seen)[0],
            torch.zeros(2, dtype=torch.float64),
            torch.ones(()),  # No risk is ruled out.
            torch.full((), 2.0),  # Nothing is familiar.
            torch.zeros((), dtype=torch.int64),
            torch.zeros(1, 2, dtype=torch.float64),
            torch.zeros(1),
            agent.denormalize_action(agent.rest)[None],
            torch.zeros((), dtype=torch.bool),
            torch.zeros((), dtype=torch.bool),
            feed["state"].clone(),
            torch.zeros((), dtype=torch.int64),
        )


def servable(task: Task, agent: FlatAgent) -> Servable:
    robot = task.robot_with(task.roles.fields)
    metadata = Metadata(
        "", robot, ("act",), state_size=1, horizon=1, max_delay=0.0, risk_limit=0.0, shielded=False
    )
    return Servable(FlatGraph(agent), metadata)
