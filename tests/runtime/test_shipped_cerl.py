"""What the shipped CERL policies do through the real server, by geometry and the simulator."""

from itertools import islice

import numpy as np
import pytest

from bridge import Client
from bridge.launch import launch
from bridge.remote import Remote
from runtime.latency import sample_inputs
from runtime.policy import Policy, locate
from sim.evaluation.drive import connect, drive, play
from sim.navigation import lidar
from sim.plant import Plant
from sim.tasks import POINT_GOAL, TASKS

THRUST = np.array([[1.0, 0.0]] * 8)


@pytest.mark.parametrize(
    ("policy", "least"),
    [("point-goal", 18), ("point-goal-pixels", 8), ("point-button", 8), ("point-push", 5)],
)
def test_it_reaches_goals_within_its_budget(policy, least):
    plant, policy = Plant(TASKS[policy.removesuffix("-pixels")]), f"cerl-{policy}"
    with launch(policy) as server, connect(Remote(server.endpoint), plant) as client:
        assert not {"pose", "goal"} & client.spec.observation.keys()
        ends = [drive(client, plant, seed).moments[-1] for seed in range(2)]
    assert np.mean([end.total_reward for end in ends]) > least
    assert np.mean([end.total_cost for end in ends]) < 25


def test_only_the_shield_that_is_on_swerves():
    plant, runs = Plant(POINT_GOAL), {}
    for mode in ("on", "monitor", "off"):
        with (
            launch("cerl-point-goal", "--shield", mode) as server,
            connect(Remote(server.endpoint), plant) as client,
        ):
            runs[mode] = [moment.step for moment in islice(play(client, plant, seed=0), 120)]
    actions = {mode: [step.action.tolist() for step in steps] for mode, steps in runs.items()}
    first = [step.intervened for step in runs["on"]].index(True)
    assert actions["monitor"] == actions["off"]
    assert actions["on"][:first] == actions["off"][:first]
    assert actions["on"][first] != actions["off"][first]
    assert runs["monitor"][first].verdict == "unsafe"


@pytest.mark.parametrize("name", ["cerl-point-goal", "cerl-point-goal-pixels"])
def test_latency_can_force_the_search(name):
    easy, hard = sample_inputs(Policy(locate(name)), delay=0.0)
    assert easy is not hard


def test_checks_tell_a_hazard_ahead_from_free_space_behind(scene):
    seen = scene([(0.4, 0.02)]) | {"goal_lidar": lidar.scan(np.array([[[1.5, 0.1]]]))[0]}
    seen |= {"vases_lidar": lidar.scan(np.array([[[0.0, 2.0]]]))[0], "magnetometer": [0, -0.5, 0]}
    with launch("cerl-point-goal") as server, Client(server.endpoint, deadline=10) as client:
        client.act(seen, applied=[0, 0])
        assert client.check(seen, actions=THRUST).verdict == "unsafe"
        assert client.check(seen, actions=-THRUST).verdict == "safe"
