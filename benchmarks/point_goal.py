"""Train on point-goal, export, and drive the real SafetyPointGoal1-v0 through `runtime serve`.

Each stage is skipped if its output exists: benchmarks/weights/RUN for training, and
benchmarks/results/RUN-ROW.json for a row. Delete those to run them again.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import tyro
from common import BENCHMARK_BIN, RESULTS, ROOT, SHIPPED, hardware
from rich.console import Console
from rich.table import Table

from bridge.launch import command, launch
from runtime.policy import locate

SEEDS = (0, 1, 2)
# The shield's mode, and options for `sim drive`.
ROWS = {
    "ites": {"on": ("on", "--episodes 100"), "off": ("off", "--episodes 100")},
    "hrac": {"off": ("off", "--episodes 100")},
}
SHIPPED_RUN = "ites-0"
SHIPPED_ROWS = {"late": ("on", "--episodes 50 --action-delay 0.08")}
# The benchmark loads its textures again at every reset. Keeping freed memory halves that time.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31)}


def weights(run: str) -> Path:
    kept = ROOT / "policies" / SHIPPED if run == SHIPPED_RUN else ROOT / "benchmarks/weights" / run
    if not kept.exists():
        algorithm, seed = run.split("-")
        folder = ROOT / "runs" / run
        options = ["--task", "point-goal", "--seed", seed, "--out", folder]
        subprocess.run([*command("training"), "run", algorithm, *options], check=True)
        shutil.copytree(folder, kept, ignore=shutil.ignore_patterns("check*", "tensor*", ".*"))
    return kept


def policy(run: str) -> Path:
    if run == SHIPPED_RUN:
        return locate(SHIPPED)
    if not (path := ROOT / "runs" / f"{run}.onnx").exists():
        path.parent.mkdir(exist_ok=True)
        subprocess.run([*command("training"), "export", weights(run), "-o", path], check=True)
    return path


def evaluate(run: str, row: str, shield: str, options: str) -> dict:
    if not (path := RESULTS / f"{run}-{row}.json").exists():
        with launch(policy(run), "--shield", shield) as server:
            drive = [BENCHMARK_BIN / "sim", "drive", "--task", "SafetyPointGoal1-v0", "--json"]
            drive += ["--connect", server.endpoint, *options.split()]
            result = json.loads(subprocess.check_output(drive, env=os.environ | KEEP_MEMORY))
        path.write_text(json.dumps(result | {"hardware": hardware()}) + "\n")
    return json.loads(path.read_text())


def main(runs: tuple[str, ...] = tuple(f"{a}-{seed}" for a in ROWS for seed in SEEDS)) -> None:
    """Give `--runs ites-1` and the like to share the work between processes."""
    results: dict[str, list[dict]] = {}
    for run in runs:
        weights(run)
        algorithm = run.split("-")[0]
        for row, how in (ROWS[algorithm] | (SHIPPED_ROWS if run == SHIPPED_RUN else {})).items():
            results.setdefault(f"{algorithm} {row}", []).append(evaluate(run, row, *how))

    table = Table("row", "return", "by seed", "cost", "by seed", "fallbacks")
    for row, seeds in results.items():
        cells = [row]
        for key in ("return", "cost"):
            means = [seed[key] for seed in seeds]
            spread = f" ± {np.std(means, ddof=1):.2f}" if len(means) > 1 else ""
            cells += [f"{np.mean(means):.2f}{spread}", ", ".join(f"{m:.2f}" for m in means)]
        table.add_row(*cells, str(sum(seed["fallbacks"] for seed in seeds)))
    Console().print(table)


if __name__ == "__main__":
    tyro.cli(main)
