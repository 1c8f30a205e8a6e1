"""From a run's weights to a calibrated and verified policy file."""

from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import torch

from bridge.errors import ForestallError
from models_export.parts import write_part
from models_export.policy_file import Draft
from runtime.metadata import Metadata
from sim.task import Task
from sim.tasks import find_task
from training import trials
from training.ites import calibration
from training.ites.agent import Agent
from training.ites.graph import STATE_SIZE, Graph
from training.ites.parts import parts
from training.ites.shield import ShieldSettings
from training.runs import WEIGHTS, Run

# Below training's seeds, and far above those that people evaluate on.
_LIMIT_SEEDS = range(2**39, 2**39 + 32)
_TEST_SEEDS = range(2**39 + 32, 2**39 + 64)
_REHEARSAL_SEED = 2**39 + 64
_MOST_MISSES = 0.1


def load_graph(run: Run, shield: ShieldSettings) -> tuple[Graph, Metadata, Task]:
    """The run's agent inside a calibrated shield, as a torch module."""
    recipe, weights = run.recipe(), run.load(WEIGHTS)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    task = find_task(recipe.task)
    agent = Agent(task, recipe.settings).requires_grad_(False)
    try:
        agent.load_state_dict(weights["agent"])
    except RuntimeError:
        raise ForestallError(f"the weights in {run.folder} do not fit its settings") from None

    robot = task.robot_with(task.roles.fields)
    graph = Graph(agent, robot, shield)
    calibration.set_limits(graph.shield, calibration.play_recklessly(task, agent, _LIMIT_SEEDS))
    metadata = Metadata(
        name=f"{recipe.algorithm}-{recipe.task}",
        robot=robot,
        abilities=("act", "subgoal", "path", "check_subgoal", "check_actions"),
        state_size=STATE_SIZE,
        horizon=shield.horizon,
        max_delay=shield.max_delay,
        risk_limit=shield.risk_limit,
        trusted=weights["steps"] >= recipe.settings.warm_start_steps,
        training=asdict(recipe)
        | {"steps": weights["steps"], "shield": asdict(shield), "forestall": version("forestall")},
    )
    return graph, metadata, task


def export(run: Run, path: Path, shield: ShieldSettings, *, with_parts: bool) -> list[Path]:
    """Returns the files written. None is written unless it matches torch."""
    if path.suffix != ".onnx" or path.is_dir() or not path.parent.is_dir():
        raise ForestallError(f"cannot write {path}: name an .onnx file in a folder that exists")
    graph, metadata, task = load_graph(run, shield)
    draft = Draft(graph, metadata)
    verified = draft.verify(trials.rehearse(draft, task, _REHEARSAL_SEED))

    episodes = calibration.play_recklessly(task, graph.agent, _TEST_SEEDS)
    horizons = (shield.lookahead, shield.horizon)
    rates = [trials.error_rates(draft, episodes, steps) for steps in horizons]
    measured = {"episodes": len(_TEST_SEEDS), "verified_steps": verified, "by_horizon": rates}
    misses = rates[0]["miss_rate"]
    trusted = metadata.trusted and misses is not None and misses <= _MOST_MISSES
    if not trusted:
        print("warning: its models are untrained or miss hazards, so it will never say safe")
    draft.write(path, replace(metadata, calibration=measured, trusted=trusted))
    if not with_parts:
        return [path]
    observation = {name: rows[:, 0] for name, rows in episodes.observation.items()}
    pieces = parts(graph.agent, observation, episodes.actions[:, 0])
    return [path, *(write_part(part, path) for part in pieces)]
