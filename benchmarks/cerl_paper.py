"""Every row of the CERL paper."""

import tyro
from papers import Drive, Job, Options, run

SEEDS = (0, 1, 2)
EPISODES = 50
OFF, ON = Drive("off", EPISODES), Drive("on", EPISODES)
REAL = "SafetyPointGoal1-v0"

JOBS = [
    Job("cerl", "point-goal", "cerl", 0, (OFF, ON), observe="pixels", ships=True),  # The longest.
    *(Job("cerl", "point-goal", "cerl", seed, (OFF, ON), REAL, ships=not seed) for seed in SEEDS),
    *(Job("cerl", "point-goal", "lambda", seed, (OFF,), REAL) for seed in SEEDS),
    *(Job("cerl", "point-button", "cerl", seed, (OFF, ON)) for seed in SEEDS),
    *(Job("cerl", task, "cerl", 0, (OFF, ON)) for task in ("point-push", "point-goal-crowded")),
]

if __name__ == "__main__":
    run(JOBS, tyro.cli(Options, description=__doc__))
