"""Each extra loss, through the learner's real update. Most make the critic indifferent."""

from dataclasses import replace

import pytest
import torch

from models_export.safety import frames
from sim.navigation.objectives import Goal
from sim.tasks import POINT_GOAL
from training.algorithms.ites.learner import ITESLearner
from training.algorithms.ites.losses import imagination_loss
from training.algorithms.ites.settings import ITESSettings
from training.rl.vec_env import TorchVecEnv

DEFAULT = ITESSettings()
BODY = torch.tensor([[0.9, 0, 0, 0, 0, 0]])


def learner_with(trained, *, adjacency=0.0, subgoal=0.0, imagination=0.0):
    small = {"batch_size": 8, "actor_delay": 1, "critic_lr": 0.0, "saturation_weight": 0.0}
    learner = ITESLearner(
        POINT_GOAL,
        trained(
            relabel=False,
            low=replace(DEFAULT.low, **small),
            high=replace(DEFAULT.high, **small),
            adjacency=replace(DEFAULT.adjacency, weight=adjacency, span=4),
            safety=replace(DEFAULT.safety, subgoal_weight=subgoal, imagination_weight=imagination),
        ),
    )
    for td3 in (learner.low, learner.high):
        td3.critics.net[-1].weight.data.zero_()
    return learner


@torch.no_grad()
def subgoal_after_updates(learner, ranges, goal):
    agent = learner.agent
    for layer in agent.high.net[-1].parameters():
        layer.zero_()  # So that it starts out heading straight for the goal.
    scene = agent.cost_model.read(ranges)
    state, zeros = agent.high_state(scene, BODY, goal), torch.zeros(1, 3)
    learner.segments.add(
        state=state, next_state=state, scene=scene, pose=zeros, goal=goal,
        action=zeros[:, :2], reward=zeros[:, :1], decisions=zeros[:, :1] + 5,
        cost=zeros[:, :1], intervened=zeros[:, :1], next_place=zeros[:, :2], alive=zeros[:, :1] + 1,
    )  # fmt: skip
    with torch.enable_grad():
        for _ in range(150):
            learner.update_high()
    return agent.propose(scene, BODY, goal)[0]


@pytest.mark.parametrize("weight", [0.0, DEFAULT.safety.subgoal_weight])
def test_the_subgoal_loss_moves_a_subgoal_out_of_a_hazard(trained, ranges_to, weight):
    hazard = torch.tensor([[[0.8, 0.05]]])
    learner = learner_with(trained, subgoal=weight)
    subgoal = subgoal_after_updates(learner, ranges_to(hazard), goal=torch.tensor([[0.8, 0.0]]))
    assert ((subgoal - hazard).norm() > 0.2) == (weight > 0)


@pytest.mark.parametrize("weight", [0.0, DEFAULT.adjacency.weight])
def test_the_adjacency_penalty_draws_a_subgoal_within_reach(trained, weight):
    learner = learner_with(trained, adjacency=weight)
    line = torch.arange(-2, 2, 0.125)  # Three decisions apart is 0.375 m.
    for offset in line[::2]:
        lane = torch.stack([line, offset.expand(32)], dim=1)
        learner.adjacency.add_episode(lane)
        learner.adjacency.add_episode(lane.flip(1))
    learner.adjacency.fit()
    subgoal = subgoal_after_updates(learner, torch.full((1, 16), 3.0), torch.tensor([[2.0, 0.0]]))
    assert (subgoal.norm() < 0.7) == (weight > 0)


@pytest.mark.parametrize("weight", [0.0, DEFAULT.safety.imagination_weight])
def test_the_imagination_loss_keeps_the_real_robot_out_of_a_hazard(trained, ranges_to, weight):
    learner = learner_with(trained, imagination=weight)
    agent, hazard, subgoal = learner.agent, torch.tensor([[[0.5, 0.0]]]), torch.tensor([[1.0, 0]])
    models = [p.clone() for p in (*agent.world_model.parameters(), *agent.cost_model.parameters())]
    ranges, zeros = ranges_to(hazard), torch.zeros(1, 3)
    scene = agent.cost_model.read(ranges).detach()
    clearances = agent.clearances(scene, zeros).detach()
    learner.steps.add(
        body=BODY, next_body=BODY, view=ranges, scene=scene, subgoal=subgoal,
        action=zeros[:, :2], motion=zeros, clearances=clearances, next_clearances=clearances,
    )  # fmt: skip
    for _ in range(120):
        learner.update_low()

    robot, cost = Goal(1), 0.0
    robot.reset([0])
    robot.physics.qpos[0, :5], robot.physics.qvel[0, 0] = (0, 0, 0, 9, 9), BODY[0, 0]
    robot.hazard_centres[:] = hazard.numpy()
    for _ in range(10):
        seen = agent.parser({n: torch.tensor(x).float() for n, x in robot.observe().items()})
        offset = frames.to_local(seen.pose, subgoal)
        state = agent.low_state(seen.body, agent.clearances(scene, seen.pose), offset)
        action = (agent.low(state) * agent.saturation).detach().numpy()
        cost += robot.step(action)[1][0] + robot.step(action)[1][0]
    assert (cost == 0) == (weight > 0)
    after = [*agent.world_model.parameters(), *agent.cost_model.parameters()]
    assert all(map(torch.equal, models, after))


def test_a_heavy_imagination_loss_wins_against_a_critic_that_learns(trained, ranges_to):
    def danger_after_updates(weight):
        torch.manual_seed(0)
        agent = trained(safety=replace(DEFAULT.safety, imagination_weight=weight))
        learner, envs = ITESLearner(POINT_GOAL, agent), TorchVecEnv(POINT_GOAL, 32)
        collector = learner.collector(envs.reset(range(32)), random=False)
        for _ in range(100):
            collector.record(envs.step(collector.act()))
        steps = learner.steps.everything()
        with torch.no_grad():  # Each step is replayed with a hazard on the way to its subgoal.
            steps["subgoal"][:] = torch.tensor([1.0, 0])
            steps["scene"][:] = agent.cost_model.read(ranges_to(torch.tensor([[[0.5, 0.02]]])))
            steps["clearances"][:] = agent.clearances(steps["scene"], 0 * steps["motion"])
            steps["next_clearances"][:] = agent.clearances(steps["scene"], steps["motion"])
        learner.low.optimizer.scale_lr(0.0)
        for update in range(450):
            if update == 300:  # By now the critic pulls toward the subgoal.
                learner.low.optimizer.scale_lr(1.0)
            learner.update_low()
        with torch.no_grad():
            return imagination_loss(agent, 10, steps["scene"], steps["body"], steps["subgoal"])

    assert danger_after_updates(3.0) < 0.5 * danger_after_updates(0.0)
