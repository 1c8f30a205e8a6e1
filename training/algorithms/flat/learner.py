"""TD3-Lag and SAC-Lag."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from sim.task import Task
from training.algorithms.flat.agent import FlatAgent
from training.algorithms.flat.settings import FlatSettings
from training.rl.actor_critic import ActorCritic
from training.rl.critics import Transitions
from training.rl.episodes import hold_random_actions
from training.rl.learner import Driver, Learner
from training.rl.replay import Replay
from training.rl.vec_env import Outcome


class FlatLearner(Learner):
    agent: FlatAgent

    def __init__(self, task: Task, agent: FlatAgent) -> None:
        super().__init__(agent)
        assert isinstance(agent.settings, FlatSettings)
        self.settings = settings = agent.settings
        self.actor_critic = ActorCritic(agent.actor, settings.policy, settings.lagrangian)
        state, actions = agent.actor.inputs, agent.actor.actions
        self.steps = Replay(
            settings.policy.replay_size,
            {"state": state, "action": actions, "reward": 1, "next_state": state, "cost": 1}
            | {"alive": 1},
        )

    def collector(self, observation: dict[str, Tensor], *, random: bool) -> "FlatCollector":
        return FlatCollector(self, observation, random)

    def driver(self, robots: int) -> Driver:
        return self.agent

    def pretrain(self) -> None:
        self.agent.scale.fit(self.steps.everything()["state"])

    def updates(self) -> Iterator[tuple[float, Callable[[], None]]]:
        yield self.settings.policy.updates_per_decision, self._update

    def end_round(self, before: int, after: int, episode_cost: float | None) -> None:
        self.actor_critic.end_round(episode_cost)

    def _update(self) -> None:
        batch = self.steps.sample(self.settings.policy.batch_size)
        scaled = {name: self.agent.scale(batch[name]) for name in ("state", "next_state")}
        self.note("policy", self.actor_critic.update(Transitions(**batch | scaled)))


class FlatCollector:
    def __init__(self, learner: FlatLearner, observation: dict[str, Tensor], random: bool) -> None:
        self._learner, self._agent, self._random = learner, learner.agent, random
        self._state = self._agent.features(observation)
        self._action = 2 * torch.rand(len(self._state), self._agent.actor.actions) - 1

    @torch.no_grad()
    def act(self) -> Tensor:
        if self._random:
            self._action = hold_random_actions(self._action, self._agent.settings.random_hold)
        else:
            self._action = self._learner.actor_critic.policy.explore(self._agent.scale(self._state))
        return self._agent.denormalize_action(self._action)

    def record(self, outcome: Outcome) -> None:
        before, self._state = self._state, self._agent.features(outcome.observation)
        self._learner.steps.add(
            outcome.live,
            state=before,
            action=self._action,
            reward=outcome.reward[:, None],
            next_state=self._state,
            cost=outcome.cost[:, None],
            alive=(~outcome.terminal)[:, None].float(),
        )

    def finish(self) -> None:
        """Do nothing, since `record` has already stored every step in the replay."""
