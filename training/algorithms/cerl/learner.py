"""How CERL's networks learn from experience."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from sim.task import Task
from training.algorithms.cerl.agent import Agent
from training.algorithms.cerl.behaviour import Behaviour, ReplayBatch
from training.algorithms.cerl.braking import Braking
from training.algorithms.cerl.collector import CERLCollector
from training.algorithms.cerl.first_policy import FirstPolicy
from training.algorithms.cerl.model_learner import SETTLING, ModelLearner
from training.algorithms.cerl.planar import ShieldLearner
from training.algorithms.cerl.sequences import Sequences, Steps
from training.rl.learner import Driver, Learner
from training.rl.replay import Replay
from training.runs.curves import BARRIER

_STARTS = 4096
_FEWEST_DRIVEN = 0.3
"""The least share of the robots that the first policy lets drive."""


class CERLLearner(Learner):
    agent: Agent
    handed_over: Tensor
    """Whether control has passed from the first policy to the actor."""

    def __init__(self, task: Task, agent: Agent) -> None:
        super().__init__(agent)
        self.settings = settings = agent.settings
        self.sequences = Sequences(settings.replay_episodes, settings.model.sequence)
        self.model = ModelLearner(agent.model, settings.model)
        self.behaviour, self.braking = Behaviour(agent, task.episode_steps), Braking(agent)
        self.shield = ShieldLearner(agent.planar, task) if agent.planar else None
        self._tally: list[tuple[float, bool]] = []
        """For each update of this round, the slack and whether the barrier shortened the step."""
        self.register_buffer("handed_over", torch.tensor(False))
        self._episode_steps = task.episode_steps
        self._first: FirstPolicy | None = None
        self.starts = Replay(_STARTS, {"state": agent.model.state_size})
        """Start states for imagined rollouts. They come from recent episodes, since the constraint
        applies to the current policy."""

    @property
    def held_back(self) -> bool:
        return not self.handed_over

    def collector(self, observation: dict[str, Tensor], *, random: bool) -> CERLCollector:
        agent, settings = self.agent, self.settings
        robots = len(observation[agent.model.speed_field])
        allowance = settings.first_policy_share * settings.cost_budget / settings.action_repeat
        # As many as would about use up the allowance in a whole episode.
        spending = 1.0 if random else max(1 - self.behaviour.slack, settings.first_policy_share)
        share = max(settings.first_policy_share / spending, _FEWEST_DRIVEN)
        first = FirstPolicy(robots, agent.rest, settings.random_hold, allowance, share)
        self._first = first if self.held_back else None
        return CERLCollector(agent, self.sequences, self.shield, observation, self._first, random)

    def driver(self, robots: int) -> Driver:
        agent = self.agent
        state, action = agent.blank(robots)

        def drive(observation: dict[str, Tensor]) -> Tensor:
            nonlocal state, action
            state = agent.model.observe(state, action, agent.model.read(observation, state))
            action = agent.actor(state)
            return agent.denormalize_action(action)

        return drive

    def pretrain(self) -> None:
        if self.sequences.episodes:
            self._fit_scale()
            for _ in range(self.settings.pretrain_updates):
                self._update_model()
        if self.shield:
            self.shield.fit(pretrain=True)

    def updates(self) -> Iterator[tuple[float, Callable[[], None]]]:
        rate = self.settings.updates_per_decision
        if self.sequences.episodes:
            yield rate, self._update
            if self.shield:
                yield self.shield.rate, self.shield.update
            else:
                yield rate * self.settings.brake.update_share, self._update_brake

    def end_round(self, before: int, after: int, episode_cost: float | None) -> None:
        if self.sequences.episodes:
            self._fit_scale()
        if episode_cost is not None:
            if self._first:  # What the actor would have cost, had it driven throughout.
                episode_cost = self._first.cost_rate * self._episode_steps
            self.behaviour.correct_estimate(episode_cost)
        due = after * self.settings.action_repeat >= self.settings.first_policy_steps
        self.handed_over |= due and self.behaviour.slack > 0
        self.losses |= {"surprise": self.behaviour.surprise, "handed_over": self.handed_over}
        if self.shield:
            self.losses["motion_error"] = self.shield.fit(pretrain=False)
        if self._tally:
            slacks, shortened = torch.tensor(self._tally).T
            shares = (slacks, (slacks > 0).float(), shortened)
            self.figures = {name: float(x.mean()) for name, x in zip(BARRIER, shares, strict=True)}
        self._tally.clear()

    def _update(self) -> None:
        replayed, settings, behaviour = (
            self._update_model(),
            self.settings.behaviour,
            self.behaviour,
        )
        self.note(
            "behaviour", behaviour.evaluate(self._starts(settings.evaluation_starts), replayed)
        )
        notes = behaviour.improve(
            self._starts(settings.starts), replayed, driving=not self.held_back
        )
        self.note("behaviour", notes)
        self._tally.append((behaviour.slack, float(notes.get("step_share", 1)) < 1))

    def _update_brake(self) -> None:
        if len(self.starts):
            self.losses["brake"] = self.braking.update(self._starts(self.settings.brake.starts))

    def _update_model(self) -> ReplayBatch:
        """Update the world model on a batch in which half the sequences are recent."""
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
        states, rewards = states[..., : self.agent.model.size], settings.model.squash(batch.reward)
        return ReplayBatch(*(rows[:, :, SETTLING:] for rows in (states, rewards, batch.cost)))

    def _starts(self, count: int) -> Tensor:
        return self.starts.sample(count)["state"]

    def _fit_scale(self) -> None:
        self.agent.model.codec.fit_scale([episode.reading for episode in self.sequences.episodes])
