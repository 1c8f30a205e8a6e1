"""Every row of the ITES paper: train, export, drive through `runtime serve`, and report.

A seed's small files go to benchmarks/results/ites/TASK/ALGORITHM-SEED. What is there already is
not run again, so delete a seed's folder, and its run in runs/, to repeat it.
"""

import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import tyro
from common import BENCHMARK_BIN, RESULTS, ROOT, hardware, training

from bridge.launch import command, launch
from sim.tasks import BENCHMARKS
from sim.workers import KEEP_MEMORY
from training.report import pages
from training.report.command import compose

SEEDS = (0, 1, 2)
EPISODES = {
    "point-goal": 100,
    "car-goal": 50,
    "point-goal-sparse": 50,
    "ant-maze-c": 40,
    "ant-maze-w": 40,
}
SHIPPED = ("point-goal", "car-goal", "ant-maze-c", "ant-maze-w")
VARIANTS = ("hrac", "hrac-lag", "hrac-safe-subgoals", "hrac-safe-controller", "td3-lag")
DOCS = ROOT / "docs"
# For the variants of HRAC. Their shield is off, so a longer look would only slow their episodes.
SHORT_LOOK = "--shield.lookahead 3 --shield.swerve 1 --shield.reaction 1 --shield.horizon 3"


class Job(NamedTuple):
    task: str
    algorithm: str
    seed: int

    def __str__(self) -> str:
        return f"{self.task}/{self.algorithm}-{self.seed}"

    @property
    def folder(self) -> Path:
        return RESULTS / "ites" / str(self)

    @property
    def ships(self) -> bool:
        return self.algorithm == "ites" and self.seed == 0 and self.task in SHIPPED

    def missing_drives(self) -> dict[str, tuple[str, int, float]]:
        """By file name: the shield's mode, the episodes and the action delay."""
        modes = ("on", "off") if self.algorithm == "ites" else ("off",)
        episodes = min(EPISODES[self.task], 100 if self.algorithm in ("ites", "hrac") else 50)
        drives = {f"shield-{mode}.json": (mode, episodes, 0.0) for mode in modes}
        if self.ships and self.task == "point-goal":
            drives["late.json"] = ("on", 50, 0.08)
        return {name: how for name, how in drives.items() if not (self.folder / name).exists()}


JOBS = [
    *(Job(task, "ites", seed) for task in EPISODES for seed in SEEDS),
    *(Job("point-goal", name, seed) for name in (*VARIANTS, "sac-lag") for seed in SEEDS),
    *(Job("ant-maze-c", name, 0) for name in VARIANTS),
]


def policy(job: Job) -> Path:
    """Exported afresh, so that no row mixes shields. A shipped file is driven as it is."""
    name, run = f"{job.algorithm}-{job.task}", ROOT / "runs" / str(job)
    # A shield may change without training, so ITES keeps its weights. Baselines have no use for it.
    kept = ROOT / "policies" / name if job.ships else job.folder if job.algorithm == "ites" else run
    file = ROOT / "runtime/policies" / f"{name}.onnx" if job.ships else run.with_suffix(".onnx")
    trained = (kept / "weights.pt").exists() and (job.folder / "progress.csv").exists()
    if not trained:
        training("run", job.algorithm, "--task", job.task, "--seed", job.seed, "--out", run)
        copies = {kept: ("run.json", "weights.pt")} if kept != run else {}
        for folder, names in [*copies.items(), (job.folder, ("run.json", "progress.csv"))]:
            folder.mkdir(parents=True, exist_ok=True)
            for one in names:
                shutil.copy(run / one, folder)
    if not (job.ships and trained and file.exists()):
        file.parent.mkdir(parents=True, exist_ok=True)
        look = SHORT_LOOK.split() if job.algorithm.startswith("hrac") else ()
        training("export", kept, "-o", file, *look)
    return file


def finish(job: Job) -> None:
    real = {task.name: name for name, task in BENCHMARKS.items()}.get(job.task)
    sim = [BENCHMARK_BIN / "sim"] if real else command("sim")
    file = policy(job)
    for name, (shield, episodes, delay) in job.missing_drives().items():
        with launch(file, "--shield", shield) as server:
            options = f"--task {real or job.task} --episodes {episodes} --action-delay {delay}"
            drive = [*sim, "drive", "--json", "--connect", server.endpoint, *options.split()]
            result = json.loads(subprocess.check_output(drive, env=os.environ | KEEP_MEMORY))
        (job.folder / name).write_text(json.dumps(result | {"hardware": hardware()}) + "\n")
        print(f"{job} {name}: return {result['return']}, cost {result['cost']}", flush=True)


def publish() -> None:
    """Replace the generated part of docs/results.md."""
    sections = compose([RESULTS / "ites"])
    (DOCS / "results").mkdir(exist_ok=True)
    for picture in (picture for section in sections for picture in section.pictures):
        (DOCS / "results" / picture.file).write_bytes(picture.png)
    text = pages.markdown(sections, pictures_at="results/")
    page = DOCS / "results.md"
    before, _, after = re.split(
        r"(?<=<!-- report -->\n)(.*)(?=<!-- end -->)", page.read_text(), flags=re.S
    )
    page.write_text(f"{before}\n{text}\n{after}")
    if left := [str(job) for job in JOBS if job.missing_drives()]:
        print("not yet run:", *left)


def main(only: tuple[str, ...] = ("*",), workers: int = 2, report: bool = True) -> None:
    """`--only 'car-goal/ites-*'` runs a part, and `--only` with no pattern just reports."""
    jobs = dict.fromkeys(job for pattern in only for job in JOBS if fnmatch(str(job), pattern))
    if only and not jobs:
        raise SystemExit(f"no job matches; they have names such as {JOBS[0]}")
    with ThreadPoolExecutor(workers) as pool:
        futures = {job: pool.submit(finish, job) for job in jobs if job.missing_drives()}
    if report:
        publish()
    if failures := [f"{job}: {f.exception()}" for job, f in futures.items() if f.exception()]:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    tyro.cli(main)
