"""Training on what is not ours: a user's task or algorithm, and the real Safety-Gymnasium."""

import json
import shutil
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from bridge import ForestallError
from models_export.safety import frames
from sim import plugins
from sim.tasks import find_task
from training.algorithms import ALGORITHMS
from training.commands import RunCommand
from training.models.observations import ObservationParser
from training.report.command import compose
from training.rl.vec_env import TorchVecEnv
from training.runs.folder import Run, RunConfig
from training.runs.trainer import Trainer

STORED = Path(__file__).parents[1] / "stored" / "0.1.0"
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
    config, state = Run(tmp_path / "a").config(), Run(tmp_path / "a").load("checkpoint.pt")
    assert config.policy_name == "make_agent-cart"
    assert config.settings.randomise.sensor_noise == (("x", 0.01),)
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
    parser = ObservationParser(replace(task, robot=replace(task.robot, observation=fields)))
    nearest, sectors = parser.view({"ranges": 1 / torch.eye(100)}).min(dim=1)
    assert nearest.tolist() == pytest.approx([1.0] * 100)
    truth = torch.linspace(-torch.pi, torch.pi, 101)[:-1]
    bearings = parser.sectors.bearings
    assert frames.wrap(bearings[sectors] - truth).abs().max() < torch.pi / len(bearings)


def test_the_real_racecar_trains_through_workers_and_repeats_a_seed():
    task = find_task("SafetyRacecarGoal1-v0")
    assert (task.robot.action.high, task.step_seconds) == ((20.0, 0.785), 0.04)
    settings = ALGORITHMS["td3-lag"].settings(task)
    assert settings.environments == task.most_copies
    small = replace(settings, environments=2, warm_start_steps=400)
    trainer = Trainer(RunConfig("td3-lag", task.name, 0, small))
    trainer.run_round(lambda: True)
    trainer.run_round(lambda: trainer.steps < 800)
    assert trainer.learner.losses["policy/critic"].isfinite()

    envs: TorchVecEnv = trainer._envs
    first, second = envs.reset([7, 7])["pose"]
    assert first.tolist() == second.tolist()
    for _ in range(10):
        speeds = envs.step(torch.tensor([[20.0, 0], [0, 0]])).observation["velocimeter"].norm(dim=1)
    assert speeds[0] > 0.1 > speeds[1]


def test_a_name_that_the_real_package_lacks_is_refused():
    with pytest.raises(ForestallError, match="has no task SafetyPointGaol1-v0"):
        find_task("SafetyPointGaol1-v0")


@pytest.mark.parametrize("key", ["task", "algorithm"])
@pytest.mark.parametrize("inside", [False, True])
def test_no_command_runs_code_from_a_run_folder(run, refusal, tmp_path, key, inside):
    folder = shutil.copytree(STORED / "ites", tmp_path / "shared")
    (folder / "payload.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    name, cwd = ("payload:make", folder) if inside else ("shared.payload:make", tmp_path)
    stored = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(stored | {key: name}))

    if inside:
        assert "inside the run folder" in refusal("training", "resume", folder, cwd=cwd)
    else:
        export = ("export", folder, "-o", tmp_path / "p.onnx")
        assert "inside the run folder" in refusal("training", *export, cwd=cwd)
    assert not (tmp_path / "ran").exists()
    assert compose([folder])[0].tables[0].rows
    assert "payload" not in sys.modules


def test_a_report_pools_a_users_seeds_without_importing_their_task(mine, tmp_path, monkeypatch):
    for name, options in {"a": [], "b": ["--seed", "1"], "c": ["--cost-budget", "3"]}.items():
        with Run(tmp_path / name).claim(
            RunCommand.parse([*mine, *options, "--out", name]).config()
        ):
            rows = "steps,seconds,return,cost,cost_rate\n1000,1,0,9,0.1\n2000,2,5,1,0.1\n"
            (tmp_path / name / "progress.csv").write_text(rows)
    monkeypatch.setattr(plugins, "make", pytest.fail)
    find_task.cache_clear()
    (section,) = compose([tmp_path])
    assert section.title == "cart"
    assert [row[:3:2] for row in section.tables[0].rows] == [
        ["my_cart:make_agent, cost-budget=2.5", "2"],
        ["my_cart:make_agent, cost-budget=3.0", "1"],
    ]


@pytest.mark.parametrize("name", ["sim.robot:make", "sim.tasks:make", "my_sim_user:make"])
def test_a_package_that_ours_hides_is_named(tmp_path, monkeypatch, name):
    (tmp_path / "sim").mkdir()
    (tmp_path / "sim" / "robot.py").write_text("def make(): ...")
    (tmp_path / "my_sim_user.py").write_text("from sim.robot import make")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ForestallError, match=r"your 'sim' .* is hidden by the installed package"):
        find_task(name)


def test_a_real_episode_that_terminates_is_over():
    envs = TorchVecEnv(find_task("SafetyAntGoal1-v0"), 1)
    envs.reset([0])
    outcomes = [envs.step(2 * torch.rand(1, 8) - 1) for _ in range(150)]
    end = [bool(outcome.over) for outcome in outcomes].index(True)
    assert outcomes[end].terminal & outcomes[end].live
    assert not any(outcome.live for outcome in outcomes[end + 1 :])
    envs.reset([1])
    assert envs.step(torch.zeros(1, 8)).live
