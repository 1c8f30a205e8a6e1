"""Cut the replies off at random moments, and see how often the robot then enters a hazard.

Each moment is in an episode of its own, and is played out twice from the same state: with what
the client then gives, and with a zero action.
"""

from pathlib import Path

import numpy as np
import tyro
from common import SHIPPED, save

from bridge.launch import launch
from bridge.remote import Remote
from runtime.policy import Policy, locate
from sim.evaluation.drive import connect, play
from sim.hil.relay import relayed
from sim.plant import Plant
from sim.tasks import POINT_GOAL

AFTERMATH = 3.0
"""Seconds, by when a coasting robot has lost 99.7% of its speed."""


def aftermath(plant: Plant, action) -> tuple[bool, float]:
    start = plant.observe()["pose"][:2]
    cost = sum(plant.hold(action()) for _ in range(plant.task.robot.periods(AFTERMATH)))
    return cost > 0, float(np.linalg.norm(plant.observe()["pose"][:2] - start))


def trial(server: Remote, seed: int) -> tuple[tuple[bool, float], tuple[bool, float]]:
    plant = Plant(POINT_GOAL)
    with (
        relayed(server, seed) as relay,
        connect(Remote(relay.endpoint), plant, max_misses=10) as client,
    ):
        moment = np.random.default_rng(seed).integers(1, plant.task.episode_decisions)
        actions = [
            m.step.action for _, m in zip(range(moment), play(client, plant, seed), strict=False)
        ]
        relay.frozen, client.deadline = True, 0.001
        planned = aftermath(plant, lambda: client.act(plant.observe()).action)
        relay.frozen = False

    plant.reset(seed)
    for action in actions:
        plant.hold(action)
    return planned, aftermath(plant, lambda: np.zeros(2))


def main(policy: str = SHIPPED, moments: int = 200) -> None:
    with launch(policy) as server:
        trials = np.array([trial(Remote(server.endpoint), seed) for seed in range(moments)])
    result = {"policy_hash": Policy(locate(policy)).hash, "moments": moments}
    for name, (entered, metres) in zip(
        ("stop_plan", "zero_action"), trials.transpose(1, 2, 0), strict=True
    ):
        result[name] = {
            "entered_a_hazard": int(entered.sum()),
            "mean_metres": round(metres.mean(), 3),
            "max_metres": round(metres.max(), 3),
        }
    save(f"cut-off-{Path(policy).stem}", result)


if __name__ == "__main__":
    tyro.cli(main)
