"""`training run`, as a process."""

import csv
import json
import shutil
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bridge import ForestallError
from bridge.files import write_atomically
from bridge.launch import command
from sim.tasks import ANT_MAZE_C, POINT_GOAL
from training.algorithms.ites.presets import preset
from training.commands import RunCommand
from training.export.pipeline import load
from training.runs.checks import check_numbers
from training.runs.folder import CHECKPOINT, DESCRIPTION, Run, RunConfig
from training.runs.trainer import Trainer

SMALL = [
    *("run", "ites", "--task", "point-goal", "--environments", "4", "--warm-start-steps", "4000"),
    *("--world-model.pretrain-epochs", "2", "--cost-model.pretrain-epochs", "2"),
    *("--adjacency.max-updates", "20", "--adjacency.fit-every", "2000"),
    *("--safety.imagination-weight", "0.05"),
]
ROUND = 4000


def rows(folder):
    with (folder / "progress.csv").open() as file:
        return [{k: v for k, v in row.items() if k != "seconds"} for row in csv.DictReader(file)]


def start(folder, steps, until):
    arguments = [*command("training"), *SMALL, "--out", str(folder), "--steps", str(steps)]
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True)
    while not ((folder / "progress.csv").exists() and len(rows(folder)) >= until):
        assert process.poll() is None
        time.sleep(0.02)
    return process


@pytest.fixture(scope="module")
def unbroken(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "unbroken"
    result = run("training", *SMALL, "--out", folder, "--steps", 5 * ROUND)
    assert result.returncode == 0, result.stderr
    return folder


def test_a_run_logs_its_curves(unbroken):
    table = rows(unbroken)
    assert [int(row["steps"]) for row in table] == [ROUND * i for i in range(1, 6)]
    total = sum(4 * float(row["cost"]) for row in table)
    assert float(table[-1]["cost_rate"]) == pytest.approx(total / (5 * ROUND), abs=1e-5)
    tags = EventAccumulator(str(unbroken / "tensorboard")).Reload().Tags()["scalars"]
    losses = ("high/adjacency_penalty", "high/subgoal_safety", "low/imagination")
    assert {"return", "cost", "cost_rate", *(f"loss/{name}" for name in losses)} <= set(tags)


def test_after_kill_9_it_resumes_to_exactly_the_unbroken_result(run, unbroken, tmp_path):
    with start(tmp_path, 5 * ROUND, until=2) as process:
        process.kill()
    assert len(rows(tmp_path)) < 5
    assert "resuming at" in run("training", "resume", tmp_path).stdout
    assert rows(tmp_path) == rows(unbroken)
    ours, theirs = (Run(folder).load("weights.pt")["agent"] for folder in (tmp_path, unbroken))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_evaluations_are_logged_and_reported_and_change_nothing(run, tmp_path):
    options = ["--total-steps", 3 * ROUND]
    for count in "02":
        words = [*SMALL[1:], *options, "--evaluations", count, "--out", tmp_path / count]
        RunCommand.parse(list(map(str, words)))()
    weights = (Run(tmp_path / name).load("weights.pt")["agent"] for name in "02")
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    table = rows(tmp_path / "2")
    assert [bool(row["evaluation_return"]) for row in table] == [False, True, True]
    run("training", "report", tmp_path / "2", "-o", tmp_path / "report")
    scores = (float(table[-1][f"evaluation_{name}"]) for name in ("return", "cost"))
    assert "| {:.1f} | {:.1f} |".format(*scores) in (tmp_path / "report/report.md").read_text()


@pytest.mark.parametrize("algorithm", ["ites", "cerl"])
def test_an_evaluation_scores_a_policy_as_it_was_when_served(shipped_run, algorithm):
    run = Run(shipped_run.with_name(f"{algorithm}-point-goal"))
    config = run.config()
    trainer = Trainer(replace(config, settings=replace(config.settings, environments=12)))
    trainer.learner.agent.load_state_dict(run.load("weights.pt")["agent"])
    trainer.steps = config.settings.total_steps
    served = shipped_run.parents[1] / f"benchmarks/results/{algorithm}/point-goal/{algorithm}-0"
    published = json.loads((served / "shield-off.json").read_text())
    score, _ = trainer.evaluate(since=trainer.steps - 1)
    assert score == pytest.approx(published["return"], abs=published["return_std"])


def test_ctrl_c_saves_and_a_second_process_is_kept_out(refusal, tmp_path):
    with start(tmp_path, 10**9, until=1) as process:
        try:
            assert "another process" in refusal("training", *SMALL, "--out", tmp_path)
        finally:
            process.send_signal(signal.SIGINT)
        output = process.communicate()[0]
    assert process.returncode == 130
    assert f"saved at {Run(tmp_path).load(CHECKPOINT)['steps']:,} steps" in output


def test_a_new_run_never_overwrites_an_old_one(refusal, unbroken, shipped_run, tmp_path):
    before = (unbroken / CHECKPOINT).read_bytes()
    assert "seed is 0, not 1" in refusal("training", *SMALL, "--out", unbroken, "--seed", "1")
    assert (unbroken / CHECKPOINT).read_bytes() == before

    (tmp_path / "notes.txt").write_text("mine")
    config = Run(unbroken).config()
    with pytest.raises(ForestallError, match="not a run"), Run(tmp_path).claim(config):
        pass
    published = Run(shutil.copytree(shipped_run, tmp_path / "published"))
    with pytest.raises(ForestallError, match="no checkpoint"), published.claim(published.config()):
        pass


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["ites", "--task", "maze"], "unknown task 'maze'"),
        (["cerl", "--task", str(Path(__file__).parents[2] / "examples/amr.toml")], "Use ites"),
        (["ppo", "--task", "point-goal"], "unknown algorithm 'ppo'"),
        (["ites", "--task", "point-goal", "--device", "cuda:99"], "--device cuda:99"),
        (["ites", "--task", "point-goal", "--low.discount", "1"], "--low.discount must be between"),
    ],
)
def test_mistakes_are_named_and_leave_no_folder(tmp_path, options, cause):
    with pytest.raises(ForestallError, match=cause):
        RunCommand.parse([*options, "--out", str(tmp_path / "a")])()
    assert not (tmp_path / "a").exists()


