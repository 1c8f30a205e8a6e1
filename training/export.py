"""From a run's weights to a calibrated and verified policy file."""

from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import torch

from bridge.errors import ForestallError
from models_export.parts import write_part
from models_export.policy_file import Draft
from sim.tasks import find_task
from training import trials
from training.algorithms import find_algorithm
from training.runs import WEIGHTS, Recipe, Run
from training.servable import REHEARSAL_SEED, TEST_SEEDS, Servable

_MOST_MISSES = 0.1


def load(run: Run, recipe: Recipe) -> Servable:
    """The run's agent, inside any shield, as a torch module. The recipe may change the shield."""
    weights = run.load(WEIGHTS)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    task, family = find_task(recipe.task), find_algorithm(recipe.algorithm).family
    agent = family.agent(task, recipe.settings).requires_grad_(False)
    try:
        agent.load_state_dict(weights["agent"])
    except RuntimeError:
        raise ForestallError(f"the weights in {run.folder} do not fit its settings") from None

    servable = family.servable(task, agent)
    metadata = replace(
        servable.metadata,
        name=f"{recipe.algorithm}-{recipe.task}",
        trusted=servable.models is not None
        and weights["steps"] >= recipe.settings.warm_start_steps,
        training=asdict(recipe) | {"steps": weights["steps"], "forestall": version("forestall")},
    )
    return replace(servable, metadata=metadata)


def export(run: Run, recipe: Recipe, path: Path, *, with_parts: bool = False) -> list[Path]:
    """Returns the files written. None is written unless it matches torch."""
    if path.suffix != ".onnx" or path.is_dir() or not path.parent.is_dir():
        raise ForestallError(f"cannot write {path}: name an .onnx file in a folder that exists")
    servable = load(run, recipe)
    metadata, models = servable.metadata, servable.models
    if with_parts and not models:
        raise ForestallError(f"{recipe.algorithm} has no models to write as --parts")
    draft = Draft(servable.graph, metadata)
    verified = draft.verify(trials.rehearse(draft, find_task(recipe.task), REHEARSAL_SEED))
    if not models:
        draft.write(path, replace(metadata, calibration={"verified_steps": verified}))
        return [path]

    episodes = models.play(TEST_SEEDS)
    rates = [trials.error_rates(draft, episodes, steps) for steps in models.horizons]
    measured = {"episodes": len(TEST_SEEDS), "verified_steps": verified, "by_horizon": rates}
    misses = rates[0]["miss_rate"]
    trusted = metadata.trusted and misses is not None and misses <= _MOST_MISSES
    if not trusted:
        print("warning: its models are untrained or miss hazards, so it will never say safe")
    draft.write(path, replace(metadata, calibration=measured, trusted=trusted))
    return [path, *(write_part(part, path) for part in (models.parts(episodes) * with_parts))]
