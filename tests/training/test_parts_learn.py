"""Each learned part, on a problem whose answer is known."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from models_export.safety import frames
from training.algorithms.ites.adjacency import Adjacency, AdjacencySettings
from training.models.cost_model import CostModelLearner, CostModelSettings
from training.models.map_model import MapModel
from training.models.scan_model import ScanModel
from training.models.world_model import WorldModel, WorldModelLearner, WorldModelSettings
from training.rl.replay import Replay

POSES = st.tuples(*[st.floats(-3, 3)] * 3).map(torch.tensor)


@given(POSES, POSES)
def test_frames_agree_with_complex_numbers(pose, motion):
    (x, y, yaw), (dx, dy, _) = pose.tolist(), motion.tolist()
    expected = complex(x, y) + complex(dx, dy) * np.exp(1j * yaw)
    later = frames.advance(pose, motion)
    assert complex(*later[:2]) == pytest.approx(expected, abs=1e-5)
    wrapped = later + torch.tensor([0, 0, 2 * np.pi])
    torch.testing.assert_close(frames.motion_between(pose, wrapped), motion, atol=1e-5, rtol=0)


def test_replay_keeps_the_latest_rows_together():
    replay = Replay(5, {"a": 1, "b": 2})
    for start in (0, 3, 6):
        rows = torch.arange(start, start + 3.0)[:, None]
        replay.add(a=rows, b=rows.expand(-1, 2) * 10)
    batch = replay.sample(200)
    assert batch["a"].unique().tolist() == [4, 5, 6, 7, 8]
    assert (batch["b"] == 10 * batch["a"]).all()


def test_adjacency_follows_the_path_and_not_the_crow():
    adjacency = Adjacency(AdjacencySettings(span=4, cell=1.0, max_updates=1200, epochs=1000))
    hairpin = [(x, 0) for x in range(8)] + [(7, 1)] + [(x, 2) for x in reversed(range(8))]
    adjacency.add_episode(torch.tensor(hairpin, dtype=torch.float32))
    adjacency.fit()
    start = torch.zeros(1, 2)
    assert adjacency.penalty(start, torch.tensor([[2.0, 0.0]])) == 0
    assert adjacency.penalty(start, torch.tensor([[0.0, 2.0]])) > 0
    assert adjacency.penalty(start, torch.tensor([[6.0, 0.0]])) > 0


def test_the_world_model_learns_a_known_system_and_drops_a_broken_member():
    settings = WorldModelSettings(members=3, elites=2, pretrain_epochs=25)
    model = WorldModel(body=1, actions=1, settings=settings)
    learner = WorldModelLearner(model, settings)
    speed, action = 2 * torch.rand(2, 5000, 1) - 1
    motion = torch.cat([0.1 * speed, torch.zeros(5000, 1), 0.2 * action], dim=1)
    steps = {
        "body": speed,
        "action": action,
        "next_body": 0.9 * speed + 0.1 * action,
        "motion": motion,
    }
    learner.fit(steps, pretrain=True)
    model.net[-1].bias.data[1] += 5
    learner.fit(steps, pretrain=False)
    assert sorted(model.elites.tolist()) == [0, 2]

    facing_y = torch.tensor([[1.0, 1.0, torch.pi / 2]])
    body, pose = model(torch.tensor([[0.5]]), facing_y, torch.tensor([[-0.5]]))
    assert [body.item(), *pose[0].tolist()] == pytest.approx(
        [0.4, 1, 1.05, torch.pi / 2 - 0.1], abs=0.01
    )


def test_the_cost_model_learns_a_hazards_place_and_size_from_costs(ranges_to):
    settings = CostModelSettings(pretrain_epochs=15)
    model = ScanModel((torch.arange(16) + 0.5) * torch.pi / 8, settings)
    learner = CostModelLearner(model, settings)
    radius = 0.3  # Not the benchmark's.
    for _ in range(60):
        poses = torch.stack(
            [torch.linspace(-1, 1, 50), torch.rand(1).expand(50) - 0.5, 6.3 * torch.rand(50)], 1
        )
        learner.add_episode(
            poses, ranges_to(torch.zeros(50, 1, 2), poses), poses[:, :2].norm(dim=1) < radius
        )
    learner.pretrain()

    scene = model.read(ranges_to(torch.tensor([[[0.3, 0.4]]])))
    along = torch.tensor([0.0, 0.12, 0.28, 0.5, 0.7, -0.5])[:, None] * torch.tensor([0.6, 0.8])
    assert (model.logit(scene, along) > 0).tolist() == [False, False, True, True, True, False]


def test_the_map_learns_the_distance_to_a_hazard_from_costs():
    settings = CostModelSettings(hidden=(48, 48), occlusion=0.0, pretrain_epochs=20, lr=0.01)
    model = MapModel(settings)
    learner = CostModelLearner(model, settings)
    centre = torch.tensor([30.0, 20.0])
    for _ in range(150):
        across = torch.stack([torch.linspace(-9, 9, 90), (16 * torch.rand(1) - 8).expand(90)], 1)
        poses = torch.cat([centre + across, 6.3 * torch.rand(90, 1)], dim=1)
        learner.add_episode(poses, poses, across.norm(dim=1) < 4)
    learner.pretrain()

    facing_it = torch.tensor([[30.0, 14.0, torch.pi / 2]])
    ahead = torch.tensor([[[0.0, 0], [1, 0], [2, 0], [3, 0]]])
    errors = model.clearance(facing_it, ahead)[0] - torch.tensor([2, 1, 0, -1])
    # Violations are oversampled, so after so short a training the hazard is still too large.
    assert -0.8 < errors.min() <= errors.max() < 0.2
    poses = torch.tensor([[30.0, 14.0, 0], [45, 20, 0]])
    assert (model.unexplained(poses, poses, sight=1) > 0).tolist() == [False, True]


def test_the_map_recovers_from_a_hazard_that_it_was_sure_was_not_there():
    settings = CostModelSettings(occlusion=0.0)
    model = MapModel(settings)
    learner, here = CostModelLearner(model, settings), torch.zeros(1, 3)
    model.net[-1].bias.data.fill_(5.0)
    model.log_edge_softness.data.fill_(-4.0)
    learner.pairs.add(view=here, point=here[:, :2], unsafe=torch.ones(1, 1))
    for _ in range(60):
        learner.update()
    assert model.clearance(here, here[:, :2]) < 0
