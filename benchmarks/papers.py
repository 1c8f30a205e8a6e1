"""What the two papers' benchmarks share: train, export, drive through `runtime serve`, and report.

A seed's small files go to benchmarks/results/PAPER/TASK/NAME-SEED. What is there already is not
run again, so delete a seed's folder, and its run in runs/, to repeat it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from common import BENCHMARK_BIN, RESULTS, ROOT, hardware, training

from bridge.launch import command, launch
from sim.adapters.workers import KEEP_MEMORY
from sim.tasks import BENCHMARKS
from training.report import pages
from training.report.command import compose

DOCS = ROOT / "docs"
REAL = {ours.name: name for name, ours in BENCHMARKS.items()}
"""The Safety-Gymnasium name of each of our tasks that has one."""


@dataclass(frozen=True)
class Options:
    only: tuple[str, ...] = ("*",)
    """Patterns such as 'point-goal/*-0'. With none it just reports."""
    workers: int = 2
    report: bool = True


class Drive(NamedTuple):
    shield: str
    episodes: int
    delay: float = 0.0
    steering: bool = False
    """Whether steering.py takes the policy's place."""

    @property
    def file(self) -> str:
        if self.steering:
            return "steering.json"
        return "late.json" if self.delay else f"shield-{self.shield}.json"


class Job(NamedTuple):
    paper: str
    task: str
    algorithm: str
    seed: int
    drives: tuple[Drive, ...]
    benchmark: str | None = None
    """The real one to be scored on, in place of our simulator."""
    observe: str = ""
    """What the policy reads, if not what its algorithm usually does."""
    ships: bool = False
    export_options: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    """For training, where it is not by default."""
    tag: str = ""

    def __str__(self) -> str:
        return f"{self.task}/{self.algorithm}{self.suffix}{self.tag}-{self.seed}"

    @property
    def suffix(self) -> str:
        return self.observe and f"-{self.observe}"

    @property
    def folder(self) -> Path:
        return RESULTS / self.paper / str(self)

    @property
    def name(self) -> str:
        return f"{self.algorithm}-{self.task}{self.suffix}"

    @property
    def run(self) -> Path:
        return ROOT / "runs" / str(self)

    @property
    def weights(self) -> Path:
        """A shield may change without training, so weights are kept. Baselines need no shield."""
        if self.ships:
            return ROOT / "policies" / self.name
        return self.folder if self.algorithm == self.paper else self.run

    def missing_drives(self) -> list[Drive]:
        return [drive for drive in self.drives if not (self.folder / drive.file).exists()]


def train(job: Job) -> None:
    """Train, and keep the run's small files where they are published."""
    run, kept = job.run, job.weights
    options = ["--seed", job.seed, "--out", run, *["--observe", job.observe] * bool(job.observe)]
    training("run", job.algorithm, "--task", job.task, *options, *job.options)
    copies = {kept: ("run.json", "weights.pt")} if kept != run else {}
    # The report imagines frames with a pixel policy's weights.
    reported = ("run.json", "progress.csv", *["weights.pt"] * (job.observe == "pixels"))
    for folder, names in [*copies.items(), (job.folder, reported)]:
        folder.mkdir(parents=True, exist_ok=True)
        for one in names:
            shutil.copy(run / one, folder)


def policy(job: Job) -> Path:
    """Exported afresh, so that no row mixes shields. A shipped file is driven as it is."""
    shipped = ROOT / "runtime/policies" / f"{job.name}.onnx"
    file = shipped if job.ships else job.run.with_suffix(".onnx")
    trained = (job.weights / "weights.pt").exists() and (job.folder / "progress.csv").exists()
    if not trained:
        train(job)
    if not (job.ships and trained and file.exists()):
        file.parent.mkdir(parents=True, exist_ok=True)
        training("export", job.weights, "-o", file, *job.export_options)
    return file


def steering(job: Job) -> Path:
    file = job.run.with_suffix(".steering.onnx")
    file.parent.mkdir(parents=True, exist_ok=True)
    script = Path(__file__).with_name("steering.py")
    subprocess.run([sys.executable, script, job.weights, file], check=True)
    return file


def finish(job: Job) -> None:
    sim, file = [BENCHMARK_BIN / "sim"] if job.benchmark else command("sim"), policy(job)
    for drive in job.missing_drives():
        with launch(steering(job) if drive.steering else file, "--shield", drive.shield) as server:
            options = (
                f"drive --json --connect {server.endpoint} --task {job.benchmark or job.task} "
                f"--episodes {drive.episodes} --action-delay {drive.delay}"
            )
            output = subprocess.check_output([*sim, *options.split()], env=os.environ | KEEP_MEMORY)
        result = json.loads(output) | {"hardware": hardware()}
        if drive.steering:
            result["controller"] = "steering"
        (job.folder / drive.file).write_text(json.dumps(result) + "\n")
        print(f"{job} {drive.file}: return {result['return']}, cost {result['cost']}", flush=True)


def publish(paper: str) -> None:
    """Replace the generated part of the paper's page."""
    sections, pictures = compose([RESULTS / paper]), DOCS / "results" / paper
    pictures.mkdir(parents=True, exist_ok=True)
    for picture in (picture for section in sections for picture in section.pictures):
        (pictures / picture.file).write_bytes(picture.png)
    text = pages.markdown(sections, pictures_at=f"results/{paper}/")
    page = DOCS / "results.md"
    before, _, after = re.split(
        rf"(?<=<!-- {paper} -->\n)(.*?)(?=<!-- end -->)", page.read_text(), flags=re.S
    )
    page.write_text(f"{before}\n{text}\n{after}")


def run(jobs: Sequence[Job], options: Options) -> None:
    only, workers, report = astuple(options)
    chosen = dict.fromkeys(job for pattern in only for job in jobs if fnmatch(str(job), pattern))
    if only and not chosen:
        raise SystemExit(f"no job matches; they have names such as {jobs[0]}")
    with ThreadPoolExecutor(workers) as pool:
        futures = {job: pool.submit(finish, job) for job in chosen if job.missing_drives()}
    failures = [f"{job}: {f.exception()}" for job, f in futures.items() if f.exception()]
    if report and not failures:
        publish(jobs[0].paper)
        if left := [str(job) for job in jobs if job.missing_drives()]:
            print("not yet run:", *left)
    if failures:
        raise SystemExit("\n".join(failures))
