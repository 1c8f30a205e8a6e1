"""What each release stored opens whole today. make.py wrote the folders beside this file."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch

from bridge import Client, recording
from bridge.launch import launch
from runtime.policy import Policy
from runtime.replay import replay
from training.commands import ExportCommand, ResumeCommand
from training.logs.reading import read_logs
from training.logs.review import ReviewCommand
from training.report.command import compose
from training.runs.curves import read_rows
from training.runs.folder import CHECKPOINT, Run
from training.runs.trainer import Trainer

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request):
    yield request.param
    torch.set_flush_denormal(False)


def leaves(tree):
    if isinstance(tree, dict | list | tuple):
        branches = tree.values() if isinstance(tree, dict) else tree
        return [leaf for branch in branches for leaf in leaves(branch)]
    return [tree]


def contents(state):
    """Every tensor's bytes, whatever its name."""
    return sorted(x.numpy().tobytes() for x in leaves(state) if isinstance(x, torch.Tensor))


@pytest.mark.parametrize("algorithm", ["ites", "cerl"])
def test_an_interrupted_run_loses_nothing_and_resumes(stored, algorithm, tmp_path):
    run = Run(shutil.copytree(stored / algorithm, tmp_path / "run"))
    trainer, before = Trainer(run.config()), read_rows(run.folder)
    trainer.load_state_dict(run.load(CHECKPOINT))
    raw = torch.load(run.folder / CHECKPOINT, weights_only=True)
    assert contents(trainer.learner.state_dict()) == contents(raw["learner"])

    ResumeCommand(run.folder)()
    rows = read_rows(run.folder)
    assert all(old.items() <= new.items() for old, new in zip(before, rows, strict=False))
    assert before[-1]["steps"] < 8000 <= rows[-1]["steps"]


def test_the_settings_that_were_chosen_are_kept(stored):
    ites, cerl = (asdict(Run(stored / name).config().settings) for name in ("ites", "cerl"))
    assert (ites["shield"]["risk_limit"], ites["guard"]["period"]) == (0.2, 4)
    assert (cerl["behaviour"]["td_lambda"], cerl["barrier"]["max_cost_weight"]) == (0.9, 0.8)


@pytest.mark.parametrize("algorithm", ["ites", "cerl"])
def test_a_run_exports_and_so_short_a_one_is_not_trusted(stored, algorithm, tmp_path):
    ExportCommand.parse([str(stored / algorithm), "-o", str(tmp_path / "policy.onnx")])()
    metadata = Policy(tmp_path / "policy.onnx").metadata
    assert metadata.training["steps"] == read_rows(stored / algorithm)[-1]["steps"]
    assert not metadata.trusted


def test_runs_are_reported(stored):
    (section,) = compose([stored / "ites", stored / "cerl"])
    assert [row[0].split(",")[0] for row in section.tables[0].rows] == ["ites", "cerl"]


@pytest.mark.parametrize(("name", "fallbacks"), [("server", 0), ("client", 1)])
def test_a_recording_replays_exactly(stored, name, fallbacks, caplog):
    result = replay(stored / f"{name}.mcap", Policy(stored / "policy.onnx"))
    assert (result.steps, result.fallbacks, result.differing) == (59, fallbacks, 0)
    assert result.same_policy
    assert not caplog.records


@pytest.mark.parametrize(
    ("name", "policy", "steps"),
    [("server", "policy", 59), ("client", "policy", 60), ("log", "guard", 120)],
)
def test_a_recording_is_read_and_reviewed(stored, name, policy, steps, tmp_path):
    path = stored / f"{name}.mcap"
    assert [len(track.stamp) for track in read_logs([path], None)] == [steps]
    ReviewCommand((path,), policy=str(stored / f"{policy}.onnx"), output=tmp_path / "page.html")()
    assert "<svg" in (tmp_path / "page.html").read_text()


def test_a_policy_file_and_a_guard_are_served(run, stored, scene):
    with launch(stored / "policy.onnx") as server, Client(server.endpoint, deadline=10) as client:
        assert client.act(scene()).verdict == "safe"
        assert client.check(scene([(0.5, 0.0)]), subgoal=[0.5, 0]).verdict == "unsafe"

    _, row = next(recording.read(stored / "log.mcap"))
    with launch(stored / "guard.onnx") as server, Client(server.endpoint, deadline=10) as client:
        assert client.filter(row["observation"], [0.0, 0.0]).verdict == "safe"
        wall = row["observation"] | {"ranges": np.full(48, 0.2), "twist": [0.5, 0, 0]}
        assert client.filter(wall, [0.5, 0.5]).intervened
    described = run("runtime", "inspect", "--policy", stored / "guard.onnx", "--json")
    assert json.loads(described.stdout)["name"] == "guard-rover"
    assert "Held-out" in run("runtime", "inspect", "--policy", stored / "guard.onnx").stdout


def test_a_file_that_cannot_align_never_calls_a_late_scan_safe(scene):
    with (
        launch(RELEASES[0] / "policy.onnx") as server,
        Client(server.endpoint, deadline=10, clock=lambda: 9.0) as client,
    ):
        verdicts = []
        for late in ("goal", "hazards_lidar"):
            client.reset()
            step = client.act(scene(), stamp=dict.fromkeys(scene(), 9.0) | {late: 8.9})
            verdicts.append((step.verdict, step.reason))
    assert verdicts == [("safe", "ok"), ("unknown", "stale_sensor")]
