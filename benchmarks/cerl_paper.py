"""Every row of the CERL paper."""

import tyro
from papers import REAL, Drive, Job, Options, run

SEEDS = (0, 1, 2)
EPISODES = 50
OFF, ON = Drive("off", EPISODES), Drive("on", EPISODES)
ALGORITHMS = ("cerl", "lambda", "cerl-penalty", "cerl-mean")
LONG = {
    "point-button": "--total-steps 900000 --barrier.eta 0.08",
    "point-push": "--total-steps 1200000 --behaviour.discount 0.98 --model.reward-scale 10",
}
"""How the harder tasks' training differs from the default."""


def job(task: str, algorithm: str, seed: int) -> Job:
    whole = algorithm == "cerl"
    return Job(
        "cerl",
        task,
        algorithm,
        seed,
        (OFF, ON) if whole else (OFF,),
        REAL.get(task),
        ships=whole and seed == 0 and task != "point-goal-crowded",
        options=tuple(LONG.get(task, "").split()),
    )


JOBS = [
    job("point-push", "cerl", 0),  # The longest.
    job("point-goal", "cerl", 0)._replace(observe="pixels", benchmark=None),
    *(job("point-button", "cerl", seed) for seed in SEEDS),
    *(job("point-goal", name, seed) for name in ALGORITHMS for seed in SEEDS),
    job("point-goal-crowded", "cerl", 0),
]

if __name__ == "__main__":
    run(JOBS, tyro.cli(Options, description=__doc__))
