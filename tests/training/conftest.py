from dataclasses import replace
from pathlib import Path

import pytest
import torch

from models_export.safety import frames
from sim.navigation import lidar
from sim.tasks import POINT_GOAL
from training.algorithms.ites.agent import Agent
from training.runs.folder import WEIGHTS, Run

SHIPPED_RUN = Path(__file__).parents[2] / "policies" / "ites-point-goal"


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_flush_denormal(False)  # Training sets it, and hypothesis then refuses to draw floats.


@pytest.fixture(scope="session")
def shipped_run():
    return SHIPPED_RUN


@pytest.fixture
def trained():
    """Builds the shipped agent, with some of its settings changed."""

    def build(**changes):
        run = Run(SHIPPED_RUN)
        agent = Agent(POINT_GOAL, replace(run.config().settings, **changes))
        agent.load_state_dict(run.load(WEIGHTS)["agent"])
        return agent

    return build


@pytest.fixture(scope="session")
def ranges_to():
    """The Point's scans, in metres, of hazards (n, m, 2) from poses (n, 3)."""

    def scan(hazards, poses=None):
        poses = torch.zeros(len(hazards), 3) if poses is None else poses
        readings = lidar.scan(frames.to_local(poses[:, None], hazards).numpy())
        return lidar.RANGE * (1 - torch.tensor(readings, dtype=torch.float32))

    return scan
