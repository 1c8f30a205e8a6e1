"""Safe exploration: the shield guards every robot while the agent learns."""

import torch
from torch import Tensor

from training.ites.agent import Agent
from training.ites.shield import Shield


class Guard:
    """For one round, since it holds a frozen copy of the world model."""

    def __init__(self, agent: Agent, robots: int) -> None:
        self._shield = Shield(agent)
        self._sides = torch.zeros(robots, 1)

    @torch.inference_mode()
    def correct(
        self, scene: Tensor, body: Tensor, subgoal: Tensor, new_goal: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Which robots should head elsewhere, and where. It makes no stop plans."""
        shield = self._shield
        self._sides[new_goal] = 0
        (risky,) = (~shield.approves(shield.assess(scene, body, subgoal, ways=0))).nonzero().T
        if not len(risky):
            return risky, subgoal[risky]
        choices = shield.alternatives(subgoal[risky])
        rows = risky.repeat_interleave(choices.shape[1])
        plans = shield.assess(scene[rows], body[rows], choices.flatten(0, 1), ways=0)
        best, self._sides[risky] = shield.choose(plans, self._sides[risky], torch.tensor(False))
        return risky, choices[torch.arange(len(risky)), best]
