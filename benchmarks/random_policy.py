"""What uniformly random actions earn and cost, in the episodes that CERL is scored on."""

import numpy as np
from cerl_paper import EPISODES, JOBS
from common import save

from sim.tasks import TASKS
from training.algorithms.cerl.settings import CERLSettings


def score(name: str) -> dict[str, float]:
    task, generator = CERLSettings().adapt(TASKS[name]), np.random.default_rng(0)
    simulator, action = task.simulator(EPISODES), task.robot.action
    simulator.reset(range(EPISODES))
    totals = np.zeros((2, EPISODES))
    for _ in range(task.episode_decisions):
        actions = generator.uniform(action.low, action.high, (EPISODES, action.size))
        for _ in range(task.action_repeat):
            totals += simulator.step(actions)
    values = (*totals.mean(axis=1), *totals.std(axis=1, ddof=1))
    names = ("return", "cost", "return_std", "cost_std")
    return {name: round(value, 3) for name, value in zip(names, values, strict=True)}


if __name__ == "__main__":
    save("random-policy", {name: score(name) for name in dict.fromkeys(job.task for job in JOBS)})
