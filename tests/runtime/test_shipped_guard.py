"""What `guard-amr` does through the real server, judged by shapely."""

import math

import numpy as np
import pytest
from shapely import box
from yard import Yard, legs, toward

from bridge import Client
from bridge.launch import launch

ROOM = [box(-3, -4, -2.9, 4), box(9, -4, 9.1, 4), box(-3, -4.1, 9, -4), box(-3, 4, 9, 4.1)]
WALL = box(3, -4, 3.1, 4)
AHEAD = [1.0, 0.0]


@pytest.fixture(scope="module")
def server():
    with launch("guard-amr") as running:
        yield running


def test_in_the_open_it_changes_nothing(client):
    yard = Yard(client, ROOM).drive_for(10, [0.5, 0]).drive_for(30, [0.8, 0.3])
    assert {(step.verdict, step.intervened) for step in yard.steps} == {("safe", False)}


@pytest.mark.parametrize("offset", [0.0, 0.21, -0.26])
def test_it_goes_round_a_leg_of_3_cm(client, offset):
    yard = Yard(client, [*ROOM, *legs((3, offset))]).drive_for(70, toward(8, 0))
    assert yard.least_gap > 0.03
    assert yard.pose[0] > 5


@pytest.mark.parametrize(("width", "passes"), [(0.7, True), (0.45, False)])
def test_it_finds_a_door_beside_its_way_if_it_fits(client, width, passes):
    walls = [box(3, -4, 3.1, 0.5 - width / 2), box(3, 0.5 + width / 2, 3.1, 4)]
    yard = Yard(client, [*ROOM, *walls]).drive_for(100, toward(8, 0))
    assert yard.least_gap > 0.02
    assert (yard.pose[0] > 5) == passes


def test_after_every_safe_action_the_stop_plan_ends_clear_and_where_it_said(client):
    yard, checked = Yard(client, [*ROOM, WALL, *legs((1.5, 0.3))]), 0
    for _ in range(60):
        step = yard.drive_for(1, AHEAD).steps[-1]
        twin = object.__new__(Yard)
        vars(twin).update(vars(yard), pose=yard.pose.copy(), twist=yard.twist.copy())
        twin.sent = yard.sent.copy()
        for action in step.stop_plan if step.verdict == "safe" else ():
            twin.move(action)
        if step.verdict == "safe":
            checked += 1
            assert twin.least_gap > 0.02
            assert np.abs(twin.twist).max() < 1e-6
            np.testing.assert_allclose(step.stop_pose, twin.pose, atol=0.08)
    assert checked > 50


def test_it_does_not_spin_a_corner_into_a_leg_that_has_left_its_view(client):
    yard = Yard(client, [*ROOM, *legs((1.38, 0.32))]).drive_for(33, [0.5, 0]).drive_for(8, [0, 0])
    assert not (yard.observe()["scan"] < 1).any()
    assert yard.drive_for(40, [0, -1.5]).least_gap > 0.01


def test_it_reverses_over_ground_that_it_has_seen_and_only_creeps_beyond(client):
    yard = Yard(client, ROOM).drive_for(20, [0.5, 0]).drive_for(70, [-0.3, 0])
    assert {(step.verdict, step.intervened) for step in yard.steps[20:40]} == {("safe", False)}
    assert yard.reasons(-10) == {"unseen_space"}
    assert -0.15 < yard.twist[0] < -0.1


@pytest.mark.parametrize(
    "person",
    [(11 + 0.1j, -1.4), (4.4 + 5j, -1j), (4.4 - 3.5j, 0.7j)],
    ids=["head on", "left", "right"],
)
def test_it_measures_someones_velocity_and_keeps_out_of_their_way(client, person):
    yard, gaps = Yard(client, people=[person]), []
    for _ in range(110):
        gaps.append(yard.drive_for(1, toward(12, 0)).body.distance(yard.crowd[0]))
    assert min(gaps) > 0.1
    assert yard.pose[0] > 8
    [(x, y, vx, vy, _)] = yard.steps[32].obstacles
    assert abs(complex(vx, vy) - person[1]) < 0.15
    assert abs(complex(x, y) - (person[0] + 3.3 * person[1])) < 0.15


def test_it_is_at_rest_when_someone_cannot_be_avoided(client):
    corridor = [box(-3, 0.5, 12, 0.6), box(-3, -0.6, 12, -0.5)]
    yard = Yard(client, corridor, [(9 + 0j, -1.2)])
    while not yard.body.intersects(yard.crowd[0]):
        yard.drive_for(1, AHEAD)
    assert not yard.met_someone_moving
    assert yard.least_gap > 0.02


@pytest.mark.parametrize(
    "person", [(2.2 + 0.1j, -0.6), (-1.7 + 0.42j, 0.6)], ids=["ahead", "behind"]
)
def test_it_stays_at_rest_for_as_long_as_someone_touches_it(client, person):
    yard = Yard(client, ROOM, [person]).drive_for(29, [0, 0])
    place = person[0] + yard.time * person[1]
    yard.people = [(place, 0)]
    assert yard.body.intersects(yard.crowd[0])
    assert not yard.drive_for(100, toward(8, 3)).met_someone_moving
    yard.people = [(place - yard.time * 1j, 1j)]
    assert yard.drive_for(50, toward(8, -3)).pose[0] > 1


