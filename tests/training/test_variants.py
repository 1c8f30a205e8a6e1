"""The ablations and baselines, the guard, and hindsight."""

import json
from dataclasses import asdict, replace

import pytest
import torch

from bridge.launch import launch
from models_export.safety import frames
from sim.tasks import ANT_MAZE_C, POINT_GOAL
from training.algorithms import ALGORITHMS
from training.algorithms.ites.exploration import ExplorationShield
from training.algorithms.ites.hindsight import other_goals
from training.export.pipeline import export
from training.runs.checks import check_numbers
from training.runs.folder import Run, RunConfig, differences
from training.runs.train import train
from training.runs.trainer import Trainer

HIGH, LOW = {"safety.subgoal_weight", "safety.cost_penalty"}, {"safety.imagination_weight"}


@pytest.mark.parametrize("task", [POINT_GOAL, ANT_MAZE_C], ids=lambda task: task.name)
@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("hrac", HIGH | LOW),
        ("hrac-lag", HIGH | LOW | {"lagrangian.active"}),
        ("hrac-safe-subgoals", LOW),
        ("hrac-safe-controller", HIGH),
    ],
)
def test_a_variant_changes_only_its_own_terms(task, name, changed):
    ites, variant = (ALGORITHMS[one].settings(task) for one in ("ites", name))
    check_numbers(variant)
    if not ites.safety.imagination_weight:
        changed = changed ^ LOW  # Only the variant that is about it has it then.
    found = {key for key, *_ in differences(asdict(ites), asdict(variant))}
    assert found == changed | {"guard.active"}


def small(name, task, **changes):
    steps = 4 * task.episode_steps
    settings = replace(ALGORITHMS[name].settings(task), environments=4, warm_start_steps=steps)
    return RunConfig(name, task.name, 0, replace(settings, **changes))


def test_hrac_lags_multiplier_rises_with_the_cost_of_real_episodes():
    config = small("hrac-lag", POINT_GOAL)
    tight = replace(config.settings.lagrangian, budget=0.1)
    trainer = Trainer(replace(config, settings=replace(config.settings, lagrangian=tight)))
    costs = [trainer.run_round(lambda: True).episode_cost for _ in range(2)]
    assert costs[1] > 0.1
    assert trainer.learner.high.lagrangian.multiplier > 0
    assert trainer.learner.losses["high/cost_critic"] > 0


def test_a_flat_policy_is_served_only_with_the_shield_off(run, refusal, tmp_path):
    config, file = small("sac-lag", POINT_GOAL, total_steps=8000), tmp_path / "flat.onnx"
    train(Run(tmp_path / "run"), config)
    export(Run(tmp_path / "run"), config, file)
    assert "has no shield; serve it with --shield off" in refusal(
        "runtime", "serve", "--policy", file, "--bind", "tcp://127.0.0.1:0"
    )
    with launch(file, "--shield", "off") as server:
        options = ["--task", "point-goal", "--connect", server.endpoint, "--episodes", "1"]
        result = json.loads(run("sim", "drive", *options, "--json").stdout)
    assert (result["verdicts"], result["fallbacks"]) == ({"unknown": 500}, 0)


@torch.no_grad()
def test_the_exploration_shield_does_for_many_robots_what_it_does_for_each(trained, ranges_to):
    agent = trained()
    hazards = torch.tensor([[[0.55, 0.1]], [[-1.0, 0.0]], [[0.55, -0.1]]])
    scene = agent.cost_model.read(ranges_to(hazards))
    body, ahead = torch.tensor([[0.7, 0, 0, 0, 0, 0]]).expand(3, -1), torch.tensor([[1.2, 0.0]])
    fresh = torch.ones(3, dtype=torch.bool)
    rows, better = ExplorationShield(agent, 3).correct(scene, body, ahead.expand(3, -1), fresh)
    assert rows.tolist() == [0, 2]
    assert better[0, 1] < 0 < better[1, 1]
    for row, subgoal in zip(rows, better, strict=True):
        alone = scene[row, None], body[row, None], ahead, fresh[:1]
        torch.testing.assert_close(ExplorationShield(agent, 1).correct(*alone)[1][0], subgoal)


def test_hindsight_gives_what_the_other_goal_would_have_given():
    trainer = Trainer(small("ites", ANT_MAZE_C, hindsight=0.5))
    trainer.run_round(lambda: True)
    trainer.run_round(lambda: trainer.steps < 2200)
    agent, batch = trainer.learner.agent, trainer.learner.segments.sample(64)
    other = other_goals(agent, batch, ANT_MAZE_C.goal_reward)
    assert 10 < (other["goal"] != batch["goal"]).any(dim=1).sum() < 54

    body = torch.zeros(64, agent.parser.body_size)
    afresh = agent.high_state(other["scene"], body, other["goal"])
    torch.testing.assert_close(other["state"][:, -4:], afresh[:, -4:], atol=1e-4, rtol=0)
    # Both the real rewards and the relabelled ones: the Ant moves little within a segment.
    expected = -other["decisions"] * frames.length(other["goal"])
    torch.testing.assert_close(other["reward"], expected, atol=8.0, rtol=0)


def test_some_robots_practise_on_visited_places_and_are_paid_for_those():
    trainer = Trainer(small("ites", ANT_MAZE_C, practice=0.5))
    trainer.run_round(lambda: True)
    visited = trainer.learner.adjacency.visited()
    trainer.run_round(lambda: trainer.steps < 2200)
    rows = trainer.learner.segments.everything()
    goals = frames.to_world(rows["pose"], rows["goal"])
    own = (goals[:, None] - visited).norm(dim=-1).amin(dim=1) < 1e-3
    assert own.float().mean() == pytest.approx(0.5, abs=0.1)
    expected = -rows["decisions"] * frames.length(rows["goal"])
    torch.testing.assert_close(rows["reward"], expected, atol=8.0, rtol=0)


@torch.no_grad()
def test_with_a_detour_margin_only_a_blocked_way_is_left(trained, ranges_to):
    agent, goal = trained(detour_margin=0.05), torch.tensor([[2.0, 0.0]]).expand(2, -1)
    scene = agent.cost_model.read(ranges_to(torch.tensor([[[0.7, 0.4]], [[0.7, 0.1]]])))
    clear, blocked = agent.subgoal(torch.tensor([[0.0, -0.5]]), scene, goal).tolist()
    assert [*clear, *blocked] == pytest.approx([1, 0, 1, -0.5], abs=1e-3)
