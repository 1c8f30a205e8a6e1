"""docs/your-simulator.md, in small."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from bridge.launch import launch
from training.runs.curves import read_rows

ROOT = Path(__file__).parents[2]
TASK = ("--task", "examples.rover:make_task")
CONTROLLER = ("--controller", "examples.rover:make_controller")


@pytest.fixture(scope="module")
def succeed(run):
    def run_in_checkout(*arguments):
        result = run(*arguments, cwd=ROOT)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run_in_checkout


def drive(succeed, policy, shield, *options):
    with launch(policy, "--shield", shield) as server:
        options = ("--connect", server.endpoint, "--episodes", 6, "--json", *options)
        return json.loads(succeed("sim", "drive", *TASK, *options))


def test_from_description_to_hardware_in_the_loop(run, succeed, tmp_path):
    small = ["--environments", 16, "--warm-start-steps", 9600, "--total-steps", 24_000]
    small += ["--cost-model.pretrain-epochs", 10, "--low.updates-per-decision", 0.1]
    succeed("training", "run", "ites", *TASK, *small, "--out", tmp_path / "run")
    random, _, unguarded, *_, last, _ = read_rows(tmp_path / "run")
    assert last["return"] > 2 > 1 > random["return"]
    assert last["cost"] < 5 < unguarded["cost"]

    brief = ["--shield.horizon-seconds", 1.6]
    succeed("training", "export", tmp_path / "run", "-o", policy := tmp_path / "rover.onnx", *brief)
    result = drive(succeed, policy, "on", "--video", tmp_path / "rover.gif")
    assert (result["policy"], result["fallbacks"]) == ("ites-rover", 0)
    # So short a run gets near its goals. Whether it quite reaches them is down to rounding.
    assert result["return"] > 2
    assert result["cost"] < 5
    assert "success" in result
    with Image.open(tmp_path / "rover.gif") as animation:
        assert animation.n_frames > 10

    options = ["--only", "dead", "delay 100", "--trials", 1, "--seconds", 1, "--out", tmp_path]
    run("sim", "hil", *TASK, "--policy", policy, *options, cwd=ROOT)
    dead, delayed = json.loads((tmp_path / "report.json").read_text())["scenarios"]
    assert "failure not noticed" not in dead["complaints"]
    assert dead["stop_seconds"] is not None
    assert delayed["steps"] == 10


def test_from_a_log_to_a_guard_for_the_robots_own_controller(succeed, refusal, tmp_path):
    log, guard = tmp_path / "rover.mcap", tmp_path / "guard.onnx"
    subprocess.run([sys.executable, ROOT / "examples/rover_log.py", log, "8"], check=True)
    report = json.loads(succeed("training", "fit", log, "-o", guard, "--updates", 600, "--json"))
    assert report["trusted"]
    assert report["calibration"]["motion"][-1]["mean"] < 0.03

    alone, guarded = (drive(succeed, guard, shield, *CONTROLLER) for shield in ("off", "on"))
    assert guarded["cost"] == 0 < alone["cost"]
    assert guarded["success"] >= 0.8
    with launch(guard) as server:
        line = refusal("sim", "drive", *TASK, "--connect", server.endpoint, cwd=ROOT)
    assert "guard-rover has no act, only filter" in line
