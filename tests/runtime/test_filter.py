"""`filter` with `ites-point-goal`, through the real server, judged by the simulator."""

import json
import math

import numpy as np
import pytest

from bridge import Client, RequestError
from bridge.launch import launch
from bridge.remote import Remote
from sim.evaluation.drive import connect, drive
from sim.plant import Plant
from sim.tasks import POINT_GOAL

AHEAD = [1.0, 0.0]


def steer(observation):
    (x, y), yaw = observation["goal"] - observation["pose"][:2], observation["pose"][2]
    error = np.angle((x + 1j * y) * np.exp(-1j * yaw))
    return np.array([max(0.0, math.cos(error)), np.clip(2 * error, -1, 1)])


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """An episode with the shield on monitor, and its recording."""
    path, plant = tmp_path_factory.mktemp("monitor") / "run.mcap", Plant(POINT_GOAL)
    with (
        launch("ites-point-goal", "--shield", "monitor", "--record", str(path)) as server,
        connect(Remote(server.endpoint), plant) as client,
    ):
        return drive(client, plant, 0, steer).moments, path


@pytest.mark.parametrize("action", [np.array([0.7, -0.1]), np.float32([-0.01, 1]), [0, 0]])
def test_in_the_open_an_action_is_untouched(client, scene, action):
    step = client.filter(scene(speed=0.5), action)
    assert step.action.tolist() == list(action)
    assert (step.verdict, step.intervened, step.subgoal) == ("safe", False, None)


@pytest.mark.parametrize("side", [1, -1])
def test_it_turns_away_from_the_side_that_the_hazard_is_on(client, scene, side):
    step = client.filter(scene([(0.45, 0.2 * side)], speed=1.0), AHEAD)
    assert (step.verdict, step.reason) == ("safe", "intervened")
    assert step.action[0] > 0 > side * step.action[1]


@pytest.mark.parametrize("distance", np.arange(0.3, 0.8, 0.1))
def test_full_speed_at_a_row_of_hazards_is_safe_only_while_it_can_stop(client, scene, distance):
    row = [(distance, 0.38 * place) for place in range(-2, 3)]
    step = client.filter(scene(row, speed=1.4), AHEAD)
    # From 1.4 m/s it needs 0.21 m to stop, and a period at that speed is 0.06 m.
    room = distance - 0.2
    assert step.verdict == ("unsafe" if room < 0.21 else "safe")
    assert step.intervened or not 0.21 < room < 0.27 + 0.06


def test_a_reckless_controller_keeps_most_of_its_return_at_no_cost(server, watched):
    plant, alone = Plant(POINT_GOAL), watched[0][-1]
    with connect(Remote(server.endpoint), plant) as client:
        moments = drive(client, plant, 0, steer).moments
    assert moments[-1].total_cost == 0 < alone.total_cost
    assert moments[-1].total_reward > 0.5 * alone.total_reward
    assert all(m.step.intervened or (m.step.action == steer(m.observation)).all() for m in moments)


def test_a_fault_gives_the_stop_plan_which_stops_the_real_robot(server):
    plant = Plant(POINT_GOAL)
    plant.reset(seed=0)
    plant._simulator.hazard_centres[:] = 9
    with connect(Remote(server.endpoint), plant) as client:
        for _ in range(40):
            plant.hold(client.filter(plant.observe(), AHEAD).action)
        assert plant.observe()["velocimeter"][0] > 1.3
        for action, reason in 7 * [([math.nan, 0], "non_finite_input"), ([1.5, 0], "out_of_range")]:
            step = client.filter(plant.observe(), action)
            assert (step.fallback, step.reason) == (True, reason)
            plant.hold(step.action)
    assert np.linalg.norm(plant.observe()["velocimeter"]) < 0.1


def test_mistakes_raise(client, toy, scene, toy_sees):
    with pytest.raises(RequestError, match=r"action has shape \(3,\)"):
        client.filter(scene(), [0, 0, 0])
    with pytest.raises(RequestError, match="toy has no filter"):
        toy.filter(toy_sees(), [0, 0])


def test_monitor_changes_nothing_and_warns_before_every_hazard(watched):
    moments, _ = watched
    assert all((m.step.action == steer(m.observation)).all() for m in moments)
    costs = np.diff([0, *(moment.total_cost for moment in moments)])
    entries = np.flatnonzero((costs[1:] > 0) & (costs[:-1] == 0))
    assert {moments[i + lag].step.verdict for i in entries for lag in (0, 1)} == {"unsafe"}


def test_a_review_finds_what_the_monitor_said(run, watched, tmp_path):
    moments, recording = watched
    options = [recording, "--policy", "ites-point-goal"]
    assert json.loads(run("runtime", "replay", *options, "--json").stdout)["differing"] == 0
    said = run("training", "review", *options, "-o", tmp_path / "r.html").stdout
    share = np.mean([moment.step.verdict != "safe" for moment in moments])
    assert f"for {share:.1%} of 500 steps" in said
    page = (tmp_path / "r.html").read_text()
    assert "<svg" in page
    assert "Imagined against actual motion" in page


def test_acting_after_filtering_plans_afresh(server, client, scene):
    client.act(scene([(-0.98, 1)], goal=(-1.5, 0), at=(-0.02, 0)))
    client.filter(scene([(-0.99, 1)], at=(-0.01, 0)), AHEAD)
    with Client(server.endpoint, deadline=10) as fresh:
        np.testing.assert_array_equal(client.act(scene()).subgoal, fresh.act(scene()).subgoal)
