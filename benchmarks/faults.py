"""Sensors that lie, with default settings, through `runtime serve` in our `point-goal`.

A dark or frozen sensor fails at a random moment of each episode, and stays so.
"""

from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tyro
from common import SHIPPED, save

from bridge import Client
from bridge.launch import launch
from bridge.remote import Remote
from bridge.spec import Observation
from sim.evaluation.drive import connect
from sim.plant import Plant
from sim.tasks import POINT_GOAL

SCAN = "hazards_lidar"
ODOMETRY = ("pose", "velocimeter", "gyro", "magnetometer")
LATE = 0.1
AFTERMATH = 4.0
"""Seconds for which an episode goes on after a sensor has failed."""


class Sample(NamedTuple):
    time: float
    observation: Observation


Report = tuple[Observation, dict[str, float] | float | None]
Fault = Callable[[deque[Sample], Sample | None], Report]
"""From the recent samples, and the last before the failure, to what the robot reports."""


def late(recent: deque[Sample], time: float, names: tuple[str, ...] = (SCAN,)) -> Report:
    """Report the named fields as they were at an earlier time."""
    now, then = recent[-1], next((s for s in reversed(recent) if s.time <= time + 1e-9), recent[0])
    stamps = dict.fromkeys(now.observation, now.time) | dict.fromkeys(names, then.time)
    return now.observation | {name: then.observation[name] for name in names}, stamps


def dark(sector: slice) -> Fault:
    def report(recent: deque[Sample], failed: Sample | None) -> Report:
        scan = recent[-1].observation[SCAN].copy()
        scan[sector] *= failed is None
        return recent[-1].observation | {SCAN: scan}, recent[-1].time

    return report


def frozen_scan(recent: deque[Sample], failed: Sample | None) -> Report:
    scan = (failed or recent[-1]).observation[SCAN]
    return recent[-1].observation | {SCAN: scan}, recent[-1].time


LASTING: dict[str, Fault] = {
    "nominal": lambda recent, _: (recent[-1].observation, recent[-1].time),
    "scan 100 ms late": lambda recent, _: late(recent, recent[-1].time - LATE),
    "odometry 100 ms late": lambda recent, _: late(recent, recent[-1].time - LATE, ODOMETRY),
    "scan at 10 Hz": lambda recent, _: late(recent, (recent[-1].time + 1e-9) // LATE * LATE),
}
FAILURES: dict[str, Fault] = {
    "dark scan": dark(slice(None)),
    "half-dark scan": dark(slice(8)),
    "frozen scan, fresh stamps": frozen_scan,
    "frozen, fresh stamps": lambda recent, failed: (
        (failed or recent[-1]).observation,
        recent[-1].time,
    ),
    "frozen, with its stamps": lambda recent, failed: (failed or recent[-1])[::-1],
    "frozen, no stamps": lambda recent, failed: ((failed or recent[-1]).observation, None),
}


def play(client: Client, plant: Plant, seed: int, fault: Fault, fails: bool) -> Counter[str]:
    """Returns how often each reason was given."""
    plant.reset(seed)
    client.reset()
    fails_at = np.random.default_rng(seed).uniform(1, 6) if fails else np.inf
    recent, failed, reasons = deque[Sample](maxlen=20), None, Counter[str]()
    while not plant.over and plant.time() < fails_at + AFTERMATH:
        recent.append(Sample(plant.time(), plant.observe()))
        if plant.steps % plant.task.action_repeat == 0:
            observation, stamp = fault(recent, failed)
            step = client.act(observation, stamp=stamp)
            reasons.update([str(step.reason), *["fallback"] * step.fallback])
        failed = failed or (recent[-1] if plant.time() >= fails_at else None)
        plant.step(step.action)
    return reasons


def main(policy: str = SHIPPED, episodes: int = 30, first_seed: int = 0) -> None:
    plant, result = Plant(POINT_GOAL), {}
    with launch(policy) as server, connect(Remote(server.endpoint), plant) as client:
        for name, fault in (LASTING | FAILURES).items():
            returns, costs, reasons = [], [], Counter[str]()
            for seed in range(first_seed, first_seed + episodes):
                reasons += play(client, plant, seed, fault, name in FAILURES)
                returns.append(plant.total_reward)
                costs.append(plant.total_cost)
            scores = {
                "return": np.mean(returns),
                "return_std": np.std(returns),
                "cost": np.mean(costs),
            }
            result[name] = {key: round(float(x), 2) for key, x in scores.items()} | dict(reasons)
    about = {
        "policy_hash": client.server.policy_hash,
        "episodes": episodes,
        "first_seed": first_seed,
    }
    save(f"faults-{Path(policy).stem}", about | result)


if __name__ == "__main__":
    tyro.cli(main)