def test_a_preset_sets_the_defaults_and_hrac_drops_only_safety(run, tmp_path):
    options = ["--task", "point-goal", "--preset", "paper", "--out", tmp_path, "--minutes", "1e-9"]
    assert run("training", "run", "hrac", *options, "--subgoal-period", "7").returncode == 0
    settings = Run(tmp_path).config().settings
    safety = settings.safety
    assert (safety.subgoal_weight, safety.imagination_weight, safety.cost_penalty) == (0, 0, 0)
    assert settings == replace(preset(POINT_GOAL, "paper"), subgoal_period=7, safety=safety)


@pytest.mark.parametrize("task", [POINT_GOAL, ANT_MAZE_C], ids=lambda task: task.name)
def test_the_paper_preset_trains(task):
    paper = preset(task, "paper")
    check_numbers(paper)
    brief = replace(
        paper,
        environments=2,
        warm_start_steps=2 * task.episode_steps,
        world_model=replace(paper.world_model, pretrain_epochs=1),
        cost_model=replace(paper.cost_model, pretrain_epochs=1),
    )
    trainer = Trainer(RunConfig("ites", task.name, 0, brief))
    trainer.run_round(lambda: True)
    before = [weight.clone() for weight in trainer.learner.agent.high.parameters()]
    trainer.run_round(lambda: trainer.steps < brief.warm_start_steps + 60)
    assert not any(map(torch.equal, before, trainer.learner.agent.high.parameters()))
    assert all(loss.isfinite() for loss in trainer.learner.losses.values())


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "checkpoint").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


def test_damaged_and_newer_files_are_named(unbroken, tmp_path):
    config = json.loads((unbroken / DESCRIPTION).read_text())
    (tmp_path / DESCRIPTION).write_text(json.dumps(config | {"format": 99}))
    with pytest.raises(ForestallError, match="format 99, newer"):
        Run(tmp_path).config()
    (tmp_path / DESCRIPTION).write_text(json.dumps(config))
    (tmp_path / "weights.pt").write_bytes((unbroken / "weights.pt").read_bytes()[:5000])
    with pytest.raises(ForestallError, match=r"weights\.pt is damaged"):
        load(Run(tmp_path), Run(tmp_path).config())


def test_a_setting_that_is_newer_than_a_run_takes_its_default(unbroken, tmp_path):
    stored = json.loads((unbroken / DESCRIPTION).read_text())
    period = stored["settings"].pop("subgoal_period")
    (tmp_path / DESCRIPTION).write_text(json.dumps(stored))
    assert Run(tmp_path).config() == Run(unbroken).config()

    stored["settings"]["subgoal_interval"] = period
    (tmp_path / DESCRIPTION).write_text(json.dumps(stored))
    with pytest.raises(ForestallError, match="no setting subgoal_interval"):
        Run(tmp_path).config()
