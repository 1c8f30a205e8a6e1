"""A guard for a robot file: its declared drive and its geometry, tested in a simulated hall."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from bridge.spec import RobotSpec
from models_export.onnx.policy_file import Draft
from models_export.safety.graph import SafeGraph
from models_export.safety.hazards import Hazards
from models_export.safety.settings import ShieldSettings
from runtime.metadata import Metadata
from sim.planar.task import planar_task
from sim.task import Task
from training.export import verification
from training.export.servable import REHEARSAL_SEED, TEST_SEEDS
from training.models.actuators import Actuated
from training.models.geometry import declared_motion, geometric_graph
from training.rl.episodes import Player, hold_random_actions, play

_HOLD_SECONDS = 1.0


def draft_guard(
    robot: RobotSpec, settings: ShieldSettings, learned: Hazards | None = None
) -> Draft:
    motors = Actuated(planar_task(robot))
    motion = declared_motion(robot, motors, settings)
    graph = geometric_graph(robot, motors, motion, settings.max_delay, learned)
    return Draft(graph, graph.metadata(f"guard-{robot.name}"))


def prove(draft: Draft, training: dict[str, Any]) -> Metadata:
    """Verify the draft against torch, and measure its verdicts behind a reckless controller."""
    robot, graph = draft.metadata.robot, draft.module
    assert isinstance(graph, SafeGraph)
    task = planar_task(robot)
    verified = draft.verify(verification.rehearse(draft, task, REHEARSAL_SEED))
    episodes = play(task, TEST_SEEDS, tuple(robot.observation), lambda n: _reckless(task, n))
    metadata = verification.calibrated(draft, episodes, graph.tested_horizons, verified)
    return replace(metadata, training=training)


def _reckless(task: Task, robots: int) -> Player:
    """Half drive straight at the goal, and the others do with bursts of random actions."""
    motors, noise = Actuated(task), torch.zeros(robots, 1 + task.robot.action.size)
    erratic = torch.arange(robots)[:, None] % 2 == 1

    def act(observation: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        assert task.controller
        steered = torch.tensor(task.controller({n: x.numpy() for n, x in observation.items()}))
        noise.copy_(hold_random_actions(noise, task.robot.periods(_HOLD_SECONDS)))
        bursts = motors.denormalize_action(noise[:, 1:])
        return torch.where(erratic & (noise[:, :1] > 0), bursts, steered.float()), noise[:, :0]

    return act
