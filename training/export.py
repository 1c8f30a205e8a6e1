"""From a run's weights to a calibrated and verified policy file."""

from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from bridge.errors import ForestallError
from models_export.parts import write_part
from models_export.policy_file import Draft, check_destination
from training import trials
from training.algorithms import find_algorithm
from training.runs import WEIGHTS, Recipe, Run
from training.servable import REHEARSAL_SEED, TEST_SEEDS, Servable


def load_agent(run: Run, recipe: Recipe) -> tuple[Any, int]:
    """The run's networks, and the steps that they have learned from."""
    weights = run.load(WEIGHTS)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    agent = find_algorithm(recipe.algorithm).family.agent(recipe.adapted_task(), recipe.settings)
    try:
        agent.requires_grad_(False).load_state_dict(weights["agent"])
    except RuntimeError:
        raise ForestallError(f"the weights in {run.folder} do not fit its settings") from None
    return agent, weights["steps"]


def load(run: Run, recipe: Recipe) -> Servable:
    """The run's agent, inside any shield, as a torch module. The recipe may change the shield."""
    agent, steps = load_agent(run, recipe)
    servable = find_algorithm(recipe.algorithm).family.servable(recipe.adapted_task(), agent)
    metadata = replace(
        servable.metadata,
        name=recipe.policy_name,
        trusted=servable.models is not None and steps >= recipe.settings.warm_start_steps,
        training=asdict(recipe) | {"steps": steps, "forestall": version("forestall")},
    )
    return replace(servable, metadata=metadata)


def export(run: Run, recipe: Recipe, path: Path, *, with_parts: bool = False) -> list[Path]:
    """Returns the files written. None is written unless it matches torch."""
    check_destination(path)
    servable = load(run, recipe)
    metadata, models = servable.metadata, servable.models
    make_parts = models.parts if models and with_parts else None
    if with_parts and not make_parts:
        raise ForestallError(f"{recipe.algorithm} has no --parts to write")
    draft = Draft(servable.graph, metadata)
    verified = draft.verify(trials.rehearse(draft, recipe.adapted_task(), REHEARSAL_SEED))
    if not models:
        draft.write(path, replace(metadata, calibration={"verified_steps": verified}))
        return [path]

    episodes = models.play(TEST_SEEDS)
    draft.write(path, trials.calibrated(draft, episodes, models.horizons, verified))
    return [
        path,
        *(write_part(part, path) for part in (make_parts(episodes) if make_parts else ())),
    ]
