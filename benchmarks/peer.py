"""OmniSafe 0.5.0 on SafetyPointGoal1-v0, for the wall time of our default run, on one thread.

It needs micromamba or conda, with which it makes an environment of its own. OmniSafe keeps its
own settings, and is scored as it scores itself: by its latest training episodes.
"""

import csv
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro
from common import RESULTS, ROOT, save

from sim.adapters.workers import KEEP_MEMORY
from training.runs.curves import read_rows

ALGORITHMS = ("CPO", "CUP", "FOCOPS", "SACLag")


def install(prefix: Path) -> None:
    if not (conda := shutil.which("micromamba") or shutil.which("conda")):
        raise SystemExit("this benchmark needs micromamba or conda")
    packages = ["python=3.10", "pytorch-cpu", "numpy=1.23.5", "pip"]
    channel = ["--override-channels", "-c", "conda-forge"]
    subprocess.run([conda, "create", "-y", "-q", "-p", prefix, *channel, *packages], check=True)
    pip = [prefix / "bin/python", "-m", "pip", "install", "--quiet"]
    subprocess.run([*pip, "omnisafe==0.5.0", "numpy==1.23.5"], check=True)
    (prefix / ".ready").touch()


def score(python: Path, algorithm: str, seed: int, minutes: float) -> dict:
    with TemporaryDirectory() as folder:
        arguments = [python, Path(__file__).with_name("peer_run.py"), algorithm, str(seed), folder]
        quiet = {"stdout": subprocess.DEVNULL, "env": os.environ | KEEP_MEMORY}
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(arguments, timeout=60 * minutes, check=True, **quiet)
        with next(Path(folder).rglob("progress.csv")).open() as file:
            epochs = list(csv.DictReader(file))
    if not epochs:
        raise SystemExit(f"{algorithm} finished no epoch in {minutes:g} minutes")
    columns = {"steps": "TotalEnvSteps", "return": "Metrics/EpRet", "cost": "Metrics/EpCost"}
    return {name: round(float(epochs[-1][column]), 2) for name, column in columns.items()}


def main(algorithms: tuple[str, ...] = ALGORITHMS, seed: int = 0, minutes: float = 0) -> None:
    """Without --minutes, each gets the mean time of our runs in benchmarks/results."""
    if not minutes:
        ours = [read_rows(run)[-1]["seconds"] for run in RESULTS.glob("ites/point-goal/ites-*")]
        minutes = round(sum(ours) / len(ours) / 60, 1)
    if not ((prefix := ROOT / ".venv-omnisafe") / ".ready").exists():
        install(prefix)
    for algorithm in algorithms:
        result = score(prefix / "bin/python", algorithm, seed, minutes)
        save(f"omnisafe-{algorithm}-{seed}", {"minutes": minutes, "seed": seed, **result})


if __name__ == "__main__":
    tyro.cli(main)
