"""`training sweep`: which runs to make, and where they go."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

import tyro

from bridge.command import require_extra
from bridge.errors import ForestallError
from sim.tasks import is_robot_file
from training.commands import RunCommand
from training.runs.curves import read_rows
from training.runs.folder import WEIGHTS, Run, RunConfig

MAX_RUNS = 1000
_OWN_OPTIONS = ("task", "seed", "out", "steps", "minutes", "device")


@dataclass(frozen=True)
class SweepCommand:
    """Train every combination of algorithms, tasks, settings and seeds. Run it again to resume."""

    algorithms: tuple[str, ...]
    """The algorithms to train, named as for `training run`."""
    tasks: tuple[str, ...]
    """The tasks to train on, named as for `training run`."""
    out: Path
    """The folder in which each run gets a folder of its own."""
    seeds: tuple[int, ...] = (0, 1, 2)
    """The random seeds with which to train each combination."""
    set: tyro.conf.UseAppendAction[tuple[str, ...]] = ()
    """Sweep over the values of a `training run` option, such as safety.cost-penalty=0.1,0.3."""
    address: str | None = None
    """Join the Ray cluster at this HOST:PORT, and do not start one."""
    workers: int | None = None
    """The most runs at once; by default one for each core."""
    sync_seconds: float = 120.0
    """A worker sends its checkpoint back at the end of the first round after this many seconds."""

    def __call__(self) -> None:
        if (self.workers is not None and self.workers < 1) or not self.sync_seconds >= 0:
            raise ForestallError("--workers must be positive, and --sync-seconds zero or more")
        require_extra("sweep")
        configs = {self._folder(config): config for config in self._configs()}
        jobs = {folder: r for folder, r in configs.items() if not _finished(Run(folder), r)}
        print(f"{len(configs)} runs, of which {len(configs) - len(jobs)} are finished", flush=True)
        if jobs:
            from training.sweep.cluster import connected, finish_all

            with connected(self.address, self.workers):
                failures = finish_all(jobs, self.workers or len(jobs), self.sync_seconds)
            if failures:
                raise ForestallError(
                    f"{len(failures)} of the runs failed; the first: {failures[0]}"
                )
        print(f"next: training report {self.out} -o report")

    def _configs(self) -> Iterator[RunConfig]:
        choices = [self._choices(text) for text in self.set]
        if len({values[0][0] for values in choices}) < len(choices):
            raise ForestallError("--set each option once, with commas between its values")
        axes: tuple[Sequence, ...] = (self.algorithms, self.tasks, self.seeds, *choices)
        if not 1 <= math.prod(map(len, axes)) <= MAX_RUNS:
            raise ForestallError(f"a sweep must have from 1 to {MAX_RUNS} runs")
        for algorithm, task, seed, *options in product(*axes):
            words = [algorithm, "--task", task, "--seed", seed, "--out", self.out]
            words += [word for option in options for word in option]
            yield RunCommand.parse([str(word) for word in words]).config()

    @staticmethod
    def _choices(text: str) -> list[list[str]]:
        name, _, values = text.partition("=")
        name = name.strip().lstrip("-").replace("_", "-")
        if not (name and all(value.strip() for value in values.split(","))):
            raise ForestallError(f"--set takes NAME=VALUE,VALUE..., not {text!r}")
        if name in _OWN_OPTIONS:
            raise ForestallError(f"a sweep cannot --set {name}; it takes settings, or total-steps")
        return [_option(name, value.split()) for value in values.split(",")]

    def _folder(self, config: RunConfig) -> Path:
        """Return a folder named by a hash of the config and the code, so that no two runs mix."""
        key = hashlib.sha256(json.dumps([asdict(config), config.revision()]).encode()).hexdigest()
        task = Path(config.task).stem if is_robot_file(config.task) else config.task
        name = f"{task}/{config.algorithm}-{config.seed}-{key[:10]}"
        return self.out / name.replace(":", ".")


def _option(name: str, words: list[str]) -> list[str]:
    group, dot, last = name.rpartition(".")
    switches = {"true": name, "false": f"{group}{dot}no-{last}"}
    switch = switches.get(" ".join(words).lower())
    return [f"--{switch}"] if switch else [f"--{name}", *words]


def _finished(run: Run, config: RunConfig) -> bool:
    rows = read_rows(run.folder)
    return (
        run.has(WEIGHTS) and bool(rows) and (rows[-1]["steps"] or 0) >= config.settings.total_steps
    )
