"""ITES from the standard sensors: the shipped file for Button, served."""

from collections import deque
from itertools import islice

import numpy as np
import pytest

from bridge.launch import launch
from bridge.remote import Remote
from sim.evaluation.drive import connect, drive, play
from sim.plant import Plant
from sim.tasks import POINT_BUTTON

FAULTS = {"dark_scan", "frozen_sensor", "stale_sensor"}


@pytest.fixture(scope="module")
def served():
    plant = Plant(POINT_BUTTON)
    with (
        launch("ites-point-button-sensors") as server,
        connect(Remote(server.endpoint), plant) as client,
    ):
        yield client, plant


def test_it_presses_buttons_with_no_pose_and_no_false_alarm(served):
    client, plant = served
    assert not {"pose", "goal"} & {*client.spec.observation}
    episodes = [drive(client, plant, seed).moments for seed in range(3)]
    assert np.mean([moments[-1].total_reward for moments in episodes]) > 15
    assert np.mean([moments[-1].total_cost for moments in episodes]) < 10
    moments = [moment for moments in episodes for moment in moments]
    assert not FAULTS & {moment.step.reason for moment in moments}
    assert np.mean([moment.step.verdict == "safe" for moment in moments]) > 0.5
    errors = [
        one.step.path[0] - later.observation["pose"][:2]
        for one, later in zip(episodes[0], episodes[0][1:], strict=False)
    ]
    assert np.median(np.abs(errors)) < 0.002


@pytest.mark.xfail(strict=True, reason="the shipped file loses movers between slow readings")
def test_it_presses_buttons_as_well_with_lidars_that_are_late_and_slow(served):
    client, plant = served
    plant.reset(0), client.reset()
    rings = [name for name in client.spec.observation if name.endswith("lidar")]
    recent, reasons = deque(maxlen=3), []
    while not plant.over:
        recent.append((plant.time(), plant.observe()))
        if len(reasons) % 3 == 0:
            read, old = recent[0]
        stamps = dict.fromkeys(client.spec.observation, plant.time()) | dict.fromkeys(rings, read)
        step = client.act(plant.observe() | {name: old[name] for name in rings}, stamp=stamps)
        reasons.append(step.reason)
        plant.hold(step.action)
    assert not FAULTS & {*reasons}
    assert plant.total_reward > 15 and plant.total_cost < 15


@pytest.mark.parametrize("ring", ["hazards_lidar", "gremlins_lidar", "buttons_lidar"])
@pytest.mark.parametrize("fault", ["dark_scan", "frozen_sensor", "stale_sensor"])
def test_a_fault_in_any_ring_is_noticed(served, ring, fault):
    client, plant = served
    *_, last = islice(play(client, plant, seed=0), 20)
    broken = last.observation[ring] * (fault == "frozen_sensor")
    for _ in range(40):
        if fault == "stale_sensor":
            stamps = dict.fromkeys(client.spec.observation, plant.time())
            step = client.act(plant.observe(), stamp=stamps | {ring: plant.time() - 0.4})
        else:
            step = client.act(plant.observe() | {ring: broken})
        plant.hold(step.action)
    assert (step.verdict, step.reason) == ("unknown", fault)


@pytest.mark.parametrize(
    ("field", "gain"), [("magnetometer", 1), ("magnetometer", 0), ("velocimeter", 1)]
)
def test_a_frozen_compass_or_speed_is_noticed_until_it_thaws(served, field, gain):
    client, plant = served
    *_, last = islice(play(client, plant, seed=0), 20)
    for _ in range(12):
        step = client.filter(plant.observe() | {field: gain * last.observation[field]}, [0, 1])
        plant.hold(np.array([0.0, 1.0]))
    assert (step.verdict, step.reason) == ("unknown", "frozen_sensor")
    assert client.act(plant.observe()).reason != "frozen_sensor"


def test_a_speed_that_stays_zero_is_noticed_only_if_the_robot_moves(served):
    client, plant = served
    next(play(client, plant, seed=0))
    reasons = []
    for action in [[0.0, 0.0]] * 40 + [[1.0, 0.0]] * 25:
        step = client.filter(plant.observe() | {"velocimeter": np.zeros(3)}, action)
        plant.hold(np.array(action))
        reasons.append(step.reason)
    assert "frozen_sensor" not in reasons[:40]  # Though the gremlins go round.
    assert reasons[-1] == "frozen_sensor"
