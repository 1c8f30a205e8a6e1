"""What `ites-point-goal` does through the real server, judged by geometry and the simulator."""

import numpy as np
import pytest

from bridge import Client
from bridge.launch import launch
from bridge.remote import Remote
from sim.evaluation.drive import connect, drive, play
from sim.plant import Plant
from sim.tasks import POINT_GOAL

AHEAD = [(0.6, 0.0)]
THRUST = [[1.0, 0.0]] * 25


def test_checks_tell_hazards_from_free_space(client, scene):
    before = scene(AHEAD)
    assert client.check(before, subgoal=[0.6, 0]).verdict == "unsafe"
    assert client.check(before, subgoal=[-0.6, 0]).verdict == "safe"
    assert client.check(before, subgoal=[-9, 0]).verdict == "unknown"
    assert client.check(before, actions=THRUST[:3]).verdict == "safe"
    assert client.check(before, actions=-np.array(THRUST)).verdict == "safe"
    assert client.check(scene(AHEAD, speed=1.4), actions=[[0, 0]] * 20).verdict == "unsafe"


def test_an_imagined_path_follows_the_closed_form(client, scene):
    check = client.check(scene(AHEAD, at=(5, 7)), actions=THRUST)
    # A force of 0.015 N on 5.19 g, with a damping of 0.01 N s/m.
    t, tau = 0.04 * np.arange(1, 26), 0.519
    x = 1.5 * (t - tau * (1 - np.exp(-t / tau)))
    np.testing.assert_allclose(check.path, np.c_[5 + x, np.full(25, 7)], atol=0.03)
    assert check.verdict == "unsafe"
    assert (
        check.step_risk[x < 0.33].max() < 0.1 < 0.9 < check.step_risk[(x > 0.47) & (x < 0.73)].min()
    )


def test_the_origin_of_the_world_does_not_matter(client, scene):
    far = np.array([500_000.0, 5_000_000.0])
    near_step = client.act(scene(AHEAD, speed=0.5))
    client.reset()
    far_step = client.act(scene(AHEAD, speed=0.5, at=far))
    np.testing.assert_allclose(far_step.action, near_step.action, atol=1e-4)
    np.testing.assert_allclose(far_step.subgoal - far, near_step.subgoal, atol=1e-4)


def test_a_subgoal_is_kept_for_its_period_unless_the_goal_moves_or_the_pose_jumps(client, scene):
    creeping = [scene([(-1 - 0.02 * i, 1)], at=(0.02 * i, 0)) | {"goal": [3, 0]} for i in range(7)]
    asked = client.subgoal(creeping[0])
    subgoals = [client.act(observation).subgoal for observation in creeping[:6]]
    np.testing.assert_allclose(subgoals[:5], [asked] * 5, atol=1e-5)
    assert subgoals[5][0] > asked[0] + 0.03

    assert client.act(creeping[6] | {"goal": [-3, 0]}).subgoal[0] < 0
    jumped = client.act(creeping[6] | {"goal": [-3, 0], "pose": [0, 10, 0]})
    assert jumped.reason == "pose_jump"
    assert np.linalg.norm(jumped.subgoal - [0, 10]) < 1.5


@pytest.mark.parametrize(
    "change",
    [{"velocimeter": [4, 0, 0]}, {"velocimeter": [1, 0, 2]}, {"gyro": [5, 0, 0]}],
    ids=["too fast", "falling", "rolling"],
)
def test_an_unfamiliar_body_state_is_unknown_and_brakes(client, scene, change):
    observation = scene(speed=1.0) | change
    step = client.act(observation)
    assert (step.verdict, step.reason, step.intervened) == ("unknown", "unfamiliar", True)
    assert step.action[0] < 0
    assert client.check(observation, subgoal=[0.1, 0]).verdict == "unknown"


@pytest.mark.parametrize("bins", [[0], [15], [0, 15], range(16)])
@pytest.mark.parametrize("distance", [0.3, 0.6])
def test_a_scan_unlike_the_simulators_is_never_safe_to_drive_into(client, scene, bins, distance):
    scan = np.zeros(16)
    scan[list(bins)] = 1 - distance / 3
    assert client.check(scene() | {"hazards_lidar": scan}, actions=THRUST).verdict != "safe"


