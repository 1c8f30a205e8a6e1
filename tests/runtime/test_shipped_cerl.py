"""What `cerl-point-goal` does through the real server, judged by geometry and the simulator."""

import numpy as np

from bridge import Client
from bridge.launch import launch
from bridge.remote import Remote
from sim import lidar
from sim.drive import connect, drive
from sim.plant import Plant
from sim.tasks import POINT_GOAL

THRUST = np.array([[1.0, 0.0]] * 8)


def test_it_reaches_goals_within_its_budget():
    plant = Plant(POINT_GOAL)
    with launch("cerl-point-goal") as server, connect(Remote(server.endpoint), plant) as client:
        assert not {"pose", "goal"} & client.spec.observation.keys()
        ends = [drive(client, plant, seed).moments[-1] for seed in range(5)]
    assert np.mean([end.total_reward for end in ends]) > 10
    assert np.mean([end.total_cost for end in ends]) < 25


def test_checks_tell_a_hazard_ahead_from_free_space_behind(scene):
    seen = scene([(0.4, 0.02)]) | {"goal_lidar": lidar.scan(np.array([[[1.5, 0.1]]]))[0]}
    with launch("cerl-point-goal") as server, Client(server.endpoint, deadline=10) as client:
        for _ in range(4):
            client.act(seen, applied=[0, 0])
        assert client.check(seen, actions=THRUST).verdict == "unsafe"
        assert client.check(seen, actions=-THRUST).verdict == "safe"
