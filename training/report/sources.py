"""Finding and reading runs, and the results of `sim drive --json`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from bridge.errors import ForestallError
from sim.tasks import BENCHMARKS, TASKS
from training.algorithms import ALGORITHMS, Preset
from training.runs.curves import Row, read_rows
from training.runs.folder import DESCRIPTION, About, Description, Run, RunConfig, differences

MAX_BYTES = 50 << 20


@dataclass(frozen=True)
class Drive:
    """What `sim drive --json` printed."""

    task: str
    policy: str
    controller: str
    """Empty unless one drove behind the policy's filter."""
    policy_hash: str
    simulator: str
    shield: str
    action_delay: float
    compensated: bool
    trained_steps: int
    """Zero if unknown."""
    fields: tuple[str, ...]
    episodes: int
    fallbacks: int
    scores: dict[str, float]
    routes: dict[str, dict[str, float]]
    paths: list[np.ndarray]


@dataclass(frozen=True)
class Seed:
    """One trained policy: its run, its drives, or both."""

    task: str
    label: str
    drives: list[Drive]
    number: int | None = None
    revisions: tuple[str, ...] = ()
    rows: Sequence[Row] = ()
    run: Run | None = None
    inputs: tuple[str, ...] = ()
    """The fields that it trained on."""
    engine: str = ""
    """What simulated its training."""
    warm_start_steps: int = 0
    config: RunConfig | None = None
    """None unless its task and algorithm are built in, since a report imports no others."""
    cost_budget: float | None = None
    """If it promises to keep one throughout training."""


def gather(paths: Sequence[Path]) -> list[Seed]:
    """Folders are searched. A drive's file belongs to the run whose folder it is in, if any."""
    files: dict[Path, Drive | None] = {}
    for path in paths:
        if not path.exists():
            raise ForestallError(f"there is no {path}")
        if path.is_dir():
            files |= {file.resolve(): _drive(file) for file in sorted(path.rglob("*.json"))}
        elif path.suffix == ".mcap":
            raise ForestallError(f"{path} is a recording, which `training review` reports on")
        elif drive := _drive(path):
            files[path.resolve()] = drive
        else:
            raise ForestallError(f"{path} is not what `sim drive --json` prints")
    drives = {file: drive for file, drive in files.items() if drive}
    folders = dict.fromkeys(file.parent for file in files)
    runs = [
        folder
        for folder in folders
        if Run(folder).has(DESCRIPTION) and folder / DESCRIPTION not in drives
    ]
    stored = {folder: Run(folder).description() for folder in runs}
    seeds = [
        _trained(Run(run), [d for file, d in drives.items() if file.parent == run], stored)
        for run in runs
    ]
    # Without their runs, nothing shows that two files are seeds of the same training.
    loose = [drive for file, drive in drives.items() if file.parent not in runs]
    seeds += [Seed(d.task, f"{d.policy} {d.policy_hash[:7]}", [d]) for d in loose]
    if not (seeds := [seed for seed in seeds if seed.rows or seed.drives]):
        raise ForestallError("found no run with a finished round, and no result of `sim drive`")
    return seeds


def _trained(run: Run, drives: list[Drive], everyone: Mapping[Path, Description]) -> Seed:
    stored = everyone[run.folder]
    if stored.algorithm in ALGORITHMS and stored.task in TASKS:
        config = run.config()
        about, label = config.about(), min(_descriptions(config), key=len)
    else:
        config, about = None, stored.about or _guess_about(stored, drives)
        label = [stored.algorithm, *_distinctions(stored, list(everyone.values()))]
    if strangers := [drive.policy for drive in drives if drive.policy != about.policy]:
        raise ForestallError(
            f"{run.folder} trained {about.policy}, but holds a drive of {strangers[0]}"
        )
    return Seed(
        task=_pooled(about.task),
        label=", ".join(label),
        drives=drives,
        number=stored.seed,
        revisions=stored.revisions,
        rows=read_rows(run.folder),
        run=run,
        inputs=about.inputs,
        engine=about.engine,
        warm_start_steps=stored.settings.get("warm_start_steps", 0),
        config=config,
        cost_budget=stored.settings.get("cost_budget"),
    )


def _guess_about(stored: Description, drives: list[Drive]) -> About:
    """A run folder of format 1 names only the function that makes its task."""
    prefix = f"{stored.algorithm.rpartition(':')[2]}-"
    if drives and drives[0].policy.startswith(prefix):
        policy = drives[0].policy
        task = policy.removeprefix(prefix).removesuffix("-pixels")
        return About(policy, task, drives[0].simulator, drives[0].fields)
    return About(prefix + stored.task, stored.task, "its own simulator", ("not recorded",))


def _distinctions(stored: Description, everyone: Sequence[Description]) -> list[str]:
    """List the settings in which a run differs from others of its algorithm and task."""
    peers = [
        one for one in everyone if (one.algorithm, one.task) == (stored.algorithm, stored.task)
    ]
    changes = (change for one in peers for change in differences(stored.settings, one.settings))
    return sorted({f"{key.replace('_', '-')}={value}" for key, value, _ in changes})


def _descriptions(config: RunConfig) -> Iterator[list[str]]:
    """The settings, told as changes to each preset."""
    algorithm, task = ALGORITHMS[config.algorithm], TASKS[config.task]
    observe = getattr(config.settings, "observe", "")
    for preset in get_args(Preset):
        usual = algorithm.settings(task, preset, observe)
        found = differences(asdict(config.settings), asdict(usual))
        changes = (change for change in found if change[0] != "observe")
        name = config.algorithm + config.settings.suffix.replace("-", " from ")
        name += f" ({preset})" * (preset != "default")
        yield [name, *(f"{key.replace('_', '-')}={value}" for key, value, _ in changes)]


def _drive(path: Path) -> Drive | None:
    """None for JSON of another kind. A damaged file is never skipped: a seed would go missing."""
    if path.stat().st_size > MAX_BYTES:
        raise ForestallError(f"{path} is larger than {MAX_BYTES >> 20} MB")
    try:
        data = json.loads(path.read_bytes())
        if not (isinstance(data, dict) and {"episodes", "simulator"} <= data.keys()):
            return None
        return Drive(
            task=_pooled(str(data["task"])),
            policy=str(data["policy"]),
            controller=str(data.get("controller", "")),
            policy_hash=str(data["policy_hash"]),
            simulator=str(data["simulator"]),
            shield=str(data["shield"]),
            action_delay=float(data["action_delay"]),
            compensated=data["compensated_delay"] == data["action_delay"],
            trained_steps=int(data.get("trained_steps", 0)),
            fields=tuple(map(str, data["fields"])),
            episodes=int(data["episodes"]),
            fallbacks=int(data["fallbacks"]),
            scores=_scores(data, "return"),
            routes={str(route["route"]): _scores(route) for route in data.get("routes", ())},
            paths=[np.array(places, float).reshape(-1, 2) for places in data.get("paths", ())],
        )
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise ForestallError(f"cannot read {path}: {type(error).__name__}: {error}") from None


def _pooled(task: str) -> str:
    """A public benchmark shares the table of our task that is modelled on it."""
    return BENCHMARKS[task].name if task in BENCHMARKS else task


def _scores(data: dict[str, Any], *others: str) -> dict[str, float]:
    return {key: float(data[key]) for key in (*others, "cost", *({"success"} & data.keys()))}
