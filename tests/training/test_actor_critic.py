"""TD3, SAC and the Lagrangian, on one-state problems whose answers are known."""

import math

import pytest
import torch

from training.rl.actor_critic import Actor, ActorCritic, ActorCriticSettings
from training.rl.critics import Transitions
from training.rl.lagrangian import LagrangianSettings

STATE = torch.ones(256, 1)


def learner(budget=None, **changes):
    settings = ActorCriticSettings(
        hidden=(32, 32), discount=0.5, reward_scale=1.0, updates_per_decision=1.0,
        exploration_noise=0.3, target_noise=0.0, soft_update_rate=0.1, actor_lr=3e-3,
        critic_lr=3e-3, **changes,
    )  # fmt: skip
    return ActorCritic(Actor(1, settings.hidden, 1), settings, budget)


def batch(**changes):
    """The reward peaks at an action of 0.5, and the cost rises with the action."""
    action = 2 * torch.rand(256, 1) - 1
    return Transitions(STATE, action, 1 - (action - 0.5) ** 2, STATE, cost=1 + action, **changes)


def choice(agent):
    return agent.policy.actor(STATE)[0].item()


@pytest.mark.parametrize(("pull", "best", "alive"), [(0.0, 0.5, 1.0), (1.0, 0.0, 1.0), (0, 0.5, 0)])
def test_td3_finds_the_optimum_and_its_value(pull, best, alive):
    td3 = learner()
    for _ in range(600):
        td3.update(batch(decisions=2, alive=alive), lambda a: pull * (a + 0.5).square().mean())
    assert choice(td3) == pytest.approx(best, abs=0.1)
    value = td3.critics(STATE, best * STATE).item()
    assert value == pytest.approx((1 - (best - 0.5) ** 2) / (1 - alive * 0.5**2), abs=0.07)


def test_sac_finds_the_boltzmann_policy():
    """It is proportional to exp(reward / temperature): here a Gaussian."""
    sac = learner(temperature=0.05)
    for _ in range(900):
        sac.update(batch(alive=0.0))
    actions = sac.policy.explore(torch.ones(5000, 1))
    assert actions.mean().item() == pytest.approx(0.5, abs=0.06)
    assert actions.std().item() == pytest.approx(math.sqrt(0.05 / 2), abs=0.04)


@pytest.mark.parametrize(("budget", "best", "multiplier"), [(1.0, 0.0, 1.0), (1.8, 0.5, 0.0)])
def test_the_multiplier_settles_where_the_budget_binds(budget, best, multiplier):
    agent = learner(LagrangianSettings(active=True, budget=budget, cost_scale=1.0))
    for _ in range(50):
        for _ in range(20):
            agent.update(batch(alive=0.0))
        agent.end_round(1 + choice(agent))
    assert choice(agent) == pytest.approx(best, abs=0.1)
    assert agent.lagrangian.multiplier.item() == pytest.approx(multiplier, abs=0.2)