def test_a_robot_that_is_told_to_stay_does_not_dodge(client):
    yard = Yard(client, ROOM, [(4 + 0j, -1.0)]).drive_for(8, [0.3, 0]).drive_for(25, [0, 0])
    assert np.abs([step.action for step in yard.steps[8:]]).max() < 1e-6


@pytest.mark.parametrize("shield", ["monitor", "off"])
def test_unless_the_shield_is_on_it_changes_no_command(shield):
    things = [*ROOM, box(1, 0.6, 2.5, 4), *legs((4, 0))]
    with (
        launch("guard-amr", "--shield", shield) as server,
        Client(server.endpoint, deadline=10) as c,
    ):
        yard = Yard(c, things, [(6 + 0.3j, -1)], brakes=0.5).drive_for(12, AHEAD)
        yard.drive_for(10, [0, 0]).drive_for(30, AHEAD)
    assert [list(s.action) for s in yard.steps] == [AHEAD] * 12 + [[0, 0]] * 10 + [AHEAD] * 30
    assert not any(step.intervened for step in yard.steps)
    assert ("hazard_ahead" in yard.reasons()) == (shield == "monitor")


def test_it_slows_at_a_corner_that_could_hide_someone_but_not_at_a_leg(client):
    def slowest(thing):
        yard = Yard(client, [*ROOM, *thing]).drive_for(50, AHEAD)
        return min(step.action[0] for step in yard.steps)

    assert slowest([box(2, 0.6, 4, 4)]) < 0.6
    assert slowest(legs((4, 0.6))) == 1


@pytest.mark.parametrize("reading", [math.inf, math.nan, 0.0])
@pytest.mark.parametrize("beams", [slice(None), slice(230, 310)], ids=["wholly", "in part"])
def test_a_lidar_that_dies_stops_the_robot_until_it_sees_again(client, beams, reading):
    def die(seen, step):
        if 12 <= step < 50:
            seen["scan"][beams] = reading
        return seen

    yard = Yard(client, [*ROOM, WALL]).drive_for(50, [0.6, 0], die)
    assert yard.reasons(12) == {"dark_scan"}
    assert not yard.twist.any()
    assert yard.drive_for(3, [0.3, 0], die).steps[-1].verdict == "safe"


@pytest.mark.parametrize(
    "fields", [["scan"], ["pose"], ["scan", "pose"], ["scan", "pose", "twist"]]
)
def test_what_freezes_stops_the_robot_until_it_changes_again(client, fields):
    kept = {}

    def freeze(seen, step):
        kept.update({name: seen[name] for name in fields} if step <= 5 or step >= 60 else {})
        return seen | kept

    yard = Yard(client, [*ROOM, WALL]).drive_for(60, [0.5, 0], freeze)
    assert yard.reasons(9) == {"frozen_sensor"}
    assert yard.pose[0] < 0.6
    assert yard.drive_for(10, [0.5, 0], freeze).steps[-1].verdict == "safe"


def test_a_bare_corridor_is_no_frozen_scan(client):
    yard = Yard(client, [box(-40, 0.8, 40, 1), box(-40, -1, 40, -0.8)]).drive_for(30, AHEAD)
    assert yard.reasons() == {"ok"}


def test_odometry_whose_speed_is_always_0_is_noticed(client):
    yard = Yard(client, [*ROOM, box(1.5, -4, 1.6, 4)])
    yard.drive_for(60, AHEAD, lambda seen, _: seen | {"twist": np.zeros(3)})
    assert "frozen_sensor" in yard.reasons()
    assert yard.least_gap > 0.02


def test_a_scan_at_half_the_rate_and_late_is_aligned(server):
    recent = []

    def slow(seen, step):
        recent.append(seen["scan"])
        taken = max(0, (step - 1) // 2 * 2)
        stamps = {"twist": yard.time, "pose": yard.time, "scan": 0.1 * taken}
        return seen | {"scan": recent[taken]}, {"stamp": stamps}

    with Client(server.endpoint, deadline=10, clock=lambda: yard.time) as client:
        yard = Yard(client, [*ROOM, *legs((2.5, 0), (4, 0.7), (4, -0.7))])
        yard.drive_for(80, toward(8, 0), slow)
    assert yard.reasons(10) <= {"ok", "intervened"}
    assert not any(len(step.obstacles) for step in yard.steps)
    assert yard.least_gap > 0.03
    assert yard.pose[0] > 5


@pytest.mark.parametrize(("brakes", "weak"), [(1.0, False), (0.5, True)])
def test_weak_brakes_are_noticed_and_the_robot_is_slowed(client, brakes, weak):
    yard = Yard(client, ROOM, brakes=brakes).drive_for(15, AHEAD).drive_for(15, [0, 0])
    yard.drive_for(15, AHEAD)
    assert (yard.reasons(-10) == {"weak_drive"}) == weak
    assert (yard.twist[0] < 0.7) == weak


def test_checks_tell_a_wall_from_free_and_from_unseen_space(client):
    seen = Yard(client, [*ROOM, box(1.2, -4, 1.3, 4)]).observe()
    verdicts = [client.check(seen, actions=[a] * 18) for a in ([1, 0], [0.2, 0], [-0.1, 0])]
    assert [check.reason for check in verdicts] == ["hazard_ahead", "ok", "unseen_space"]
