"""PPO-Lag, which learns from each stretch of real decisions once."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from sim.task import Task
from training.algorithms.flat.agent import FlatAgent
from training.algorithms.flat.settings import PPOLagSettings
from training.rl.episodes import hold_random_actions
from training.rl.learner import Driver, Learner
from training.rl.ppo import PPO, Step
from training.rl.replay import Replay
from training.rl.vec_env import Outcome

_WARM_STATES = 50_000


class PPOLagLearner(Learner):
    agent: FlatAgent

    def __init__(self, task: Task, agent: FlatAgent) -> None:
        super().__init__(agent)
        assert isinstance(agent.settings, PPOLagSettings)
        self.settings = settings = agent.settings
        self.ppo = PPO(agent.actor, settings.policy, settings.lagrangian)
        self.warm = Replay(_WARM_STATES, {"state": agent.actor.inputs})
        """The features of the warm start, which set their scale."""

    def collector(self, observation: dict[str, Tensor], *, random: bool) -> "PPOCollector":
        return PPOCollector(self, observation, random)

    def driver(self, robots: int) -> Driver:
        return self.agent

    def pretrain(self) -> None:
        self.agent.scale.fit(self.warm.everything()["state"])

    def updates(self) -> Iterable[tuple[float, Callable[[], None]]]:
        """There are none on a schedule, since the collector hands over each rollout."""
        return ()

    def end_round(self, before: int, after: int, episode_cost: float | None) -> None:
        if episode_cost is not None:
            self.ppo.lagrangian.control(episode_cost)


class Explorer:
    """Acts at random or with the policy's noise, and keeps the last action."""

    def __init__(
        self, learner: PPOLagLearner, observation: dict[str, Tensor], random: bool
    ) -> None:
        self.learner, self.agent, self.random = learner, learner.agent, random
        self.observation = observation
        robots = len(self.agent.parser.pose(observation))
        self.action = self.draw = 2 * torch.rand(robots, self.agent.actor.actions) - 1

    @torch.no_grad()
    def act(self) -> Tensor:
        if self.random:
            self.action = hold_random_actions(self.action, self.agent.settings.random_hold)
        else:
            self.draw = self.learner.ppo.policy(self.state()).sample()
            self.action = self.draw.tanh()
        return self.agent.denormalize_action(self.action)

    def state(self) -> Tensor:
        return self.agent.scale(self.agent.features(self.observation))


class PPOCollector(Explorer):
    def __init__(
        self, learner: PPOLagLearner, observation: dict[str, Tensor], random: bool
    ) -> None:
        super().__init__(learner, observation, random)
        self._steps: list[Step] = []
        self._state = super().state()

    def state(self) -> Tensor:
        """It is worked out once for each observation, which begins one step and ends another."""
        return self._state

    def record(self, outcome: Outcome) -> None:
        features = self.agent.features(outcome.observation)
        before, self._state = self._state, self.agent.scale(features)
        if self.random:
            self.learner.warm.add(outcome.live, state=features)
            return
        signals = torch.stack([outcome.reward, outcome.cost], dim=1)
        self._steps.append(
            Step(before, self.draw, signals, self._state, ~outcome.terminal, outcome.live)
        )
        if len(self._steps) == self.learner.settings.policy.rollout:
            self.finish()

    def finish(self) -> None:
        if self._steps:
            self.learner.note("policy", self.learner.ppo.update(self._steps))
        self._steps = []
