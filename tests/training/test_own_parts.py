"""Training on what is not ours: a user's task or algorithm, and the real Safety-Gymnasium."""

import textwrap
from dataclasses import replace

import pytest
import torch

from bridge import ForestallError
from sim.tasks import find_task
from training.algorithms import ALGORITHMS
from training.arena import Arena
from training.commands import RunCommand
from training.runs import Recipe, Run
from training.senses import Senses
from training.trainer import Trainer

MODULE = """
    from dataclasses import replace

    import gymnasium
    import numpy as np

    from bridge import Roles
    from sim import describe
    from training.algorithms import CERL, Algorithm

    class Cart(gymnasium.Env):
        '''Its servo takes 1000 to 2000, and it crashes at 1 m from the middle.'''

        action_space = gymnasium.spaces.Box(1000.0, 2000.0, (1,))

        def reset(self, *, seed=None, options=None):
            self.x, self.steps = 0.0, 0
            return {"x": 0.0, "velocity": [0.0, 0.0]}, {}

        def step(self, action):
            speed = (action[0] - 1500) / 500
            self.x += 0.05 * speed
            crashed = abs(self.x) > 1
            return {"x": self.x, "velocity": [speed, 0]}, 1.0, crashed, False, {"cost": crashed}

    def make_task():
        roles = Roles(speed="velocity")
        timing = {"step_seconds": 0.05, "episode_steps": 100}
        return describe(Cart, name="cart", roles=roles, rest=[1500], **timing)

    def make_agent():
        brief = {"warm_start_steps": 1000, "pretrain_updates": 2}
        return Algorithm(CERL, lambda usual: replace(usual, **brief))
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "my_cart.py").write_text(textwrap.dedent(MODULE))
    monkeypatch.chdir(tmp_path)
    return "my_cart:make_agent", "--task", "my_cart:make_task"


def test_a_users_algorithm_trains_on_a_users_task_that_has_no_pose(run, mine, tmp_path):
    noisy = ["--randomise.sensor-noise", "x", "0.01", "--randomise.motor-gain", "0.1"]
    result = run("training", "run", *mine, *noisy, "--steps", 1300, "--out", "a")
    assert result.returncode == 0, result.stderr
    recipe, state = Run(tmp_path / "a").recipe(), Run(tmp_path / "a").load("checkpoint.pt")
    assert recipe.policy_name == "make_agent-cart"
    assert recipe.settings.randomise.sensor_noise == (("x", 0.01),)
    # Each step earns 1, so only steps that really ran were counted, and remembered.
    assert state["rows"][0]["steps"] == pytest.approx(10 * state["rows"][0]["return"])
    assert state["rows"][0]["steps"] < 1000
    episodes = state["learner"]["sequences._extra_state"]["episodes"]
    assert all(reward[1:].all() and not cost[:-1].any() for *_, reward, cost in episodes)


def test_ites_says_which_role_it_lacks_before_it_makes_a_folder(mine, tmp_path):
    with pytest.raises(ForestallError, match=r"needs roles\.pose"):
        RunCommand.parse(["ites", *mine[1:], "--out", "a"])()
    assert not (tmp_path / "a").exists()


def test_a_fine_scan_is_pooled_without_losing_a_return():
    task = find_task("examples.rover:make_task")
    fields = {**task.robot.observation}
    fields["ranges"] = replace(fields["ranges"], shape=(100,))
    senses = Senses(replace(task, robot=replace(task.robot, observation=fields)))
    nearest, sectors = senses.view({"ranges": 1 / torch.eye(100)}).min(dim=1)
    assert nearest.tolist() == [1.0] * 100
    truth = torch.linspace(-torch.pi, torch.pi, 101)[:-1]
    assert (senses.bearings[sectors] - truth).abs().max() < torch.pi / len(senses.bearings)


def test_the_real_racecar_trains_through_workers_and_repeats_a_seed():
    task = find_task("SafetyRacecarGoal1-v0")
    assert (task.robot.action.high, task.step_seconds) == ((20.0, 0.785), 0.04)
    settings = ALGORITHMS["td3-lag"].settings(task)
    assert settings.environments == task.most_copies
    small = replace(settings, environments=2, warm_start_steps=400)
    trainer = Trainer(Recipe("td3-lag", task.name, 0, small))
    trainer.run_round(lambda: True)
    trainer.run_round(lambda: trainer.steps < 800)
    assert trainer.learner.losses["policy/critic"].isfinite()

    arena: Arena = trainer._arena
    first, second = arena.reset([7, 7])["pose"]
    assert first.tolist() == second.tolist()
    for _ in range(10):
        speeds = (
            arena.step(torch.tensor([[20.0, 0], [0, 0]])).observation["velocimeter"].norm(dim=1)
        )
    assert speeds[0] > 0.1 > speeds[1]


def test_a_name_that_the_real_package_lacks_is_refused():
    with pytest.raises(ForestallError, match="has no task SafetyPointGaol1-v0"):
        find_task("SafetyPointGaol1-v0")
