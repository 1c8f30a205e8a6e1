import json
import os
import subprocess
import sys
from pathlib import Path

import imageio.v3 as imageio
import pytest
from PIL import Image

from bridge.launch import ready
from sim.hil import report


def test_drive_is_repeatable_and_reports_what_it_used(run, server, client, tmp_path):
    options = ["--task", "point-goal", "--connect", server.endpoint, "--episodes", "2", "--json"]
    first = run("sim", "drive", *options, "--seed", "8", "--video", tmp_path / "v.mp4")
    result = json.loads(first.stdout)
    assert first.stdout == run("sim", "drive", *options, "--seed", "8").stdout
    assert (result["episodes"], result["seeds"], result["fallbacks"]) == (2, [8, 9], 0)
    assert (result["policy_hash"], result["shield"]) == (client.server.policy_hash, "on")
    assert set(result["fields"]) == {"velocimeter", "gyro", "pose", "goal", "hazards_lidar"}
    assert imageio.immeta(tmp_path / "v.mp4")["duration"] == pytest.approx(20, abs=0.1)


def test_it_drives_the_real_benchmark_served_from_python_3_10(benchmark_bin):
    serve = [benchmark_bin / "runtime", "serve", "--policy", "ites-point-goal"]
    with ready([*serve, "--bind", "tcp://127.0.0.1:0"]) as server:
        drive = [benchmark_bin / "sim", "drive", "--task", "SafetyPointGoal1-v0", "--json"]
        output = subprocess.check_output([*drive, "--connect", server.endpoint, "--episodes", "4"])
    result = json.loads(output)
    assert (result["simulator"], result["fallbacks"]) == ("safety-gymnasium", 0)
    assert result["return"] > 20
    assert result["cost"] <= 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--task", "point-gaol"], "unknown task 'point-gaol'; choose from point-goal"),
        (["--task", "point-goal", "--controller", "os:getcwd"], "must return a function"),
        (["--task", "point-goal", "--episodes", "0"], "--episodes"),
        (["--task", "point-goal", "--action-delay", "0.03"], "multiple of 0.02"),
        (["--task", "point-goal", "--video", "a.avi"], ".gif or .mp4"),
    ],
)
def test_mistakes_get_one_line(refusal, server, options, cause):
    assert cause in refusal("sim", "drive", "--connect", server.endpoint, *options)


def test_without_the_real_benchmark_it_says_what_to_install(refusal):
    elsewhere = os.environ | {"FORESTALL_BENCHMARK_PYTHON": "nowhere"}
    line = refusal("sim", "drive", "--task", "SafetyPointGoal1-v0", env=elsewhere)
    assert "[safety-gymnasium] extra on Python 3.10" in line


def test_a_policy_for_another_robot_is_refused(refusal, toy_server):
    line = refusal("sim", "drive", "--task", "point-goal", "--connect", toy_server.endpoint)
    assert "robot is toy" in line


def test_demo_ignores_packages_in_the_working_directory(run, tmp_path):
    (tmp_path / "runtime.py").write_text("raise SystemExit('the wrong runtime')")
    result = run("sim", "demo", "--episodes", "1", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert all(word in result.stdout for word in ("return", "cost", "latency", "off", "on"))
    with Image.open(tmp_path / "demo.gif") as animation:
        assert animation.n_frames > 200


def test_hil_notices_each_failure_and_can_fail(run, server, tmp_path):
    options = ["--connect", server.endpoint, "--trials", "1", "--seconds", "1", "--out", tmp_path]
    scenarios = ["--only", "loss", "frozen", "dead", "delay 80", "--loss", "1"]
    result = run("sim", "hil", *options, *scenarios)
    written = json.loads((tmp_path / "report.json").read_text())
    results = {row["name"]: row for row in written["scenarios"]}
    assert (result.returncode, written["passed"]) == (1, False)
    assert written["kind"] == "software-in-the-loop"
    assert "latched a stop" in results["loss"]["complaints"]
    for name in ("frozen sensor", "frozen server", "dead server"):
        assert "failure not noticed" not in results[name]["complaints"]
        assert results[name]["stop_seconds"] is not None
    assert "<svg" in (tmp_path / "report.html").read_text()
    assert "already holds a report" in run("sim", "hil", *options).stderr

    hostile = report.page(written | {"policy": "<script>x</script>"}, {})
    assert "<script>" not in hostile


def test_the_example_control_loop_runs(server):
    script = Path(__file__).parents[2] / "examples" / "control_loop.py"
    output = subprocess.check_output([sys.executable, script, server.endpoint, "1"], text=True)
    assert output.endswith("cost 0\n")
