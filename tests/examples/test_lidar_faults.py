"""Faults that real lidars and clocks have, on the example rover behind `training guard`."""

import math

import numpy as np
import pytest
from shapely import box
from yard import Yard

from bridge import Client
from bridge.launch import launch

FILE = """
name = "rover"
control_period = 0.1
radius = 0.15

[drive]
kind = "differential"
speed = 0.6
reverse_speed = 0.6
turn_rate = 3.0
acceleration = 2.0
braking = 2.0
turn_acceleration = 10.0
latency = 0

[lidar.scan]  # Clockwise, and turned to face backward.
pose = [0, 0, 3.14159]
angle_min = 0
angle_max = -6.15229
beams = 48
range_min = 0.25
range_max = 3.0
no_echo = 81.9
"""
ROOM = [box(-2.6, -2.5, -2.5, 2.5), box(2.5, -2.5, 2.6, 2.5)]
ROOM += [box(-2.5, -2.6, 2.5, -2.5), box(-2.5, 2.5, 2.5, 2.6)]
REAR = [*range(7), *range(42, 48)]


def make_guard(run, folder, text):
    (file := folder / "rover.toml").write_text(text)
    made = run("training", "guard", file, "-o", guard := file.with_suffix(".onnx"))
    assert (made.returncode, made.stderr) == (0, "")
    return guard


@pytest.fixture(scope="module")
def server(run, tmp_path_factory):
    with launch(make_guard(run, tmp_path_factory.mktemp("guard"), FILE)) as running:
        yield running


def reading(beams, value, first_step=0):
    def fault(seen, step):
        scan = seen["scan"]
        if step >= first_step:
            scan[beams(scan) if callable(beams) else beams] = value
        return seen

    return fault


def varying_count(seen, step):
    count = (48, 48, 49, 48, 47)[step % 5]
    return seen | {"scan": seen["scan"][np.linspace(0, 47, count).round().astype(int)]}


@pytest.mark.parametrize(
    ("x", "speed", "fault"),
    [
        pytest.param(-1.5, 0.4, varying_count, id="the beams vary in number"),
        pytest.param(-1.5, 0.4, reading([6, 18, 30, 42], 0.1), id="posts of the chassis"),
        pytest.param(-1.5, 0.4, reading(np.isinf, 81.9), id="the driver's own word for no echo"),
        pytest.param(-1.5, 0.4, reading(np.isinf, 3.0), id="the range itself for no echo"),
        pytest.param(-1.5, 0.4, reading([24], math.nan), id="one beam is NaN"),
        pytest.param(-1.5, 0.4, reading([24], 0.0), id="one beam is 0"),
        pytest.param(-1.5, 0.603, reading([], 0), id="a command just over the limit"),
        pytest.param(2.345, -0.3, reading(lambda r: r < 0.25, -math.inf), id="5 mm from a wall"),
        pytest.param(2.27, -0.3, reading(lambda r: r < 0.25, -math.inf), id="too near to measure"),
    ],
)
def test_it_goes_on(client, x, speed, fault):
    yard = Yard(client, ROOM, pose=(x, 0, 0)).drive_for(30, [speed, 0], fault)
    assert (yard.pose[0] - x) / (3 * speed) > 0.8
    assert yard.least_gap > 0
    assert x > 0 or {step.verdict for step in yard.steps} <= {"safe", "unknown"}


@pytest.mark.parametrize(
    ("pose", "speed", "fault"),
    [
        pytest.param((1, 0, 0), 0.5, reading(slice(None), math.inf, 5), id="the lidar dies"),
        pytest.param((-1, 0, 0), -0.4, reading(REAR, 4.0), id="the rear is masked"),
        pytest.param((0.38, 0.83, 0.27), 0.5, reading([5], 0.0), id="one beam is 0"),
        pytest.param((1.5, 0, 0), 0.1, reading(lambda r: r < 0.25, math.inf), id="blind when near"),
    ],
)
def test_it_hits_nothing(client, pose, speed, fault):
    steps = 90 if speed > 0 else 60
    assert Yard(client, ROOM, pose=pose).drive_for(steps, [speed, 0], fault).least_gap > 0.01


@pytest.mark.parametrize(
    ("ahead", "jump", "goes"), [(0.002, 0, True), (0, -60, True), (4300, 0, False)]
)
def test_clocks(server, ahead, jump, goes):
    def now():
        return 100 + yard.time + jump * (yard.time > 0.5)

    with Client(server.endpoint, deadline=10, clock=now) as client:
        yard = Yard(client, ROOM, pose=(-1.5, 0, 0))
        yard.drive_for(30, [0.4, 0], lambda seen, _: (seen, {"stamp": now() + ahead}))
    assert (yard.pose[0] > -0.5) == goes == any(step.verdict == "safe" for step in yard.steps)


def test_zero_for_no_echo_is_free_space_unless_the_whole_scan_is_zero(run, tmp_path):
    guard = make_guard(run, tmp_path, FILE.replace("81.9", "0").replace("0.25", "0.1"))
    with launch(guard) as server, Client(server.endpoint, deadline=10) as client:
        sound = Yard(client, ROOM, pose=(-1.5, 0, 0)).drive_for(30, [0.4, 0], reading(np.isinf, 0))
        dead = Yard(client, ROOM, pose=(2, 0, 0)).drive_for(30, [0.4, 0], reading(slice(None), 0))
    assert sound.pose[0] > -0.5
    assert dead.least_gap > 0.01
    assert "safe" not in {step.verdict for step in dead.steps}
