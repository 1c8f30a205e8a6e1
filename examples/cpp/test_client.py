"""Builds the C++ client, and holds it against the Python one on the real server."""

import subprocess
import time
from pathlib import Path

import numpy as np

from bridge.launch import launch
from bridge.remote import Remote
from sim.evaluation.drive import connect, drive
from sim.plant import Plant
from sim.tasks import POINT_GOAL

FIELDS = ("velocimeter", "gyro", "pose", "goal", "hazards_lidar")


def test_it_acts_as_the_python_client_does_and_falls_back(tmp_path):
    program, source = tmp_path / "client", Path(__file__).with_name("client.cpp")
    subprocess.run(
        ["g++", "-std=c++17", "-Wall", "-Werror", source, "-lzmq", "-o", program], check=True
    )
    plant, pipes = Plant(POINT_GOAL), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        launch("ites-point-goal") as server,
        connect(Remote(server.endpoint), plant) as client,
        subprocess.Popen([program, server.endpoint, "1000"], text=True, **pipes) as cpp,
    ):

        def act(observation):
            print(*np.concatenate([observation[f] for f in FIELDS]), file=cpp.stdin, flush=True)
            thrust, turn, *words = cpp.stdout.readline().split()
            return np.float32([thrust, turn]).tolist(), *words

        for observation, step, *_ in drive(client, plant, seed=0).moments:
            assert act(observation) == (step.action.tolist(), step.verdict, step.reason)

        action, *words = act(observation | {"gyro": [np.nan] * 3})
        assert words == ["unknown", "non_finite_input"]
        assert action in [*step.stop_plan.tolist(), [0, 0]]
        server.process.kill()
        time.sleep(0.7)  # Longer than the stop plan.
        assert act(observation) == ([0, 0], "unknown", "timeout")
