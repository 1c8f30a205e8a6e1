"""A run's folder: what it was started with, its checkpoint and its latest weights."""

import json
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from bridge.errors import ForestallError
from bridge.files import write_atomically
from bridge.spec import to_dict
from sim.task import Task
from sim.tasks import find_task, is_robot_file
from training.algorithms import find_algorithm
from training.rl.learner import Schedule
from training.runs.migrations import FORMAT, Kind, Periods, migrate
from training.runs.revision import revision

DESCRIPTION = "run.json"
CHECKPOINT = "checkpoint.pt"
WEIGHTS = "weights.pt"
ROBOT = "robot.toml"
_LOCK = ".lock"
_MAX_DESCRIPTION_BYTES = 1 << 20


@dataclass(frozen=True)
class RunConfig:
    """The algorithm, task, seed and settings, which together decide what a run learns."""

    algorithm: str
    task: str
    seed: int
    settings: Schedule

    def adapted_task(self) -> Task:
        return self.settings.adapt(find_task(self.task))

    @property
    def policy_name(self) -> str:
        task, algorithm = find_task(self.task), self.algorithm.rpartition(":")[2]
        return f"{algorithm}-{task.name}{self.settings.suffix}"

    def revision(self) -> str:
        find_algorithm(self.algorithm), find_task(self.task)  # Either may import a user's module.
        return revision(self.algorithm, self.task)

    def as_stored(self) -> dict[str, Any]:
        """Return it as plain data, without the place at which a robot file happens to lie."""
        return asdict(self) | ({"task": ROBOT} if is_robot_file(self.task) else {})

    def about(self) -> "About":
        task = find_task(self.task)
        return About(self.policy_name, task.name, task.engine, self.settings.inputs(task))


@dataclass(frozen=True)
class About:
    """What a report needs of a run's task, stored so that it need not import the task."""

    policy: str
    task: str
    engine: str
    inputs: tuple[str, ...]


@dataclass(frozen=True)
class Description:
    """The content of run.json, as plain data."""

    revisions: tuple[str, ...]
    """The revisions of the code that has trained this run."""
    algorithm: str
    task: str
    seed: int
    settings: dict[str, Any]
    about: About | None
    until: int | None
    """The step count at which the last command was to stop, or None for the run's total."""


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def claim(self, config: RunConfig) -> Iterator[None]:
        """Lock the folder to start a run, or to resume one with the same config; refuse others."""
        self.folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in self.folder.iterdir() if not path.name.startswith(".")}
        if names and DESCRIPTION not in names:
            raise ForestallError(f"{self.folder} is not empty and is not a run; choose a new --out")
        try:
            lock = FileLock(self.folder / _LOCK).acquire(blocking=False)
        except Timeout:
            raise ForestallError(f"another process is training in {self.folder}") from None
        with lock:
            if not self.has(DESCRIPTION):
                self._describe(config, (config.revision(),))
            elif changes := list(differences(_comparable(self.config()), _comparable(config))):
                change = "{} is {}, not {}".format(*changes[0])
                raise ForestallError(
                    f"{self.folder} holds another run ({change}); choose a new --out"
                )
            elif self.has(WEIGHTS) and not self.has(CHECKPOINT):
                raise ForestallError(
                    f"{self.folder} holds weights but no checkpoint to resume; choose a new --out"
                )
            yield

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def description(self) -> Description:
        """Read run.json, and import nothing that it names."""
        path = self.folder / DESCRIPTION
        if not path.is_file():
            raise ForestallError(f"{self.folder} is not a run: it has no {DESCRIPTION}")
        if path.stat().st_size > _MAX_DESCRIPTION_BYTES:
            raise ForestallError(f"{path} is larger than {_MAX_DESCRIPTION_BYTES >> 20} MB")
        with self._reading():
            data = migrate(path, "description", json.loads(path.read_bytes()))
            return Description(
                revisions=tuple(map(str, data["revisions"])),
                algorithm=str(data["algorithm"]),
                task=str(data["task"]),
                seed=int(data["seed"]),
                settings=dict(data["settings"]),
                about=data["about"] and _restore(About("", "", "", ()), data["about"]),
                until=data["until"] and int(data["until"]),
            )

    def config(self) -> RunConfig:
        """Rebuild the run's config. This imports any task or algorithm of the user's own."""
        stored = self.description()
        # The user's robot file may have moved or changed since.
        name = str(self.folder / ROBOT) if is_robot_file(stored.task) else stored.task
        like = find_algorithm(stored.algorithm).settings(task := find_task(name))
        with self._reading():
            period = task.step_seconds * stored.settings.get("action_repeat", task.action_repeat)
            settings = _restore(like, stored.settings, period)
        return RunConfig(stored.algorithm, name, stored.seed, settings)

    def note_revision(self) -> None:
        """Record that this code is about to add to the run."""
        config, stored = self.config(), self.description()
        if config.revision() not in stored.revisions:
            self._describe(config, (*stored.revisions, config.revision()), stored.until)

    def note_goal(self, until: int | None) -> None:
        """Record the steps at which this command is to stop, for `training resume`."""
        if (stored := self.description()).until != until:
            self._describe(self.config(), stored.revisions, until)

    def save(self, name: str, state: Mapping[str, Any]) -> None:
        with write_atomically(self.folder / name) as file:
            torch.save({"format": FORMAT, **state}, file)

    def load(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        if not path.is_file():
            raise ForestallError(f"{self.folder} has no {name} yet; train it for longer")
        kind: Kind = "weights" if name == WEIGHTS else "checkpoint"
        try:
            return migrate(path, kind, torch.load(path, map_location="cpu", weights_only=True))
        except (EOFError, KeyError, OSError, RuntimeError, ValueError, pickle.UnpicklingError):
            raise ForestallError(f"{path} is damaged") from None

    def _describe(
        self, config: RunConfig, revisions: tuple[str, ...], until: int | None = None
    ) -> None:
        about = config.about()
        if is_robot_file(config.task):
            content = Path(config.task).read_bytes()
            with write_atomically(self.folder / ROBOT) as file:
                file.write(content)
        stored = Description(revisions, **config.as_stored(), about=about, until=until)
        text = json.dumps({"format": FORMAT, **asdict(stored)}, indent=2)
        with write_atomically(self.folder / DESCRIPTION) as file:
            file.write(f"{text}\n".encode())

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ForestallError(f"{self.folder / DESCRIPTION} is damaged: {error!r}") from None


def _comparable(config: RunConfig) -> dict[str, Any]:
    robot = to_dict(find_task(config.task).robot) if is_robot_file(config.task) else {}
    return config.as_stored() | {"robot": robot}


def _restore(like: Any, data: Any, period: float = 0.0) -> Any:
    """Rebuild nested settings from JSON. One that is newer than the run keeps its default."""
    if is_dataclass(like) and not isinstance(like, type):
        if unknown := data.keys() - {field.name for field in fields(like)}:
            raise ValueError(f"there is no setting {min(unknown)}")
        return replace(
            like, **{k: _restore(getattr(like, k), value, period) for k, value in data.items()}
        )
    if isinstance(data, Periods):
        return round(data.periods * period, 6)
    return tuple(_restore(None, item) for item in data) if isinstance(data, list) else data


def differences(
    old: dict[str, Any], new: dict[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any, Any]]:
    """Yield the dotted name, old value and new value of each setting that differs."""
    for key, value in old.items():
        if isinstance(value, dict):
            yield from differences(value, new.get(key, {}), f"{prefix}{key}.")
        elif value != new.get(key):
            yield prefix + key, value, new.get(key)
