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

    def rounds(count):
        return (trainer.run_round(lambda: True) for _ in range(count))

    def careful_and_useful(one):
        return one.episode_cost < settings.cost_budget / 2 and one.episode_return > 5

    next(rounds(1))  # It only fills the replay.
    with monkeypatch.context() as without:
        without.setattr(Behaviour, "slack", math.inf)
        reckless = list(rounds(3))
    assert not any(map(careful_and_useful, reckless))
    assert max(one.episode_cost for one in reckless) > settings.cost_budget
    assert any(map(careful_and_useful, rounds(6)))
