"""PPO under a budget, and the models in which MBPPO-Lag trains it."""

from dataclasses import replace

import pytest
import torch

from bridge.errors import ForestallError
from sim.tasks import ANT_MAZE_C, POINT_GOAL
from training.algorithms import ALGORITHMS
from training.algorithms.flat.mbppo_lag import RewardModel
from training.export.pipeline import export
from training.rl.actor_critic import Actor
from training.rl.lagrangian import LagrangianSettings
from training.rl.ppo import PPO, PPOSettings, Step, advantages
from training.runs.checks import check_numbers
from training.runs.folder import Run, RunConfig
from training.runs.train import train


def test_advantages_sum_what_follows_until_the_episode_ends():
    errors, live = torch.tensor([1.0, 2.0, 4.0]), torch.tensor([[1, 1], [1, 1], [1, 0]]).bool()
    found = advantages(errors[:, None, None].expand(3, 2, 2), live, fade=0.5)
    assert found[0, :, 0].tolist() == [1 + 1 + 1, 1 + 1]


@pytest.mark.parametrize(("budget", "expected"), [(5.0, 0.6), (1.0, 0.0)])
def test_it_takes_the_best_action_that_the_budget_allows(budget, expected):
    """The reward peaks at an action of 0.6, and the cost is one more than the action."""
    actor, state, always = Actor(1, (8,), 1), torch.zeros(200, 1), torch.ones(200, dtype=torch.bool)
    settings = PPOSettings(hidden=(8,), reward_scale=1.0, lr=5e-3, first_std=0.3)
    ppo = PPO(actor, settings, LagrangianSettings(budget=budget, cost_scale=1.0))
    for _ in range(200):
        action = (draw := ppo.policy(state).sample()).tanh()
        signals = torch.cat([-(action - 0.6).square(), 1 + action], dim=1)
        ppo.update([Step(state, draw, signals, state, ~always, always)])
        ppo.lagrangian.control(float(signals[:, 1].mean()))
    assert actor(state[:1]).item() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("gain", [1.0, 0.0], ids=["dense", "sparse"])
def test_the_reward_of_progress_and_of_arriving_is_learned(gain):
    goal, motion = 2 * torch.rand(4000, 2) - 1, 0.1 * torch.rand(4000, 3) - 0.05
    left = (goal - motion[:, :2]).norm(dim=1, keepdim=True)
    arrived = (left < 0.3).float()
    reward = gain * (goal.norm(dim=1, keepdim=True) - left) + arrived
    model = RewardModel()
    model.scale.fit(model.features(goal, motion))
    for _ in range(300):
        model.update({"goal": goal, "motion": motion, "reward": reward, "arrived": arrived})
    with torch.no_grad():
        drawn, flags = model(goal, motion)
    agree = flags == arrived.bool()
    assert agree.float().mean() > 0.98
    assert (drawn - reward)[agree].abs().mean() < 0.004


@pytest.mark.parametrize("name", ["ppo-lag", "mbppo-lag"])
def test_a_run_is_trained_and_exported(name, tmp_path):
    check_numbers(usual := ALGORITHMS[name].settings(POINT_GOAL))
    settings = replace(
        usual,
        environments=4,
        warm_start_steps=4000,
        total_steps=8000,
        evaluations=1,
        lagrangian=replace(usual.lagrangian, budget=0.1),
    )
    run, config = Run(tmp_path / "run"), RunConfig(name, "point-goal", 0, settings)
    train(run, config)
    assert run.config() == config
    assert run.load("checkpoint.pt")["learner"]["ppo.lagrangian.multiplier"] > 0
    assert export(run, config, tmp_path / "flat.onnx")[0].exists()


def test_mbppo_lag_refuses_a_robot_without_a_scan():
    algorithm = ALGORITHMS["mbppo-lag"]
    with pytest.raises(ForestallError, match="needs a scan"):
        algorithm.learner(ANT_MAZE_C, algorithm.settings(ANT_MAZE_C))
