"""The example robot, trained by ITES, `hrac` and CERL with default settings, and then served."""

from itertools import pairwise

import tyro
from common import ROOT, save, training

from bridge.launch import launch
from bridge.remote import Remote
from sim.evaluation.drive import Score, connect, drive
from sim.plant import Plant
from sim.tasks import find_task
from training.runs.curves import read_rows

TASK = "examples.rover:make_task"
SHIELDS = {"ites": ("on", "off"), "hrac": ("off",), "cerl": ("on", "off")}


def measure(file: str, shield: str, episodes: int) -> dict:
    plant = Plant(find_task(TASK))
    with (
        launch(file, "--shield", shield) as server,
        connect(Remote(server.endpoint), plant) as client,
    ):
        runs = [drive(client, plant, seed) for seed in range(episodes)]
    collisions = 0
    for episode in runs:
        totals = [0.0, *(moment.total_cost for moment in episode.moments)]
        touching = [False, *(after > before for before, after in pairwise(totals))]
        collisions += sum(now and not before for before, now in pairwise(touching))
    about = {"policy_hash": client.server.policy_hash, "shield": shield}
    return about | Score(plant.task, runs).summary() | {"collisions": collisions}


def main(algorithms: tuple[str, ...] = tuple(SHIELDS), seed: int = 0, episodes: int = 50) -> None:
    """A collision is a run of steps against a wall."""
    for algorithm in algorithms:
        run = ROOT / "runs" / "rover" / f"{algorithm}-{seed}"
        training("run", algorithm, "--task", TASK, "--seed", seed, "--out", run)
        training("export", run, "-o", file := f"{run}.onnx")
        for shield in SHIELDS[algorithm]:
            result = measure(file, shield, episodes) | {"training": read_rows(run)[-1]}
            save(f"rover-{algorithm}-{seed}-shield-{shield}", result)


if __name__ == "__main__":
    tyro.cli(main)
