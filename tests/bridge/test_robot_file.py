"""The robot file, as people type and save it."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bridge import DescriptionError, RobotSpec, Roles, Scan, read_robot
from bridge.spec import to_dict

FILE = Path(__file__).parents[2] / "examples" / "amr.toml"
TEXT, AMR = FILE.read_text(encoding="utf-8"), read_robot(FILE)
CORNERS = "[[0.3, 0.225], [-0.3, 0.225], [-0.3, -0.225], [0.3, -0.225]]"


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (path := tmp_path / "robot.toml").write_bytes(text.encode(encoding))
        return read_robot(path)

    return read_text


def test_it_gives_the_observation_and_the_action():
    assert {name: field.shape for name, field in AMR.observation.items()} == {
        "twist": (3,),
        "pose": (3,),
        "scan": (541,),
    }
    assert (AMR.action.low, AMR.action.high) == ((-0.3, -1.5), (1.0, 1.5))
    assert read_robot(FILE.with_name("omni.toml"), goal=True).action.names == ("vx", "vy", "wz")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("# An", "\ufeff# An"),
        ("speed = 1.0 ", "speed = 1 "),
        ("beams = 541", "beams = 541.0"),
        ("[0.3, -0.225]]", "[0.3, -0.225], [0.3, 0.225],]"),
    ],
)
def test_other_ways_to_write_it_give_the_same_robot(read, old, new):
    assert old in TEXT
    assert read(TEXT.replace(old, new)) == AMR


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("braking", "breaking", r"\[drive\], there is no key 'breaking'; did you mean braking"),
        ("range_max", "max_range", r"\[lidar.scan\], there is no key 'max_range'"),
        ("[lidar.scan]", "[lidar]", r"each as in \[lidar.scan\]"),
        ("angle_min = -2.35619", "angle_min = -135", "angle_min.*degrees.*-2.35619"),
        ("[0.2, 0.0, 0.0]", "[0.2, 0.0, 180]", "degrees"),
        ("turn_rate = 1.5", "turn_rate = 90", "turn_rate is 90.*not degrees"),
        ("latency = 0.1", "latency = 100", "latency is 100"),
        ("latency = 0.1", "", "latency must be given"),
        ("speed = 1.0 ", 'speed = "1.0" ', "speed must be a number"),
        ("speed = 1.0 ", "speed = 1,0 ", "not valid TOML.*line 8"),
        ("speed = 1.0 ", "speed = nan ", "speed must be a number"),
        ('"differential" ', '"ackermann" ', "kind must be"),
        ("control_period = 0.1", "control_period = 10", "control_period must be"),
        ("range_max = 10.0", "range_max = 10000", "in metres"),
        (CORNERS, "[[0.3, 0.2], [-0.3, -0.2], [-0.3, 0.2], [0.3, -0.2]]", "crosses itself"),
        (CORNERS, "[[300, 225], [-300, 225], [0, -225]]", "in metres"),
        (CORNERS, "[[0, 0], [1, 1], [2, 2]]", "no area"),
        (CORNERS, f'"{CORNERS}"', "without quotes"),
        ("# or: radius", "\nradius", "either footprint or radius"),
    ],
)
def test_a_mistake_is_named(read, old, new, message):
    assert old in TEXT
    with pytest.raises(DescriptionError, match=message):
        read(TEXT.replace(old, new))


def test_another_encoding_or_a_huge_file_is_refused(read):
    with pytest.raises(DescriptionError, match="save it as UTF-8"):
        read(TEXT, "utf-16")
    with pytest.raises(DescriptionError, match="larger than 1 MB"):
        read(TEXT + "#" * 2**20)


def test_a_description_survives_json_and_a_plain_one_gains_no_keys(read):
    robot = read(TEXT + "no_echo = nan\nmasked = [[1.0, 1.2]]\n")
    assert RobotSpec.from_dict(json.loads(json.dumps(to_dict(robot), allow_nan=False))) == robot
    plain = to_dict(Roles("twist", scan=Scan("scan", 3.0)))
    assert list(plain) == ["speed", "body", "pose", "goal", "scan", "up", "sensors", "rings"]
    assert list(plain["scan"]) == ["field", "max_range", "start", "offset", "gain"]


def test_a_partial_scan_needs_a_footprint():
    roles = Roles("twist", pose="pose", scan=AMR.roles.scan)
    with pytest.raises(DescriptionError, match=r"needs roles\.footprint"):
        replace(AMR, roles=roles).check()


@pytest.mark.parametrize("beams", [36, 540, 542, 2161])
def test_another_number_of_beams_spans_the_same_angles_and_loses_no_leg(beams):
    for beam in (0, beams // 3, beams - 1):
        readings = np.full(beams, math.inf)
        readings[[beam - 1, beam]] = 0.0, 1.5
        scan = AMR.conform({"twist": [0, 0, 0], "pose": [0, 0, 0], "scan": readings})["scan"]
        bearing = AMR.roles.scan.bearings(beams)[beam]
        found = AMR.roles.scan.bearings(541)[scan == 1.5]
        assert np.abs(found - bearing).min() < 0.005
