"""CERL's whole training loop with its default settings, from the shipped models and actor."""

import math
from pathlib import Path

from sim.tasks import POINT_GOAL
from training.algorithms import ALGORITHMS
from training.algorithms.cerl.behaviour import Behaviour
from training.runs.folder import WEIGHTS, Run, RunConfig
from training.runs.trainer import Trainer

SHIPPED = Run(Path(__file__).parents[2] / "policies" / "cerl-point-goal")


def test_without_the_barrier_training_breaks_the_budget_and_with_it_lowers_the_cost(monkeypatch):
    settings = ALGORITHMS["cerl"].settings(POINT_GOAL)
    trainer = Trainer(RunConfig("cerl", "point-goal", 0, settings))
    learner = trainer.learner
    learner.agent.load_state_dict(SHIPPED.load(WEIGHTS)["agent"])
    learner.handed_over.fill_(True)
    trainer.steps = settings.first_policy_steps
    monkeypatch.setattr(learner, "shield", None)  # The actor does not use it.
    monkeypatch.setattr(learner, "_update_brake", lambda: None)

    def train(rounds):
        return [trainer.run_round(lambda: True) for _ in range(rounds)][-1]

    with monkeypatch.context() as without:
        without.setattr(Behaviour, "slack", math.inf)
        reckless = train(4)
    careful = train(2)
    assert reckless.episode_cost > settings.cost_budget > careful.episode_cost
    assert careful.episode_return > 10
