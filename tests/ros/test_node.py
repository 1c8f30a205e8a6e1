"""The real node and server, with a simulated robot in another rclpy process: `make test-ros`."""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from bridge.launch import launch

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv-ros" / "bin" / "python"
ENVIRONMENT = os.environ | {
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
    "ROS_DOMAIN_ID": "87",
    "PYTHONPATH": str(HERE.parent),
}


@contextmanager
def running(*arguments, **options):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], (
        "run `make test-ros`, which gives ROS a network of its own"
    )
    with subprocess.Popen([PYTHON, *arguments], env=ENVIRONMENT, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Rig:
    def __init__(self, stack, scene="corridor", kind="Twist", clock="wall", policy="guard-amr"):
        self.server = stack.enter_context(launch(policy))
        parameters = [
            f"endpoint:={self.server.endpoint}",
            f"use_sim_time:={clock == 'sim'}".lower(),
        ]
        options = [word for one in (*parameters, "deadline:=1") for word in ("-p", one)]
        self.node = stack.enter_context(running("-m", "bridge.ros2", "--ros-args", *options))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.robot = stack.enter_context(running(HERE / "robot.py", scene, kind, clock, **pipes))
        self.states = []

    def say(self, words):
        print(words, file=self.robot.stdin, flush=True)

    def until(self, condition, periods=300):
        for _ in range(periods):
            self.states.append(state := json.loads(self.robot.stdout.readline()))
            if condition(state):
                return state
        pytest.fail(f"it never happened; the last state is {state}")

    def after(self, periods):
        last = len(self.states) + periods
        return self.until(lambda _: len(self.states) >= last)

    def drives(self):
        return self.until(lambda state: state["speed"] > 0.35)

    def comes_to_rest(self):
        rest = self.until(lambda state: state["speed"] == 0, periods=40)
        later = self.after(5)
        assert later["x"] == rest["x"]
        return later


@pytest.fixture
def rig():
    with ExitStack() as stack:
        yield lambda **options: Rig(stack, **options)


def test_it_passes_a_door_and_avoids_a_person_on_a_simulators_clock(rig):
    run = rig(scene="door", kind="TwistStamped", clock="sim")
    run.until(lambda state: state["x"] > 8, periods=500)
    assert min(state["gap"] for state in run.states) > 0.02
    assert {"path", "stop", "obstacles"} in [{*state.get("drawn", ())} for state in run.states]

    run.say("clock")
    paused = run.after(4)
    assert run.after(8)["commands"] == paused["commands"]
    run.say("clock"), run.say("rewind")
    assert run.after(25)["x"] > paused["x"] + 1


def test_whatever_goes_silent_brings_it_to_rest(rig):
    run = rig()
    for word, diagnosis in (("lidar", "stale_sensor"), ("controller", "safe: ok")):
        run.drives(), run.say(word)
        assert diagnosis in run.comes_to_rest()["diagnosis"]
        run.say(word)
    run.drives(), run.say("misreport")
    assert (
        "from -1.50000 to 2.35619 rad, but the robot file says from -2.35619"
        in (run.comes_to_rest()["diagnosis"])
    )


def test_it_stops_and_rearms_and_rests_when_the_server_dies(rig):
    run = rig()
    run.drives(), run.say("stop")
    assert "stopped" in run.comes_to_rest()["diagnosis"]
    run.say("rearm"), run.drives(), run.server.process.kill()
    assert "unknown" in run.comes_to_rest()["diagnosis"]


def test_an_interrupt_brings_it_to_rest_first(rig):
    run = rig()
    run.drives(), run.node.send_signal(signal.SIGINT)
    run.comes_to_rest()
    assert run.node.wait(timeout=10) == 0


def test_a_policy_drives_to_a_goal_but_not_to_one_in_another_frame(rig):
    run = rig(policy="ites-amr")
    run.drives(), run.say("controller")
    start = run.comes_to_rest()["x"]
    run.say("goal map")
    refused = run.after(10)
    assert (refused["x"], "not 'map'" in refused["diagnosis"]) == (start, True)
    run.say("goal odom"), run.until(lambda state: state["x"] > start + 1.5)
    assert run.comes_to_rest()["x"] == pytest.approx(start + 2, abs=0.5)