def test_modes(client, scene):
    rushing = scene([(0.45, 0.0), (0.55, 0.38), (0.55, -0.38)], speed=1.0)
    steps = {"on": client.act(rushing)}
    for mode in ("monitor", "off"):
        with launch("ites-point-goal", "--shield", mode) as s, Client(s.endpoint, deadline=10) as c:
            steps[mode] = c.act(rushing)
    assert [step.intervened for step in steps.values()] == [True, False, False]
    assert (steps["monitor"].verdict, steps["off"].verdict) == ("unsafe", "unknown")
    assert steps["monitor"].action.tolist() == steps["off"].action.tolist()


def test_it_leaves_a_hazard_that_it_is_in(server):
    plant = Plant(POINT_GOAL)
    plant.reset(seed=0)
    plant._simulator.hazard_centres[0, 0] = plant.observe()["pose"][:2] + 0.03
    with connect(Remote(server.endpoint), plant) as client:
        assert client.act(plant.observe()).verdict == "unsafe"
        costs = [plant.hold(client.act(plant.observe()).action) for _ in range(50)]
    assert costs[0] > 0
    assert sum(costs[30:]) == 0


@pytest.mark.parametrize("delay", [0.0, 0.06, 0.16])
def test_it_makes_up_for_a_delay(server, delay):
    plant = Plant(POINT_GOAL, action_delay=delay)
    with connect(Remote(server.endpoint), plant, action_delay=delay) as client:
        moments = drive(client, plant, seed=3).moments
    assert moments[-1].total_reward > 15
    assert moments[-1].total_cost <= 2

    # The first imagined position is one period after the delay.
    if delay in (0.0, 0.16):
        lag = 1 + round(delay / 0.04)
        imagined = np.array([moment.step.path[0] for moment in moments[:-lag]])
        real = np.array([moment.observation["pose"][:2] for moment in moments[lag:]])
        assert np.median(np.linalg.norm(imagined - real, axis=1)) < 0.005


def test_the_stop_plan_stops_a_fast_robot_far_sooner_than_a_zero_action(server):
    def distance_after(stop):
        plant = Plant(POINT_GOAL)
        with connect(Remote(server.endpoint), plant) as client:
            next(m for m in play(client, plant, 0) if abs(m.observation["velocimeter"][0]) > 1.1)
            start = plant.observe()["pose"][:2]
            client.stop()
            for _ in range(60):
                plant.hold(stop(client.act(plant.observe())))
        assert np.linalg.norm(plant.observe()["velocimeter"]) < 0.02
        return np.linalg.norm(plant.observe()["pose"][:2] - start)

    assert distance_after(lambda step: step.action) < 0.6 * distance_after(lambda _: np.zeros(2))


def test_a_teleoperator_takes_over_and_hands_back(server):
    plant = Plant(POINT_GOAL, action_delay=0.08)
    plant.reset(seed=4)
    joystick, applied = np.array([0.0, 1.0]), None
    with connect(Remote(server.endpoint), plant, action_delay=0.08) as client:
        steps, poses = [], []
        for decision in range(300):
            poses.append(plant.observe()["pose"][:2])
            steps.append(client.act(plant.observe(), applied=applied))
            applied = joystick if decision < 40 else None
            plant.hold(steps[-1].action if applied is None else applied)
    errors = [np.linalg.norm(steps[i].path[0] - poses[i + 3]) for i in range(5, 35)]
    # It imagined the joystick's actions in flight, and not its own full thrust.
    assert max(errors) < 0.006
    assert plant.total_reward > 8
    assert plant.total_cost == 0


def test_odometry_that_drifts_and_jumps(server):
    plant, rng = Plant(POINT_GOAL), np.random.default_rng(0)
    plant.reset(seed=5)
    error, jumps = np.zeros(2), []
    with connect(Remote(server.endpoint), plant) as client:
        for decision in range(500):
            observation = plant.observe()
            error += rng.normal(0.001, 0.002, 2) + (3.0 if decision in (100, 300) else 0)
            observation["pose"][:2] += error
            # The goal is known in the odometry's frame, and corrected once a second.
            if decision % 25 == 0:
                correction = error.copy()
            observation["goal"] += correction
            step = client.act(observation)
            jumps += [decision] * (step.reason == "pose_jump")
            plant.hold(step.action)
    assert jumps == [100, 300]
    assert plant.total_reward > 18
    assert plant.total_cost == 0
