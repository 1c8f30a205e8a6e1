"""The training loop. It runs in rounds: one episode in every environment at once.

A round starts from seeds, so a checkpoint between rounds needs no simulator state, and a
resumed run goes on exactly as an unbroken one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from sim.task import Task
from training.arena import Arena
from training.ites.agent import Agent
from training.ites.explorer import Explorer
from training.ites.learner import Learner
from training.ites.settings import ITESSettings

# Training draws episode seeds from here up, which keeps them apart from any used to evaluate.
_FIRST_SEED = 2**40


@dataclass(frozen=True)
class Round:
    episode_return: float | None
    """The mean, or None if the round was cut short."""
    episode_cost: float | None


class Trainer:
    def __init__(self, task: Task, settings: ITESSettings, seed: int) -> None:
        torch.manual_seed(seed)
        self.settings = settings
        self.learner = Learner(Agent(task, settings))
        self.steps = 0
        self.total_cost = 0.0
        self._arena = Arena(task, settings.environments)

    def run_round(self, go_on: Callable[[], bool]) -> Round:
        """Play and learn until the episodes end, the warm start does, or `go_on` says no."""
        arena, learner, settings = self._arena, self.learner, self.settings
        warming_up = self.steps < settings.warm_start_steps
        first = self._decisions
        seeds = torch.randint(_FIRST_SEED, 2 * _FIRST_SEED, (arena.copies,)).tolist()
        explorer = Explorer(learner, arena.reset(seeds), random=warming_up)
        learner.anneal(self.steps / settings.total_steps)

        reward = cost = 0.0
        for _ in range(arena.task.episode_decisions):
            outcome = arena.step(explorer.act())
            explorer.record(outcome)
            reward += float(outcome.reward.sum())
            cost += float(outcome.cost.sum())
            self.steps += arena.copies * arena.task.action_repeat
            if not warming_up:
                learner.update(self._decisions - arena.copies, self._decisions)
            warmed_up = warming_up and self.steps >= settings.warm_start_steps
            if not go_on() or warmed_up:
                break

        self.total_cost += cost
        explorer.finish()
        if warmed_up:
            learner.pretrain()
        elif not warming_up:
            learner.end_round(first, self._decisions)
        if self._decisions - first < arena.copies * arena.task.episode_decisions:
            return Round(None, None)
        return Round(reward / arena.copies, cost / arena.copies)

    @property
    def _decisions(self) -> int:
        return self.steps // self._arena.task.action_repeat

    def state_dict(self) -> dict:
        on_gpu = torch.get_default_device().type == "cuda"
        return {
            "learner": self.learner.state_dict(),
            "steps": self.steps,
            "total_cost": self.total_cost,
            "rng": torch.get_rng_state(),
            "cuda_rng": torch.cuda.get_rng_state() if on_gpu else None,
        }

    def load_state_dict(self, state: dict) -> None:
        self.learner.load_state_dict(state["learner"])
        self.steps, self.total_cost = state["steps"], state["total_cost"]
        torch.set_rng_state(state["rng"])
        if state["cuda_rng"] is not None and torch.get_default_device().type == "cuda":
            torch.cuda.set_rng_state(state["cuda_rng"])
