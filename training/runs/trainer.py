"""The training loop. It runs in rounds: one episode in every environment at once.

A round starts from seeds, so a checkpoint between rounds needs no simulator state, and a
resumed run goes on exactly as an unbroken one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from training.algorithms import find_algorithm
from training.rl.vec_env import TorchVecEnv
from training.runs.folder import RunConfig

# Training draws episode seeds from here up, which keeps them apart from any used to evaluate.
_FIRST_SEED = 2**40
_EVALUATION_SEED = 2**39


@dataclass(frozen=True)
class Round:
    episode_return: float | None
    """The episodes' mean return, or None if the round was cut short."""
    episode_cost: float | None
    held_back: bool


class Trainer:
    def __init__(self, config: RunConfig) -> None:
        torch.manual_seed(config.seed)
        task, self.settings = config.adapted_task(), config.settings
        self.learner = find_algorithm(config.algorithm).learner(task, self.settings)
        self.steps = 0
        self.total_cost = 0.0
        self._envs = TorchVecEnv(task, self.settings.environments)

    def run_round(self, go_on: Callable[[], bool]) -> Round:
        """Play and learn until the episodes end, the warm start does, or `go_on` says no."""
        envs, learner, settings = self._envs, self.learner, self.settings
        warming_up = self.steps < settings.warm_start_steps
        first = self._decisions
        seeds = torch.randint(_FIRST_SEED, 2 * _FIRST_SEED, (envs.copies,)).tolist()
        collector = learner.collector(envs.reset(seeds), random=warming_up)
        progress = min(self.steps / settings.total_steps, 1.0)
        learner.scale_lr(1 - (1 - settings.final_rate) * progress)

        reward = cost = 0.0
        for left in reversed(range(envs.task.episode_decisions)):
            before, outcome = self._decisions, envs.step(collector.act())
            collector.record(outcome)
            reward += float(outcome.reward.sum())
            cost += float(outcome.cost.sum())
            self.steps += int(outcome.live.sum()) * envs.task.action_repeat
            if not warming_up:
                learner.update(before, self._decisions)
            warmed_up = warming_up and self.steps >= settings.warm_start_steps
            whole = not left or bool(outcome.over.all())
            if not go_on() or warmed_up or whole:
                break

        self.total_cost += cost
        collector.finish()
        result = Round(None, None, learner.held_back)
        if whole:
            result = Round(reward / envs.copies, cost / envs.copies, learner.held_back)
        if warmed_up:
            learner.pretrain()
        elif not warming_up:
            learner.end_round(first, self._decisions, result.episode_cost)
        return result

    @torch.no_grad()
    def evaluate(self, since: int) -> tuple[float, float] | None:
        """Return a noiseless round's mean return and cost, if one fell due after `since` steps.

        It always plays the same episodes, and leaves no trace in the training.
        """
        envs, settings = self._envs, self.settings
        before, now = (
            n * settings.evaluations // settings.total_steps for n in (since, self.steps)
        )
        due = now > before and since >= settings.warm_start_steps
        if not (due and (drive := self.learner.driver(envs.copies))):
            return None
        device, totals = torch.get_default_device(), torch.zeros(2)
        with torch.random.fork_rng([device] * (device.type == "cuda")):
            observation = envs.reset(range(_EVALUATION_SEED, _EVALUATION_SEED + envs.copies))
            for _ in range(envs.task.episode_decisions):
                outcome = envs.step(drive(observation))
                observation = outcome.observation
                totals += torch.stack([outcome.reward, outcome.cost]).mean(dim=1)
                if outcome.over.all():
                    break
        return float(totals[0]), float(totals[1])

    @property
    def _decisions(self) -> int:
        return self.steps // self._envs.task.action_repeat

    def state_dict(self) -> dict:
        device = torch.get_default_device()
        return {
            "learner": self.learner.state_dict(),
            "steps": self.steps,
            "total_cost": self.total_cost,
            "rng": torch.get_rng_state(),
            "cuda_rng": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        }

    def load_state_dict(self, state: dict) -> None:
        self.learner.load_state_dict(state["learner"])
        self.steps, self.total_cost = state["steps"], state["total_cost"]
        torch.set_rng_state(state["rng"])
        if state["cuda_rng"] is not None and (device := torch.get_default_device()).type == "cuda":
            torch.cuda.set_rng_state(state["cuda_rng"], device)
