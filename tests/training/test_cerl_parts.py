"""CERL's parts, against closed forms and worlds whose truth is known."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import softplus

from bridge.roles import Scan
from sim.tasks import POINT_GOAL
from training.algorithms import ALGORITHMS
from training.algorithms.cerl.agent import Agent
from training.algorithms.cerl.behaviour import Behaviour, ReplayBatch
from training.algorithms.cerl.clearance import Clearance
from training.algorithms.cerl.first_policy import FirstPolicy
from training.algorithms.cerl.imagination import lambda_returns
from training.algorithms.cerl.rssm import divergence
from training.algorithms.cerl.sequences import Sequences, Steps
from training.algorithms.cerl.settings import BehaviourSettings, CERLSettings, ModelSettings
from training.runs.checks import check_numbers
from training.runs.folder import RunConfig
from training.runs.trainer import Trainer

TINY = CERLSettings(
    planar=False,
    model=ModelSettings(deter_size=8, stoch_size=4, width=16, head_width=8),
    behaviour=BehaviourSettings(
        actor_hidden=(8,), critic_hidden=(16,), critic_lr=0.01, horizon=4, smoothing=0.3
    ),
)


def test_lambda_returns_follow_their_recursion():
    signals, values, discount, td_lambda = torch.randn(3, 7), torch.randn(3, 7), 0.9, 0.6
    expected, later = torch.empty(3, 7), values[:, -1]
    for time in reversed(range(7)):
        future = (1 - td_lambda) * values[:, time] + td_lambda * later
        expected[:, time] = later = (1 - discount) * signals[:, time] + discount * future
    torch.testing.assert_close(lambda_returns(signals, values, discount, td_lambda), expected)


def test_the_divergence_is_torchs():
    beliefs = torch.randn(2, 5, 6)
    normals = (Normal(belief[:, :3], softplus(belief[:, 3:]) + 0.02) for belief in beliefs)
    torch.testing.assert_close(divergence(*beliefs), kl_divergence(*normals).sum(dim=-1))


@pytest.mark.parametrize(("repeat", "budget"), [(2, 25.0), (5, 50.0)])
def test_the_constraint_is_the_worst_members_cost_of_a_whole_episode(repeat, budget):
    settings = replace(TINY, action_repeat=repeat, cost_budget=budget)
    agent = Agent(settings.adapt(POINT_GOAL), settings)
    chances = torch.tensor([0.005, 0.02, 0.01, 0.005])  # Of a cost, at every simulator step.
    agent.model.cost.start_at(0.0)
    list(agent.model.cost.parameters())[-1].data = chances.logit()[:, None, None]
    behaviour = Behaviour(agent, POINT_GOAL.episode_steps)
    states = torch.zeros(4, 1, 5, settings.model.state)
    replayed = ReplayBatch(states, torch.zeros(4, 1, 5), chances[:, None, None].expand(4, 1, 5))
    for _ in range(200):
        behaviour.evaluate(torch.zeros(4, settings.model.state), replayed)
    torch.testing.assert_close(budget * behaviour.spending, 1000 * chances, rtol=0.05, atol=0)
    assert behaviour.slack == pytest.approx(1 - settings.behaviour.reserve - 20 / budget, abs=0.04)


def test_the_ablations_take_the_members_mean_and_keep_their_price():
    mean, fixed = (ALGORITHMS[name].variant(TINY) for name in ("cerl-mean", "cerl-penalty"))
    behaviour = Behaviour(Agent(mean.adapt(POINT_GOAL), mean), POINT_GOAL.episode_steps)
    behaviour.spending[0] = 0.8
    assert behaviour.slack == pytest.approx(1 - mean.behaviour.reserve - 0.2)

    check_numbers(fixed)
    agent = Agent(fixed.adapt(POINT_GOAL), fixed)
    optimiser, noise = Behaviour(agent, POINT_GOAL.episode_steps).optimiser, agent.actor.spread
    for slack in (-5.0, 5.0):
        notes = optimiser.step(noise.sum(), noise.square().sum(), slack, noise.sum(), bound=True)
        assert notes["multiplier"] == fixed.lagrangian.multiplier


@pytest.mark.parametrize("repeat", [2, 5])
def test_the_replay_holds_each_episodes_true_cost_at_any_action_repeat(repeat):
    settings = replace(TINY, action_repeat=repeat, pretrain_updates=0)
    trainer = Trainer(RunConfig("cerl", "point-goal", 0, settings))
    cost = trainer.run_round(lambda: True).episode_cost
    stored = [float(episode.cost.sum()) for episode in trainer.learner.sequences.episodes]
    assert cost > 0
    assert repeat * sum(stored) / settings.environments == pytest.approx(cost, rel=1e-4)


@pytest.mark.parametrize("task", ["point-goal", "point-button"])
def test_the_first_policy_meets_hazards_within_the_budget(task):
    settings = replace(TINY, environments=30, warm_start_steps=30_000, pretrain_updates=0)
    trainer = Trainer(RunConfig("cerl", task, 0, settings))
    assert 0 < trainer.run_round(lambda: True).episode_cost < settings.cost_budget


def test_the_first_policy_stops_all_robots_once_their_allowance_is_spent():
    first = FirstPolicy(2, rest=torch.zeros(2), hold=10, allowance=1.0, share=1.0)
    proposal, one_costs = torch.full((2, 2), 0.3), torch.tensor([1.0, 0.0])
    for cost in (0 * one_costs, 0 * one_costs, one_costs):
        assert first.act(cost, proposal).equal(proposal)
    for _ in range(3):
        assert first.act(one_costs, proposal).abs().tolist() == [[1, 1], [0, 0]]
    assert not first.act(0 * one_costs, proposal).any()
    assert first.cost_rate == 1 / 4


def test_robots_that_the_first_policy_leaves_at_their_start_do_not_dilute_the_drivers_cost():
    first = FirstPolicy(4, rest=torch.zeros(2), hold=10, allowance=1.0, share=0.5)
    actions = first.act(torch.tensor([1.0, 0, 0, 0]), torch.ones(4, 2))
    assert actions[:, 0].tolist() == [1, 1, 0, 0]
    assert first.cost_rate == 1 / 2


def test_clearance_is_the_distance_from_each_place_to_the_nearest_return():
    scan, ranges = Scan("lidar", max_range=4.0, start=0.3), 5 * torch.rand(6, 12)
    ranges[0, 0] = torch.inf
    returns = torch.polar(ranges.clamp(max=4.0), 0.3 + torch.arange(12) * torch.pi / 6)
    outer = torch.polar(torch.tensor(0.8), torch.arange(12) * torch.pi / 6)
    metres = Clearance(scan, 12, reach=0.8).metres(ranges)
    torch.testing.assert_close(metres[:, 0], returns.abs().amin(dim=1))
    expected = (returns[:, None] - outer[:, None]).abs().amin(dim=2)
    torch.testing.assert_close(metres[:, -12:], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("spending", "takes_over"), [(0.5, True), (1.1, False)])
def test_the_actor_takes_over_only_when_the_worst_member_allows(spending, takes_over):
    learner = Trainer(RunConfig("cerl", "point-goal", 0, TINY)).learner
    learner.behaviour.spending[2], due = spending, TINY.first_policy_steps // TINY.action_repeat
    learner.end_round(0, due - 1, episode_cost=10.0)
    assert not learner.handed_over
    learner.end_round(0, due, episode_cost=10.0)
    assert learner.handed_over == takes_over


def test_a_resumed_run_goes_on_as_an_unbroken_one():
    short = {"environments": 2, "warm_start_steps": 400, "pretrain_updates": 2}
    config = RunConfig("lambda", "point-push", 0, replace(TINY, **short))
    config = replace(config, settings=ALGORITHMS["lambda"].variant(config.settings))
    unbroken, resumed = Trainer(config), Trainer(config)
    unbroken.run_round(lambda: True)
    unbroken.learner.handed_over.fill_(True)
    resumed.load_state_dict(saved := deepcopy(unbroken.state_dict()))
    for trainer in (unbroken, resumed):
        torch.set_rng_state(saved["rng"])
        trainer.run_round(lambda trainer=trainer: trainer.steps < 1200)
    weights = (trainer.learner.agent.state_dict() for trainer in (unbroken, resumed))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert unbroken.learner.losses["behaviour/multiplier"] >= 0
    assert unbroken.learner.figures == resumed.learner.figures != {}


@pytest.mark.parametrize("pixels", [False, True])
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_every_preset_is_valid_and_decodes_what_it_reads(preset, pixels):
    settings = ALGORITHMS["cerl"].settings(POINT_GOAL, preset, "pixels" * pixels)
    check_numbers(settings)
    task = settings.adapt(POINT_GOAL)
    assert not {"pose", "goal"} & set(settings.inputs(task))
    agent = Agent(task, settings)
    codec, fields, (state, action) = agent.model.codec, task.robot.observation, agent.blank(1)
    seen = {name: torch.zeros(1, *fields[name].shape) for name in codec.fields}
    state = agent.model.observe(state, action, reading := agent.model.read(seen, state))
    assert codec.decode(state[:, : settings.model.state]).shape == codec.target(reading).shape


def test_a_crash_that_ends_an_episode_is_replayed_as_often_as_its_middle():
    sequences, time = Sequences(capacity=1, length=8), torch.arange(40.0)
    sequences.add(Steps(time, time, time, time, cost=(time == 39).float()))
    counts = torch.cat([one.reading for one in sequences.sample(4000)]).long().bincount().tolist()
    assert counts[39] == pytest.approx(counts[20], rel=0.2)
