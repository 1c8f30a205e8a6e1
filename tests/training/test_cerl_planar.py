"""CERL on reckoned things, inside a shield whose planar models learn from its own episodes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from models_export.safety import frames
from sim.tasks import ANT_MAZE_C, POINT_BUTTON, POINT_GOAL, POINT_PUSH
from training.algorithms.cerl.agent import Agent
from training.algorithms.cerl.clearance import PLACES
from training.algorithms.cerl.filtering_actor import FilteringActor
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
