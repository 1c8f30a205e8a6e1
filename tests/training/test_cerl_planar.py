"""CERL on reckoned things, inside a shield whose planar models learn from its own episodes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import pad

from models_export.reckoning.reckoner import THING_SIZE, THINGS
from models_export.reckoning.rings import KEPT
from models_export.safety import frames
from sim.tasks import ANT_MAZE_C, POINT_BUTTON, POINT_GOAL, POINT_PUSH
from training.algorithms.cerl.agent import Agent
from training.algorithms.cerl.clearance import PLACES
from training.algorithms.cerl.filtering_actor import FilteringActor
from training.algorithms.cerl.ground import Ground
from training.algorithms.cerl.scenes import Scenes
from training.algorithms.cerl.settings import CERLSettings, ModelSettings
from training.rl.vec_env import TorchVecEnv
from training.runs.folder import RunConfig
from training.runs.trainer import Trainer

SETTINGS = CERLSettings(
    environments=2,
    warm_start_steps=1000,
    pretrain_updates=0,
    first_policy_share=0.99,
    cost_budget=1000.0,
    model=ModelSettings(deter_size=8, stoch_size=4, width=16, head_width=8),
)


def test_it_reads_the_true_way_to_the_goal_and_no_clearance_from_the_goals_button():
    task, seeds = SETTINGS.adapt(POINT_BUTTON), range(8)
    assert not {"pose", "goal"} & {*SETTINGS.inputs(task)}
    real, ours = POINT_BUTTON.simulator(len(seeds)), task.simulator(len(seeds))
    real.reset(seeds), ours.reset(seeds)
    seen = {name: torch.tensor(rows).float() for name, rows in ours.observe().items()}
    scenes = Agent(task, SETTINGS).model.scenes
    view, truth = scenes.view(scenes.read(seen)).numpy() / 2, real.observe()
    places, xy = truth["pose"][:, :2], np.array([1, 1j])
    goal = (truth["goal"] - places) @ xy * np.exp(-1j * truth["pose"][:, 2])
    in_sight, way = abs(goal) < 2.9, view[:, 3 * PLACES :][:, :2] @ xy
    np.testing.assert_allclose(np.angle(way / goal)[in_sight], 0, atol=0.01)

    ranges = np.linalg.norm(real.solids()["buttons"] - places[:, None], axis=-1)
    ranges[range(len(seeds)), real.chosen] = np.inf
    clearance = np.exp(view[:, PLACES]) - 0.35
    assert np.median(abs(clearance - ranges.min(axis=1).clip(max=2.1))) < 0.001
    assert (clearance > ranges.min(axis=1).clip(max=2.1) - 0.001).all()


def test_a_scenes_change_is_the_true_motion_and_carries_it_to_the_next():
    task, seeds = SETTINGS.adapt(POINT_BUTTON), range(16)
    real, ours = TorchVecEnv(POINT_BUTTON.with_repeat(4), 16), TorchVecEnv(task, 16)
    scenes, action = Agent(task, SETTINGS).model.scenes, torch.tensor([[1.0, 0.6]] * 16)
    real.reset(seeds), ours.reset(seeds)
    steps = [(real.step(action).observation, ours.step(action).observation) for _ in range(7)]
    poses, (before, scene) = zip(*((a["pose"], scenes.read(b)) for a, b in steps[-2:]), strict=True)
    change, motion = scenes.change(before, scene), frames.motion_between(*poses).float()
    assert (change[:, [2, 3, 0]] - motion).abs().median(dim=0).values.max() < 0.002
    hazard, button, gremlin = change[:, 4:].view(16, 3, 2).norm(dim=-1).median(dim=0).values
    assert max(hazard, button) < 0.003
    assert gremlin == pytest.approx(0.35 * 0.08, rel=0.2)  # It circles at 1 rad/s.

    own = torch.arange(3) * PLACES
    carried, stale, seen = map(scenes.view, (scenes.after(before, change), before, scene))
    assert (carried - seen)[:, own].abs().mean() < 0.2 * (stale - seen)[:, own].abs().mean()
    assert not scenes.change(0 * before, scene).any()


@pytest.mark.parametrize(("task", "seeks"), [(POINT_GOAL, True), (POINT_PUSH, False)])
def test_the_shield_learns_the_motion_and_whether_the_goal_is_the_robots(task, seeks):
    trainer = Trainer(RunConfig("cerl", task.name, 0, SETTINGS))
    trainer.run_round(lambda: True)
    assert trainer.learner.shield.fit(pretrain=False) < 0.05
    assert FilteringActor(trainer.learner.agent).aims == seeks


def test_a_camera_or_a_robot_without_a_scan_keeps_the_latent_shield():
    assert not SETTINGS.is_planar(ANT_MAZE_C)
    assert not replace(SETTINGS, observe="pixels").is_planar(POINT_GOAL)


def test_a_map_of_the_ground_learns_a_hazards_size_and_place_and_the_robots_motion():
    """A state here is the place of one hazard and the robot's stride, which sets the next one."""
    settings = ModelSettings(deter_size=2, stoch_size=1, width=48, head_width=16)
    ground = Ground(Scenes([0], settings.scan_reach), settings)
    optimizer = torch.optim.Adam(ground.parameters(), 1e-2)
    for _ in range(400):
        strides = 0.1 * torch.rand(48, 1, 1)
        poses = pad(strides * torch.arange(2)[:, None], (0, 2))
        centres = 0.4 * torch.randn(48, 1, 2) - poses[..., :2]
        things = pad(pad(centres, (0, 1), value=1.0), (0, THING_SIZE * KEPT - 3))
        fields = {"pose": poses, "goal": 0 * centres, THINGS: things}
        scenes = ground.scenes.read({name: rows.flatten(0, 1) for name, rows in fields.items()})
        states = torch.cat([3 * centres, 10 * strides.expand(-1, 2, 1)], dim=-1)
        optimizer.zero_grad()
        ground.loss(
            states, scenes.unflatten(0, (48, 2)), (centres.norm(dim=-1) < 0.2).float()
        ).backward()
        optimizer.step()

    state = torch.tensor([[3 * 0.4, 3 * -0.2, 10 * 0.07]])
    points = torch.tensor([[0.4, -0.2], [0.4, -0.05], [0.4, 0.3], [-0.4, -0.2], [0.0, 0.0]])
    assert ground.radii.item() == pytest.approx(0.2, abs=0.03)
    assert (ground.log_odds(state, points) > 0).tolist() == [True, True, False, False, False]
    assert ground.motion(state)[0].tolist() == pytest.approx([0.07, 0, 0], abs=0.015)
