"""How CERL acts while it trains, and what it remembers. No shield guards it."""

import torch
from torch import Tensor

from bridge.errors import ForestallError
from training.algorithms.cerl.agent import Agent
from training.algorithms.cerl.first_policy import FirstPolicy
from training.algorithms.cerl.planar import ShieldLearner
from training.algorithms.cerl.sequences import Sequences, Steps
from training.rl.vec_env import Outcome


class CERLCollector:
    def __init__(
        self,
        agent: Agent,
        replay: Sequences,
        shield: ShieldLearner | None,
        observation: dict[str, Tensor],
        first: FirstPolicy | None,
        random: bool,
    ) -> None:
        """`first`, if given, may override the actor. With `random`, the actor is not used."""
        self._agent, self._replay, self._first, self._random = agent, replay, first, random
        count = len(observation[agent.model.speed_field])
        self._state, self._action = agent.blank(count)
        self._rows: list[Steps] = []
        self._lengths = torch.ones(count, dtype=torch.long)
        self._remember(observation, torch.zeros(count), torch.zeros(count))
        self._shield, self._start = shield, observation
        self._trail: list[tuple[Tensor, Outcome]] = []

    @torch.no_grad()
    def act(self) -> Tensor:
        agent, now, first = self._agent, self._rows[-1], self._first
        if first and (self._random or not first.driving):
            self._action = first.act(now.cost, None)
        else:
            self._state = agent.model.observe(self._state, now.action, now.reading)
            action, _ = agent.actor.draw(self._state, torch.randn(self._action.shape))
            self._action = first.act(now.cost, action) if first else action
        return agent.denormalize_action(self._action)

    def record(self, outcome: Outcome) -> None:
        cost = outcome.cost / self._agent.settings.action_repeat
        if cost.max() > 1:
            raise ForestallError(f"CERL needs a step's cost to be at most 1, not {cost.max():g}")
        self._lengths += outcome.live
        if self._shield:
            self._trail.append((self._action, outcome))
        self._remember(outcome.observation, outcome.reward, cost)

    def finish(self) -> None:
        columns = [torch.stack(column, dim=1) for column in zip(*self._rows, strict=True)]
        length = self._replay.length
        if self._shield:
            self._shield.add_round(self._start, self._trail)
        for copy, episode in enumerate(map(Steps._make, zip(*columns, strict=True))):
            # Of a long rest at the end, one sequence is all that there is to learn.
            moving = (episode.action != self._agent.rest).any(dim=1)
            if moving.any():
                end = min(int(moving.nonzero().max()) + length, int(self._lengths[copy]))
                self._replay.add(Steps(*(rows[:end].clone() for rows in episode)))

    def _remember(self, observation: dict[str, Tensor], reward: Tensor, cost: Tensor) -> None:
        reading = self._agent.model.read(
            observation, self._rows[-1].reading if self._rows else self._state
        )
        answers = self._agent.model.answers(observation)
        self._rows.append(Steps(reading, answers, self._action, reward, cost))
