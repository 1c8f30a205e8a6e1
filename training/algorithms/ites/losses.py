"""ITES's two safety losses, each added to an actor's loss.

The paper subtracts P(safe) at one point. We add -log P(safe), averaged along the way there: its
gradient does not vanish inside a hazard, and it gives no reward for leaping through one.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from models_export.safety import frames
from training.algorithms.ites.agent import Agent


def subgoal_loss(agent: Agent, scene: Tensor, subgoal: Tensor) -> Tensor:
    """Return the high level's safety loss (Eq. 8) at evenly spaced points up to the subgoal."""
    count = agent.settings.safety.subgoal_points
    fractions = torch.arange(1, count + 1)[:, None] / count
    return _danger(agent, scene, fractions * subgoal[:, None])


def imagination_loss(
    agent: Agent, steps: int, scene: Tensor, body: Tensor, subgoal: Tensor
) -> Tensor:
    """Return the low level's safety loss (Eq. 10) on its imagined path toward the subgoal."""
    pose = body.new_zeros(len(body), 3)
    path = []
    for _ in range(steps):
        # The gradient reaches each action through the dynamics, not through later decisions.
        with torch.no_grad():
            state = agent.low_state(
                body, agent.clearances(scene, pose), frames.to_local(pose, subgoal)
            )
        body, pose = agent.world_model(body, pose, agent.low(state))
        path.append(pose[:, :2])
    return _danger(agent, scene, torch.stack(path, dim=1))


def _danger(agent: Agent, scene: Tensor, points: Tensor) -> Tensor:
    return softplus(
        agent.cost_model.logit(scene, points, agent.settings.safety.edge_softness)
    ).mean()
