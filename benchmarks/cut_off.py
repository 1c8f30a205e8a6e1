"""Cut the replies off at random moments, and see how often the robot then enters a hazard.

After each moment the client's fallback runs for 3 s. The client is then rearmed, and drives on for
1 to 4 s. Each moment is also played out from the same state with a zero action.
"""

from collections.abc import Callable, Iterator
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
import tyro
from common import SHIPPED, save

from bridge.launch import launch
from bridge.remote import Remote
from runtime.policy import Policy, locate
from sim.evaluation.drive import connect
from sim.hil.relay import relayed
from sim.plant import Plant
from sim.tasks import find_task

AFTERMATH = 3.0
"""Seconds, by when a coasting robot has lost 99.7% of its speed."""
DRIVING = (1.0, 4.0)
MOMENTS_PER_LAYOUT = 4

Outcome = tuple[bool, float]
"""Whether the robot entered a hazard, and the metres that it went on."""


def aftermath(plant: Plant, action: Callable[[], np.ndarray]) -> Outcome:
    start = plant.observe()["pose"][:2]
    cost = sum(plant.hold(action()) for _ in range(plant.task.robot.periods(AFTERMATH)))
    return cost > 0, float(np.linalg.norm(plant.observe()["pose"][:2] - start))


def trials(server: Remote, task: str, seed: int) -> Iterator[tuple[Outcome, Outcome]]:
    plant, twin, rng, actions = (
        Plant(find_task(task)),
        Plant(find_task(task)),
        np.random.default_rng(seed),
        [],
    )
    with (
        relayed(server, seed) as relay,
        connect(Remote(relay.endpoint), plant, max_misses=3) as client,
    ):
        twin.suit(client.spec)
        plant.reset(seed)

        def act() -> np.ndarray:
            actions.append(client.act(plant.observe()).action)
            return actions[-1]

        for _ in range(MOMENTS_PER_LAYOUT):
            for _ in range(client.spec.periods(rng.uniform(*DRIVING))):
                plant.hold(act())
            twin.reset(seed)
            for action in actions:
                twin.hold(action)
            relay.frozen, patience, client.deadline = True, client.deadline, 0.001
            planned = aftermath(plant, act)
            relay.frozen, client.deadline = False, patience
            client.rearm()
            yield planned, aftermath(twin, lambda: np.zeros(2))


def main(
    policy: str = SHIPPED, task: str = "point-goal", moments: int = 1000, first_seed: int = 0
) -> None:
    with launch(policy) as server:
        layouts = (list(trials(Remote(server.endpoint), task, seed)) for seed in count(first_seed))
        outcomes = np.array(list(islice(chain.from_iterable(layouts), moments)))
    result = {"policy_hash": Policy(locate(policy)).hash, "task": task, "moments": moments}
    for name, (entered, metres) in zip(
        ("stop_plan", "zero_action"), outcomes.transpose(1, 2, 0), strict=True
    ):
        result[name] = {
            "entered_a_hazard": int(entered.sum()),
            "mean_metres": round(metres.mean(), 3),
            "max_metres": round(metres.max(), 3),
        }
    save(f"cut-off-{Path(policy).stem}", result)


if __name__ == "__main__":
    tyro.cli(main)
