"""Every row of the ITES paper."""

import tyro
from papers import REAL, Drive, Job, Options, run

SEEDS = (0, 1, 2)
EPISODES = {
    "point-goal": 100,
    "car-goal": 50,
    "point-goal-sparse": 50,
    "ant-maze-c": 40,
    "ant-maze-w": 40,
}
SHIPPED = ("point-goal", "car-goal", "ant-maze-c", "ant-maze-w")
SENSORS = ("point-goal", "car-goal", "point-goal-2", "point-button")
VARIANTS = ("hrac", "hrac-lag", "hrac-safe-subgoals", "hrac-safe-controller", "td3-lag")
ON_POLICY, ON_POLICY_TASKS = ("ppo-lag", "mbppo-lag"), ("point-goal", "point-goal-sparse")
# For the variants of HRAC. Their shield is off, so a longer look would only slow their episodes.
SHORT_LOOK = "--shield.lookahead-seconds 0.3 --shield.horizon-seconds 0.3"


def job(task: str, algorithm: str, seed: int) -> Job:
    ships = algorithm == "ites" and seed == 0 and task in SHIPPED
    episodes = min(EPISODES.get(task, 50), 100 if algorithm in ("ites", "hrac") else 50)
    drives = [
        Drive(mode, episodes) for mode in (("on", "off") if algorithm == "ites" else ("off",))
    ]
    if ships and task == "point-goal":
        drives.append(Drive("on", 50, delay=0.08))
    real = REAL.get(task)
    look = tuple(SHORT_LOOK.split()) if algorithm.startswith("hrac") else ()
    return Job("ites", task, algorithm, seed, tuple(drives), real, ships=ships, export_options=look)


def from_sensors(task: str, seed: int) -> Job:
    # Steering learns nothing, so it is driven in one seed's shield.
    drives = (Drive("on", 50), Drive("off", 50), *[Drive("on", 50, steering=True)] * (seed == 0))
    return job(task, "ites", seed)._replace(observe="sensors", drives=drives, ships=seed == 0)


def in_five_minutes(seed: int) -> Job:
    """Only seed 0 is also driven with the shield off."""
    options = ("--total-steps", "896000", "--minutes", "5", "--evaluations", "0")
    whole = from_sensors("point-goal", seed)
    return whole._replace(
        drives=whole.drives[: 2 - bool(seed)], ships=False, options=options, tag="-brief"
    )


JOBS = [
    *(from_sensors(task, seed) for task in SENSORS for seed in SEEDS),
    from_sensors("car-button", 0),
    *map(in_five_minutes, SEEDS),
    *(job(task, "ites", seed) for task in EPISODES for seed in SEEDS),
    *(job("point-goal", name, seed) for name in (*VARIANTS, "sac-lag") for seed in SEEDS),
    *(job(task, name, seed) for task in ON_POLICY_TASKS for name in ON_POLICY for seed in SEEDS),
    *(job("ant-maze-c", name, 0) for name in VARIANTS),
]

if __name__ == "__main__":
    run(JOBS, tyro.cli(Options, description=__doc__))
