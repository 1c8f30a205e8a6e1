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
from sim.task import Task
from sim.tasks import find_task
from training.algorithms import find_algorithm
from training.learner import Schedule
from training.revision import revision

FORMAT = 1
RECIPE = "run.json"
CHECKPOINT = "checkpoint.pt"
WEIGHTS = "weights.pt"
_LOCK = ".lock"


@dataclass(frozen=True)
class Recipe:
    """All that decides what a run learns."""

    algorithm: str
    task: str
    seed: int
    settings: Schedule

    def adapted_task(self) -> Task:
        return self.settings.adapt(find_task(self.task))

    @property
    def policy_name(self) -> str:
        task = find_task(self.task)
        pixels = "-pixels" * ("image" in self.settings.inputs(task))
        return f"{self.algorithm.rpartition(':')[2]}-{task.name}{pixels}"

    def revision(self) -> str:
        find_algorithm(self.algorithm), find_task(self.task)  # Either may import a user's module.
        return revision(self.algorithm, self.task)


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def claim(self, recipe: Recipe) -> Iterator[None]:
        """Start here, or go on with the same recipe. Anything else in the folder is left alone."""
        self.folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in self.folder.iterdir() if not path.name.startswith(".")}
        if names and RECIPE not in names:
            raise ForestallError(f"{self.folder} is not empty and is not a run; choose a new --out")
        try:
            lock = FileLock(self.folder / _LOCK).acquire(blocking=False)
        except Timeout:
            raise ForestallError(f"another process is training in {self.folder}") from None
        with lock:
            if not self.has(RECIPE):
                self._describe(recipe, [recipe.revision()])
            elif changes := list(differences(asdict(self.recipe()), asdict(recipe))):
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

    def recipe(self) -> Recipe:
        with self._description() as data:
            like = find_algorithm(data["algorithm"]).settings(find_task(data["task"]))
            return _restore(Recipe("", "", 0, like), data)

    def revisions(self) -> list[str]:
        """Of the code that has trained it."""
        with self._description() as data:
            return [str(one) for one in data["revisions"]]

    def note_revision(self) -> None:
        """This code is about to add to the run."""
        recipe = self.recipe()
        if recipe.revision() not in (revisions := self.revisions()):
            self._describe(recipe, [*revisions, recipe.revision()])

    def save(self, name: str, state: Mapping[str, Any]) -> None:
        with write_atomically(self.folder / name) as file:
            torch.save({"format": FORMAT, **state}, file)

    def load(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        if not path.is_file():
            raise ForestallError(f"{self.folder} has no {name} yet; train it for longer")
        try:
            return _checked(path, torch.load(path, map_location="cpu", weights_only=True))
        except (EOFError, KeyError, OSError, RuntimeError, pickle.UnpicklingError):
            raise ForestallError(f"{path} is damaged") from None

    def _describe(self, recipe: Recipe, revisions: list[str]) -> None:
        text = json.dumps({"format": FORMAT, "revisions": revisions, **asdict(recipe)}, indent=2)
        with write_atomically(self.folder / RECIPE) as file:
            file.write(f"{text}\n".encode())

    @contextmanager
    def _description(self) -> Iterator[dict[str, Any]]:
        path = self.folder / RECIPE
        if not path.is_file():
            raise ForestallError(f"{self.folder} is not a run: it has no {RECIPE}")
        try:
            yield _checked(path, json.loads(path.read_bytes()))
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ForestallError(f"{path} is damaged: {error!r}") from None


def _checked(path: Path, data: dict[str, Any]) -> dict[str, Any]:
    if (version := data.pop("format")) > FORMAT:
        raise ForestallError(f"{path} has format {version}, newer than ours; upgrade Forestall")
    return data


def _restore(like: Any, data: Any) -> Any:
    """Rebuild nested settings from JSON, which has neither dataclasses nor tuples."""
    if is_dataclass(like) and not isinstance(like, type):
        values = {f.name: _restore(getattr(like, f.name), data[f.name]) for f in fields(like)}
        return replace(like, **values)
    return tuple(_restore(None, item) for item in data) if isinstance(data, list) else data


def differences(
    old: dict[str, Any], new: dict[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any, Any]]:
    """The dotted name, old value and new value of each setting that differs."""
    for key, value in old.items():
        if isinstance(value, dict):
            yield from differences(value, new.get(key, {}), f"{prefix}{key}.")
        elif value != new.get(key):
            yield prefix + key, value, new.get(key)
