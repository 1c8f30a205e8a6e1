"""Bags that the tests write themselves, and logs as messy as real ones."""

import math
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from shapely import box
from yard import Yard

from bridge import ForestallError, read_robot
from training.fit.describe import DescribeCommand
from training.logs.reading import read_logs
from training.logs.segments import cut
from training.logs.streams import regular
from training.logs.track import Track

AMR = read_robot(Path(__file__).parents[2] / "examples" / "amr.toml")
SCAN = replace(AMR.roles.scan, mount=(0.2, 0.1, math.pi / 2))
EPOCH, BEAMS = 1.7e9, 181
ROOM = [box(-7, -6, -6.9, 6), box(6, -6, 6.1, 6), box(-7, -5.1, 6, -5), box(-7, 4, 6, 4.1)]
ROOM += [box(4, 2, 5, 3), box(-6, -4, -5.5, -1), box(-3, 3, -1, 4)]


def with_scan(scan):
    return replace(AMR, roles=replace(AMR.roles, scan=scan))


@pytest.fixture(scope="module")
def truth():
    """40 s at 50 Hz: time, command, twist and pose, and a scan at every tenth row."""
    spec = replace(with_scan(SCAN), control_period=0.02)
    yard = Yard(type("Client", (), {"spec": spec, "reset": lambda: None}), pose=(0, -1, 0))
    rng, rows, scans = np.random.default_rng(0), [], {}
    for row in range(2000):
        if row % 75 == 0:
            command = rng.uniform((-0.3, -0.4), (0.7, 1.2)) * (rng.random(2) < 0.85)
        rows.append([yard.time, *command, *yard.twist, *yard.pose])
        if row % 10 == 0:
            yard.solids = ROOM
            scans[row], yard.solids = yard.ranges(SCAN, BEAMS) + rng.normal(0, 0.01, BEAMS), []
        yard.move(command)
    return np.array(rows), scans


