"""ITES's two safety losses. Both are risks, to be added to an actor's loss.

The paper writes them with a minus sign because its cost model gives P(safe).
"""

import torch
from torch import Tensor

from training.ites.agent import Agent


def subgoal_risk(agent: Agent, scene: Tensor, subgoal: Tensor) -> Tensor:
    """The high level's loss (Eq. 8): how likely its subgoals are to lie in a hazard."""
    return agent.cost_model.risk(scene, subgoal[:, None], agent.settings.safety.blur).mean()


def imagined_risk(agent: Agent, scene: Tensor, body: Tensor, subgoal: Tensor, steps: int) -> Tensor:
    """The low level's loss (Eq. 10): the risk where it is imagined to be after some steps."""
    world = agent.world_model
    pose = body.new_zeros(len(body), 3)
    for _ in range(steps):
        # The gradient reaches each action through the dynamics, not through later decisions.
        with torch.no_grad():
            state = agent.low_state(scene, body, pose, subgoal)
        elite = world.elites[torch.randint(len(world.elites), (1,))]
        bodies, poses = world(body[None], pose[None], agent.low(state)[None], elite)
        body, pose = bodies[0], poses[0]
    return agent.cost_model.risk(scene, pose[:, None, :2], agent.settings.safety.blur).mean()
