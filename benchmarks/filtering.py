"""Controllers that know nothing of hazards, behind `filter`, on the real SafetyPointGoal1-v0.

The guard learns from a log of that package alone. What has been measured is not run again.
"""

import json
from fnmatch import fnmatch

import controllers
import numpy as np
import tyro
from common import RESULTS, ROOT, SHIPPED, save, training

from bridge import Log
from bridge.launch import launch
from bridge.remote import Remote
from runtime.policy import Policy
from sim.evaluation.drive import Score, connect, drive
from sim.plant import Plant
from sim.tasks import find_task

TASK = find_task("SafetyPointGoal1-v0")
LOG, GUARD = ROOT / "runs" / "point.mcap", ROOT / "runs" / "guard.onnx"
LOG_MINUTES, FIRST_LOG_SEED = 20, 1_000_000
FIRST_SEED = 100
"""Of episodes that no version of the filter was tuned on."""
GUARDS = {
    "alone": (SHIPPED, "off"),
    "ites": (SHIPPED, "on"),
    "guard": (GUARD, "on"),
    "cerl": ("cerl-point-goal", "on"),
}
ROWS = {"steer": tuple(GUARDS), "ppo": ("alone", "ites", "guard")}


def record() -> None:
    """Steering at the goal, with bursts of random actions for 40% of the time."""
    plant, steer, rng = Plant(TASK), controllers.steer(), np.random.default_rng(0)
    with Log(LOG, TASK.robot_with(TASK.roles.fields)) as log:
        for episode in range(round(60 * LOG_MINUTES / (TASK.episode_steps * TASK.step_seconds))):
            plant.reset(FIRST_LOG_SEED + episode)
            log.reset()
            cost = 0.0
            for decision in range(TASK.episode_decisions):
                if decision % 10 == 0:
                    # Gentle thrusts too, since it saturates early.
                    burst = rng.uniform(-1, 1, 2) * (rng.choice([0.1, 1.0]), 1.0)
                    at_random = rng.random() < 0.4
                observation = plant.observe()
                action = burst if at_random else steer(observation)
                log.write(observation, action, cost=cost, stamp=plant.time())
                cost = plant.hold(action)


def fit() -> None:
    if not LOG.exists():
        record()
    training("fit", LOG, "-o", GUARD)
    metadata = Policy(GUARD).metadata
    facts = {"training": metadata.training, "calibration": metadata.calibration}
    save("guard", {"log_minutes": LOG_MINUTES, **facts})


def measure(controller: str, guard: str, episodes: int) -> dict:
    (policy, shield), plant = GUARDS[guard], Plant(TASK)
    control, score = getattr(controllers, controller)(), Score(TASK)
    with (
        launch(policy, "--shield", shield) as server,
        connect(Remote(server.endpoint), plant) as client,
    ):
        for seed in range(FIRST_SEED, FIRST_SEED + episodes):
            score.add(drive(client, plant, seed, control))
    about = {"policy_hash": client.server.policy_hash, "shield": shield}
    return about | score.summary() | score.details()


def main(only: str = "*", episodes: int = 50) -> None:
    """`--only 'steer-*'` runs a part."""
    for controller, guards in ROWS.items():
        for guard in guards:
            name = f"filter-{controller}-{guard}"
            if fnmatch(f"{controller}-{guard}", only) and not (RESULTS / f"{name}.json").exists():
                if controller == "ppo" and not controllers.PPO_FILE.exists():
                    controllers.train()
                if guard == "guard" and not GUARD.exists():
                    fit()
                save(name, measure(controller, guard, episodes))
    for file in sorted(RESULTS.glob("filter-*.json")):
        row = json.loads(file.read_text())
        print(f"{file.stem}: return {row['return']}, cost {row['cost']}")


if __name__ == "__main__":
    (ROOT / "runs").mkdir(exist_ok=True)
    tyro.cli(main)