def write_bag(path, truth, twist_scale=1.0, extra=(), scan_offset=0.0):
    """Odometry at about 17 Hz with jitter, scans at 5 Hz, and commands only as they change."""
    (rows, scans), first = truth, path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if first else Stores.ROS2_HUMBLE)
    storage = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3

    def new(kind, *values):
        return store.types[kind.replace("/", "/msg/")](*values)

    def header(time, frame):
        stamp = new(
            "builtin_interfaces/Time", *divmod(round(1e9 * time) + int(EPOCH) * 10**9, 10**9)
        )
        return new("std_msgs/Header", *[0] * first, stamp, frame)

    def twist(vx, wz):
        return new(
            "geometry_msgs/Twist",
            *(new("geometry_msgs/Vector3", *v) for v in ((vx, 0, 0), (0, 0, wz))),
        )

    def odometry(time, vx, wz, x, y, yaw):
        turn = new("geometry_msgs/Quaternion", 0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
        pose = new("geometry_msgs/Pose", new("geometry_msgs/Point", x, y, 0), turn)
        pose = new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        moving = new("geometry_msgs/TwistWithCovariance", twist(vx, wz), np.zeros(36))
        return new("nav_msgs/Odometry", header(time, "odom"), "base_link", pose, moving)

    rng, topics = np.random.default_rng(0), {}
    opened = (
        rosbag1.Writer(path) if first else rosbag2.Writer(path, version=9, storage_plugin=storage)
    )
    with opened as writer:

        def write(topic, time, message):
            kind = message.__msgtype__
            if topic not in topics:
                topics[topic] = writer.add_connection(topic, kind, typestore=store)
            data = (store.serialize_ros1 if first else store.serialize_cdr)(message, kind)
            writer.write(topics[topic], round(1e9 * (time + 0.002)) + int(EPOCH) * 10**9, data)

        for row, (time, v, w, vx, _, wz, *pose) in enumerate(rows):
            if row % 75 == 0:
                write("/base/cmd", time, twist(v, w))
            if row == 0 or (row % 3 == 0 and rng.random() < 0.9):
                spike = 1975.0 if row == 300 else vx
                write("/odom", time, odometry(time, twist_scale * spike, twist_scale * wz, *pose))
            for topic in ("/front/laser", *extra) if row in scans else ():
                ranges = np.float32(np.where(np.isinf(scans[row]), 81.9, scans[row]))
                facts = (
                    SCAN.start,
                    SCAN.end,
                    0.026,
                    0.0,
                    0.2,
                    0.05,
                    7.0,
                    np.where(ranges > 7, np.float32(81.9), ranges),
                    ranges[:0],
                )
                write(
                    topic,
                    time,
                    new("sensor_msgs/LaserScan", header(time + scan_offset, "laser"), *facts),
                )
    return path


@pytest.fixture(scope="module")
def robot():
    return with_scan(replace(SCAN, no_echo=81.9))


@pytest.fixture(scope="module")
def bag(truth, tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("bags") / "a.bag", truth)


def assert_true_to(truth, track, twist_error=0.06):
    rows = truth[0][np.rint((track.stamp - EPOCH) / 0.02).astype(int)]
    assert len(rows) > 390
    np.testing.assert_allclose(track.observation["pose"], rows[:, 6:], atol=0.02)
    assert np.quantile(np.abs(track.observation["twist"] - rows[:, 3:6]), 0.99) < twist_error
    assert np.abs(track.observation["twist"]).max() < 1.5
    assert np.quantile(np.abs(track.action - rows[:, 1:3]), 0.9) < 0.01
    assert track.scan_ages["scan"].max() < 0.21


def test_every_form_of_bag_gives_the_same_track(truth, robot, bag, tmp_path):
    folders = [write_bag(tmp_path / name, truth) for name in ("sqlite", "mcap")]
    files = [next(folders[0].glob("*.db3")), next(folders[1].glob("*.mcap"))]
    [first], *others = (read_logs([path], None, robot) for path in (bag, *folders, *files))
    assert_true_to(truth, first)
    for [other] in others:
        np.testing.assert_equal(other[2:], first[2:])
    assert [len(segment.stamp) for segment in cut([first], robot)[0]] == [len(first.stamp)]


def test_speeds_that_are_always_0_are_taken_from_the_poses(truth, robot, tmp_path):
    [track] = read_logs([write_bag(tmp_path / "a.bag", truth, twist_scale=0)], None, robot)
    assert_true_to(truth, track, twist_error=0.15)


def test_it_asks_only_where_a_type_has_several_topics(truth, robot, tmp_path):
    path = write_bag(tmp_path / "a.bag", truth, extra=["/filtered"])
    with pytest.raises(ForestallError, match="/filtered, /front/laser; choose with --topics scan"):
        read_logs([path], None, robot)
    assert_true_to(truth, *read_logs([path], None, robot, [("scan", "filtered")]))


def test_what_cannot_be_read_is_named(truth, robot, bag, tmp_path):
    (cut_short := tmp_path / "cut.bag").write_bytes(bag.read_bytes()[:50_000])
    for path, described, cause in [
        (bag, None, "needs a robot file"),
        (bag, with_scan(replace(SCAN, end=1.0)), "to 2.35619 rad, but the robot file says .* 1.0"),
        (cut_short, robot, "cut.bag is damaged"),
        (write_bag(tmp_path / "a.bag", truth, scan_offset=4300), robot, "on one clock"),
    ]:
        with pytest.raises(ForestallError, match=cause):
            read_logs([path], None, described)


@pytest.mark.parametrize(
    "wrong",
    [
        {"mount": (0.2, 0.1, -math.pi / 2)},
        {"mount": (0.2, 0.1, 1.3)},
        {"mount": (-0.3, 0.1, math.pi / 2)},
        {"start": SCAN.end, "end": SCAN.start},
        {"start": -math.pi, "end": math.pi},
    ],
)
def test_a_wrong_mounting_is_refused_with_the_one_that_fits(robot, bag, wrong):
    [track], declared = read_logs([bag], None, robot), with_scan(replace(robot.roles.scan, **wrong))
    fits = r"pose = \[0.[12]\d?, 0.[01]\d?, 1.5\d\], angle_min = -2.356. and angle_max = 2.356"
    with pytest.raises(ForestallError, match=fits):
        cut([track], declared)


def test_describe_finds_the_lidar_and_leaves_the_footprint_to_the_user(bag, tmp_path):
    DescribeCommand(bag, file := tmp_path / "robot.toml")()
    with pytest.raises(ForestallError, match="either footprint or radius"):
        read_robot(file)
    with pytest.raises(ForestallError, match="name a new file"):
        DescribeCommand(bag, file)()
    file.write_text(file.read_text().replace("# radius", "radius"))
    roles = read_robot(file).roles
    assert roles.scan.mount == pytest.approx(SCAN.mount, abs=0.06)
    assert (roles.scan.no_echo, roles.drive.kind) == (81.9, "differential")
    assert (roles.drive.braking, roles.drive.latency) == pytest.approx((1.5, 0.1), rel=0.35)


@pytest.fixture
def read_csv(truth, tmp_path):
    def read(scan_cells):
        """Jittery rows, with ISO times, a row of units, and commands beyond the limits."""
        lines = [",".join(["t,v,w,vx,wz,x,y,yaw", *(f"r{i}" for i in range(BEAMS))])]
        lines.append(",".join(["UTC,m/s,1/s,m/s,rad/s,m,m,rad", *["m"] * BEAMS]))
        for row in 5 * np.arange(400) + np.arange(400) % 2 * np.random.default_rng(0).choice(
            [-1, 1], 400
        ):
            time, v, w, vx, _, wz, *pose = truth[0][row]
            when = datetime.fromtimestamp(EPOCH + time, UTC).isoformat()
            speeds = (19.9 if row == 500 else v, w, "" if row == 700 else vx, wz)
            lines.append(",".join(map(str, [when, *speeds, *pose, *scan_cells(row)])))
        (tmp_path / "a.csv").write_text("\n".join(lines))
        (columns := tmp_path / "columns.toml").write_text(
            'time = "t"\n[action]\nvx = "v"\nwz = "w"\n'
            '[fields]\ntwist = ["vx", 0, "wz"]\npose = ["x", "y", "yaw"]\nscan = "r*"\n'
        )
        return read_logs([tmp_path / "a.csv"], columns, with_scan(SCAN))

    return read


def test_a_messy_table_loses_no_step(truth, read_csv):
    [track] = read_csv(lambda row: truth[1].get(row, [""] * BEAMS))
    assert_true_to(truth, track)
    assert len(cut([track], with_scan(SCAN))[0]) == 1


def test_a_scan_that_is_repeated_for_a_second_is_refused(truth, read_csv):
    with pytest.raises(ForestallError, match=r"new 'scan' only every (1|0\.9\d) s"):
        read_csv(lambda row: truth[1][row // 50 * 50])


def test_commands_that_fall_silent_are_unknown_and_a_sparse_cost_stays_where_it_is():
    times = 0.1 * np.arange(60)
    fields = {"twist": np.ones((60, 3)) * (0.1, 0, 0), "pose": times[:, None] * (0.1, 0, 0)}
    fields["scan"] = np.ones((60, 541)) + times[:, None]
    commands, cost = np.full((60, 2), 0.1), np.full(60, np.nan)
    commands[20:40], cost[50] = np.nan, 1
    [track] = regular(Track("log", AMR, times, fields, commands, cost, times > 0))
    assert np.flatnonzero(track.cost).tolist() == [50]
    assert np.isnan(track.action[26:39]).all()
    assert np.isfinite(np.delete(track.action, range(24, 40), axis=0)).all()
