"""`training sweep` on real Ray processes, on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from bridge import ForestallError
from bridge.launch import command
from training.commands import RunCommand
from training.runs import folder as runs
from training.runs.curves import read_rows
from training.runs.folder import WEIGHTS, Run
from training.runs.train import train
from training.sweep.cluster import PRIVATE
from training.sweep.command import SweepCommand
from training.sweep.worker import advance

SMALL = {"environments": 2, "warm-start-steps": 2000, "total-steps": 12_000}
SETS = [word for name, value in SMALL.items() for word in ("--set", f"{name}={value}")]
GRID = ["--algorithms", "td3-lag", "--tasks", "point-goal", *SETS]


def config(seed):
    options = [f"--{name}={value}" for name, value in SMALL.items()]
    words = ["td3-lag", "--task", "point-goal", "--seed", str(seed), "--out", "unused", *options]
    return RunCommand.parse(words).config()


def test_a_lost_workers_run_resumes_to_the_unbroken_result(tmp_path):
    script = Path(__file__).with_name("two_nodes.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options = {"env": os.environ | PRIVATE, **pipes}
    with subprocess.Popen([sys.executable, script], **options) as cluster:
        sweep = [*command("training"), "sweep", *GRID, "--seeds", "0", "1", "--sync-seconds", "0"]
        sweep += ["--address", cluster.stdout.readline().strip(), "--out", tmp_path / "sweep"]
        with subprocess.Popen(sweep, **options) as driver:
            started = set()
            for line in driver.stdout:
                started |= {line.split(":")[0]} if "4,000 of" in line else set()
                if len(started) == 2:
                    break
            print("kill", file=cluster.stdin, flush=True)
            assert cluster.stdout.readline() == "killed a busy node\n"
            assert "next: training report" in driver.stdout.read()
    assert driver.returncode == 0

    folders = sorted((tmp_path / "sweep" / "point-goal").iterdir())
    for seed, folder in zip((0, 1), folders, strict=True):
        train(unbroken := Run(tmp_path / str(seed)), config(seed))
        ours, theirs = (run.load(WEIGHTS)["agent"] for run in (Run(folder), unbroken))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
        assert len(read_rows(folder)) == 6
        assert len(list((folder / "tensorboard").iterdir())) == 6


def test_it_starts_its_own_ray_and_skips_only_what_matches(run, tmp_path, monkeypatch, capsys):
    grid = [*GRID[:-1], "total-steps=4000", "--set", "lagrangian.active=true,False", "--seeds", "3"]
    (here := tmp_path / "project").mkdir()
    for name in ("torch", "tensorboard"):
        (here / f"{name}.py").write_text("raise SystemExit('a stray file was imported')")
    result = run("training", "sweep", *grid, "--workers", "1", "--out", tmp_path, cwd=here)
    assert result.returncode == 0, result.stderr
    configs = [json.loads(path.read_text()) for path in tmp_path.glob("*/*/run.json")]
    assert {r["settings"]["lagrangian"]["active"] for r in configs} == {True, False}

    def jobs(*changes):
        """What the same sweep would hand to Ray."""
        handed = {}
        monkeypatch.setattr("training.sweep.cluster.connected", lambda *_: capsys.disabled())
        monkeypatch.setattr("training.sweep.cluster.finish_all", lambda j, *_: handed.update(j))
        sets = ("environments=2", "warm-start-steps=2000", "total-steps=4000", *changes)
        SweepCommand(("td3-lag",), ("point-goal",), tmp_path, (3,), sets)()
        return handed

    assert not jobs()
    assert len(jobs("final-rate=0.5")) == 1
    monkeypatch.setattr(runs, "revision", lambda *_: "edited")
    (folder,) = jobs()
    assert not folder.exists()


def test_a_worker_with_other_code_refuses(tmp_path):
    with Run(tmp_path).claim(config(0)), pytest.raises(ForestallError, match="and not elsewhere"):
        advance({"run.json": (tmp_path / "run.json").read_bytes()}, "elsewhere", 0, tmp_path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"set": ("final-rate",)}, "NAME=VALUE"),
        ({"set": ("seed=1,2",)}, "cannot --set seed"),
        ({"set": ("final-rate=1", "final_rate=0.5")}, "each option once"),
        ({"set": ("policy.discount=0.9,1.5",)}, "--policy.discount must be between"),
        ({"tasks": ("maze",)}, "unknown task"),
        ({"seeds": tuple(range(1001))}, "from 1 to 1000 runs"),
    ],
)
def test_mistakes_are_refused_before_anything_starts(tmp_path, changes, cause):
    options = {"algorithms": ("td3-lag",), "tasks": ("point-goal",), "out": tmp_path} | changes
    with pytest.raises(ForestallError, match=cause):
        SweepCommand(**options)()
    assert not any(tmp_path.iterdir())
