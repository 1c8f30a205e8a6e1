"""From a run's weights to a calibrated and verified policy file."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from bridge.errors import ForestallError
from models_export.onnx.parts import write_part
from models_export.onnx.policy_file import Draft, check_destination
from training.algorithms import find_algorithm
from training.export import verification
from training.export.servable import REHEARSAL_SEED, TEST_SEEDS, Servable
from training.runs.folder import WEIGHTS, Run, RunConfig


def load_agent(run: Run, config: RunConfig) -> tuple[Any, int]:
    """Return the run's agent, and the number of simulator steps that it was trained for."""
    weights = run.load(WEIGHTS)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    agent = find_algorithm(config.algorithm).family.agent(config.adapted_task(), config.settings)
    try:
        agent.requires_grad_(False).load_state_dict(weights["agent"])
    except RuntimeError:
        raise ForestallError(f"the weights in {run.folder} do not fit its settings") from None
    return agent, weights["steps"]


def load(run: Run, config: RunConfig) -> Servable:
    """Load the run's agent, inside any shield, as a torch module. `config` sets the shield."""
    agent, steps = load_agent(run, config)
    servable = find_algorithm(config.algorithm).family.servable(config.adapted_task(), agent)
    metadata = replace(
        servable.metadata,
        name=config.policy_name,
        trusted=servable.models is not None and steps >= config.settings.warm_start_steps,
        training=config.as_stored() | {"steps": steps, "forestall": version("forestall")},
    )
    return replace(servable, metadata=metadata)


def export(run: Run, config: RunConfig, path: Path, *, with_parts: bool = False) -> list[Path]:
    """Export the run and return the files written. None is written unless it matches torch."""
    check_destination(path)
    servable = load(run, config)
    metadata, models = servable.metadata, servable.models
    make_parts = models.parts if models and with_parts else None
    if with_parts and not make_parts:
        raise ForestallError(f"{config.algorithm} has no --parts to write")
    draft = Draft(servable.graph, metadata)
    verified = draft.verify(verification.rehearse(draft, config.adapted_task(), REHEARSAL_SEED))
    if not models:
        draft.write(path, replace(metadata, calibration={"verified_steps": verified}))
        return [path]

    episodes = models.play(TEST_SEEDS)
    draft.write(path, verification.calibrated(draft, episodes, models.horizons, verified))
    return [
        path,
        *(write_part(part, path) for part in (make_parts(episodes) if make_parts else ())),
    ]
