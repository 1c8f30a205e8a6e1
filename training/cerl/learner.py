"""How CERL's networks learn from experience."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from sim.task import Task
from training.cerl.agent import Agent
from training.cerl.behaviour import Behaviour
from training.cerl.braking import Braking
from training.cerl.explorer import CERLExplorer
from training.cerl.model_learner import ModelLearner
from training.cerl.sequences import Sequences, Steps
from training.learner import Learner
from training.replay import Replay

_STARTS = 4096


class CERLLearner(Learner):
    agent: Agent
    handed_over: Tensor
    """From the first policy to the actor."""

    def __init__(self, task: Task, agent: Agent) -> None:
        super().__init__(agent)
        self.settings = settings = agent.settings
        self.sequences = Sequences(settings.replay_episodes, settings.model.sequence)
        self.model = ModelLearner(agent.model, settings.model)
        self.behaviour, self.braking = Behaviour(agent, task.episode_steps), Braking(agent)
        self.register_buffer("handed_over", torch.tensor(False))
        self.starts = Replay(_STARTS, {"state": settings.model.state})
        """Of dreams: states from recent episodes, since the constraint is on today's policy."""

    def explorer(self, observation: dict[str, Tensor], *, random: bool) -> CERLExplorer:
        """A random policy would break the budget, so the warm start is the first policy's."""
        return CERLExplorer(self.agent, self.sequences, observation, first=not self.handed_over)

    def pretrain(self) -> None:
        if self.sequences.episodes:
            self._fit_scale()
            for _ in range(self.settings.pretrain_updates):
                self._update_model()

    def updates(self) -> Iterator[tuple[float, Callable[[], None]]]:
        rate = self.settings.updates_per_decision
        if self.sequences.episodes:
            yield rate, self._update
            yield rate * self.settings.brake.update_share, self._update_brake

    def end_round(self, before: int, after: int, episode_cost: float | None) -> None:
        if self.sequences.episodes:
            self._fit_scale()
        if self.handed_over and episode_cost is not None:
            self.behaviour.confront(episode_cost)
        due = after * self.settings.action_repeat >= self.settings.first_policy_steps
        self.handed_over |= due and self.behaviour.slack > 0
        self.losses |= {"surprise": self.behaviour.surprise, "handed_over": self.handed_over}

    def _update(self) -> None:
        self._update_model()
        settings = self.settings.behaviour
        self.note("behaviour", self.behaviour.evaluate(self._starts(settings.evaluation_starts)))
        self.note("behaviour", self.behaviour.improve(self._starts(settings.starts)))

    def _update_brake(self) -> None:
        if len(self.starts):
            self.losses["brake"] = self.braking.update(self._starts(self.settings.brake.starts))

    def _update_model(self) -> None:
        """Every other sequence is from a recent episode."""
        settings = self.settings
        half = settings.model.members * settings.model.sequences // 2
        recent = self.sequences.sample(half, settings.recent_episodes)
        mixed = [
            one for pair in zip(recent, self.sequences.sample(half), strict=True) for one in pair
        ]
        columns = (torch.stack(column) for column in zip(*mixed, strict=True))
        batch = Steps(*(column.unflatten(0, (settings.model.members, -1)) for column in columns))
        losses, states, settled = self.model.update(batch)
        self.note("model", losses)
        self.starts.add(state=states[:, ::2][settled[:, ::2]])

    def _starts(self, count: int) -> Tensor:
        return self.starts.sample(count)["state"]

    def _fit_scale(self) -> None:
        self.agent.model.codec.fit_scale([episode.reading for episode in self.sequences.episodes])
