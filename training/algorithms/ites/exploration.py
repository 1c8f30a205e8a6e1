"""Safe exploration: the safety layer replaces risky subgoals while the agent learns."""

import torch
from torch import Tensor

from models_export.safety.hazards import excess_log_odds
from models_export.safety.interfaces import Belief
from training.algorithms.ites.agent import Agent
from training.algorithms.ites.policy import pursuit
from training.models.dynamics import EnsembleDynamics
from training.models.hazards import LearnedHazards


class ExplorationShield:
    """Guards many robots for one round, with a frozen copy of the world model.

    It verifies no stops, since a robot in training never loses its link.
    """

    def __init__(self, agent: Agent, robots: int) -> None:
        self._settings = agent.settings.shield
        self._dynamics, self._hazards = EnsembleDynamics(agent), LearnedHazards(agent, solid=False)
        self._subgoals = pursuit(agent, self._settings.lookahead_steps(agent.period))
        self._sides = torch.zeros(robots, 1)

    @torch.inference_mode()
    def correct(
        self, scene: Tensor, body: Tensor, subgoal: Tensor, new_goal: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return which robots should head elsewhere, and their (risky, 2) new subgoals."""
        self._sides[new_goal] = 0
        (risky,) = self._violations(Belief(body, scene), subgoal).nonzero().T
        if not len(risky):
            return risky, subgoal[risky]
        choices = self._subgoals.fan(subgoal[risky])
        rows = risky.repeat_interleave(choices.shape[1])
        violations = self._violations(Belief(body[rows], scene[rows]), choices.flatten(0, 1))
        best = self._subgoals.rank(violations.view(len(risky), -1), self._sides[risky]).argmin(
            dim=1
        )
        sides = self._subgoals.sides[best, None]
        self._sides[risky] = torch.where(sides == 0, self._sides[risky], sides)
        return risky, choices[torch.arange(len(risky)), best]

    def _violations(self, belief: Belief, subgoals: Tensor) -> Tensor:
        commands = subgoals.expand(self._subgoals.steps, -1, -1)
        rollout = self._subgoals.imagine(self._dynamics, belief, commands, None)
        log_odds = self._hazards.log_odds(
            belief.scene, rollout, torch.tensor(self._settings.margin)
        )
        return excess_log_odds(log_odds, self._settings.risk_limit).sum(dim=0)
