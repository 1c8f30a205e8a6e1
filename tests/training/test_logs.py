"""Reading logs, cutting them into real motion, and refusing what cannot support a guard."""

import csv
import io
import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from bridge import ForestallError, Log
from bridge.remote import Remote
from examples.rover import make_task
from runtime.policy import Policy
from sim.evaluation.drive import connect
from sim.plant import Plant
from sim.tasks import POINT_GOAL
from training.fit import data
from training.fit.command import FitCommand
from training.fit.learning import find_saturation
from training.fit.settings import FitSettings
from training.logs.reading import read_logs
from training.logs.segments import cut
from training.models.observations import ObservationParser

ROVER = make_task()
COLUMNS = Path(__file__).parents[2] / "examples" / "rover.toml"
HEADER = ["time", "bumper", "left", "right", "vx", "vy", "omega", "x", "y", "yaw"]
HEADER += [f"range_{number}" for number in range(48)]
TIME, COST, LEFT, X = 0, 1, 2, 7


@pytest.fixture(scope="module")
def table():
    """Six minutes of random driving, in which the rover is carried elsewhere every 30 s."""
    plant, rng, rows = Plant(ROVER), np.random.default_rng(0), []
    for step in range(3600):
        if step % 300 == 0 or plant.over:
            plant.reset(step)
            cost = 0.0
        if step % 10 == 0:
            action = rng.uniform(-0.3, 0.6, 2)
        seen = plant.observe()
        rows.append([step / 10, cost, *action, *seen["twist"], *seen["pose"], *seen["ranges"]])
        cost = plant.hold(action)
    return np.round(rows, 4)


def as_text(rows, header=HEADER):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows.tolist()])
    return text.getvalue()


@pytest.fixture
def shapeless(tmp_path):
    """The columns of a rover whose footprint is not given, so that it must learn its hazards."""
    (path := tmp_path / "shapeless.toml").write_text(COLUMNS.read_text().replace("footprint", "#"))
    return path


@pytest.fixture
def read(tmp_path):
    def read_text(text, columns=COLUMNS):
        (path := tmp_path / "log.csv").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        return read_logs([path], columns)[0]

    return read_text


def same(one, other):
    np.testing.assert_equal(one[2:6], other[2:6])


def german(text):
    return text.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "save",
    [
        german,
        lambda text: german(text).replace("-", "\N{MINUS SIGN}"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Run of 3 March, hall B\n\n" + text,
        lambda text: text.replace("\n", "\n\n,,,\n"),
        lambda text: text.upper().replace(",", ", "),
        lambda text: text.replace(",", "\t"),
        lambda text: text + "1.1,0,0.",
        lambda text: "\ufeffsep=;\r\nTime in s;;\r\n" + german(text).title().replace("\n", ";\r\n"),
        lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
    ],
)
def test_a_csv_as_people_save_it_reads_as_the_clean_one(read, table, save):
    clean = read(text := as_text(table[:30]))
    np.testing.assert_array_equal(clean.observation["ranges"], np.float32(table[:30, 10:]))
    assert np.isinf(clean.observation["ranges"]).any()
    same(read(save(text)), clean)


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda text: text.encode("utf-16"), "not UTF-8"),
        (lambda text: text.replace("omega", "w"), "no columns named 'omega'"),
        (lambda text: text.replace("range_7,", "r7,"), "no columns named 'range_7'"),
        (lambda text: text.replace("left", "RIGHT,left"), "2 columns named 'right'"),
        (lambda text: text.replace("time", "t"), "no header with the columns 'time'"),
        (lambda text: text.replace("\n0.2,", "\n0.2 s,"), "line 4, has '0.2 s' under 'time'"),
        (lambda text: text.replace("\n0.2,", "\n"), "line 4, does not have the header's 58"),
        (lambda text: text.replace(".", ","), "line 2, does not have the header's 58"),
        (lambda text: german(text).replace("\n0,2;", "\n1.000;"), "line 4, has '1.000'"),
    ],
)
def test_an_unreadable_or_ambiguous_csv_is_named_with_the_cause(read, table, save, cause):
    with pytest.raises(ForestallError, match=cause):
        read(save(as_text(table[:30])))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("control_period", "period", "unexpected key 'period'"),
        ('time = "time"', "", "missing 1 required key: 'time'"),
        ('speed = "twist"', 'speed = "velocity"', "roles.speed names 'velocity'"),
        ('"y", "yaw"]', '"y"]', r"roles.pose names 'pose', which has shape \(2,\)"),
        ("high = 0.6 }", "high = 0,6 }", "line"),
    ],
)
def test_a_wrong_toml_is_named_with_the_cause(read, table, tmp_path, old, new, cause):
    (columns := tmp_path / "robot.toml").write_text(COLUMNS.read_text().replace(old, new))
    with pytest.raises(ForestallError, match=f"robot.toml.*{cause}"):
        read(as_text(table[:5]), columns)


def test_a_log_from_bridge_reads_as_the_same_csv_does(read, table, tmp_path):
    expected = read(as_text(table[:1500]))
    with Log(tmp_path / "log.mcap", expected.robot) as log:
        for row, (stamp, cost, *action) in enumerate(table[:1500, :4]):
            log.write(expected.observed(row), action, cost=cost > 0, stamp=stamp)
    (track,) = read_logs([tmp_path / "log.mcap"] * 2, None)
    assert track.robot == expected.robot
    np.testing.assert_allclose(track.action, expected.action, atol=1e-7)
    np.testing.assert_array_equal([track.stamp, track.cost], [expected.stamp, expected.cost])
    seen = [ObservationParser(ROVER).view(data.observed(one)) for one in (track, expected)]
    torch.testing.assert_close(*seen, rtol=0, atol=0)


@pytest.mark.parametrize("delay", [0.0, 0.08])
def test_a_served_recording_gives_the_actions_that_really_ran(server, tmp_path, delay):
    plant, ran, applied = Plant(POINT_GOAL, delay), [], None
    plant.reset(0)
    options = {"action_delay": delay, "record": tmp_path / "r.mcap"}
    with connect(Remote(server.endpoint), plant, **options) as client:
        for decision in range(30):
            # The lidar is slower than the loop.
            stamp = dict.fromkeys(client.spec.observation, plant.time())
            stamp["hazards_lidar"] -= decision % 2 * 0.04
            action = client.act(plant.observe(), applied=applied, stamp=stamp, cost=0).action
            applied = np.array([0, decision / 30]) if decision > 20 and not delay else None
            ran.append(action if applied is None else applied)
            plant.hold(ran[-1])
    (track,) = read_logs([tmp_path / "r.mcap"], None)
    (segment,), _ = cut([track], data.guarded_robot(track))
    lag = round(delay / 0.04)
    np.testing.assert_allclose(segment.action[lag:-1], ran[: 29 - lag], atol=1e-6)


def test_gaps_and_jumps_are_never_learned_as_motion(read, table, shapeless):
    rows = table.copy()
    rows[1000:, X] += 0.1
    here, quarter_turn = rows[2000, X : X + 2].copy(), np.array([[0, 1], [-1, 0]])
    rows[2000:, X : X + 2] = here + (rows[2000:, X : X + 2] - here) @ quarter_turn
    rows[2000:, X + 2] += np.pi / 2
    rows[2500, -1] = math.nan
    rows[:, X] += 4e6  # As far as a map projection's origin.
    track = read(as_text(np.delete(rows, [500, 1501, 1502], axis=0)), shapeless)
    segments, splits = cut([track], data.guarded_robot(track))
    starts = {round(10 * segment.stamp[0]) for segment in segments}
    assert {300, 501, 1000, 1503, 2000, 2501} <= starts
    assert (splits["gaps"], splits["rows without 'ranges'"]) == (2, 1)
    carried = np.linalg.norm(np.diff(table[:, X : X + 2], axis=0), axis=1) > 0.1
    assert splits["pose jumps"] == carried.sum() + 2
    motion = data.free_steps(data.hold_out(segments, 200)[0], ObservationParser(ROVER))["motion"]
    assert 0.05 < motion[:, :2].norm(dim=1).max() < 0.061
    assert motion[:, 2].abs().max() < 0.3


def with_column(index, values):
    def change(rows):
        rows[:, index] = values(rows[:, index])
        return rows

    return change


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[:2000], "too little data: 1,9.. usable steps"),
        (with_column(COST, np.zeros_like), "no unsafe examples"),
        (with_column(COST, np.ones_like), "too few safe examples"),
        (with_column(COST, lambda cost: cost * (np.arange(3600) < 600)), "too few unsafe examples"),
        (with_column(COST, lambda cost: cost * math.nan), "3,600 rows without the cost"),
        (lambda rows: np.vstack([rows[:3000], rows[3000::2]]), "mixed rates: 8% .* every 0.2 s"),
        (with_column(TIME, lambda time: 1000 * time), "every 100 s.* right unit"),
        (with_column(LEFT, lambda left: 100 * left), "the action 'left' at .* outside"),
        (with_column(X + 2, np.degrees), "'pose' moves"),
    ],
)
def test_data_that_cannot_support_a_guard_is_refused(table, shapeless, tmp_path, change, cause):
    (log := tmp_path / "log.csv").write_text(as_text(change(table.copy())))
    with pytest.raises(ForestallError, match=re.compile(cause)):
        FitCommand((log,), tmp_path / "guard.onnx", columns=shapeless)()
    assert not (tmp_path / "guard.onnx").exists()


def test_hazards_are_learned_from_costs_where_the_footprint_is_not_given(
    table, shapeless, tmp_path
):
    (log := tmp_path / "log.csv").write_text(as_text(table))
    FitCommand(
        (log,), guard := tmp_path / "guard.onnx", FitSettings(updates=600), columns=shapeless
    )()
    metadata = Policy(guard).metadata
    assert metadata.training["solid"]
    assert "obstacles" not in metadata.abilities
    assert metadata.calibration["by_horizon"][0]["miss_rate"] < 0.1


def test_an_actuators_saturation_is_found_from_its_effect():
    actions, body = 2 * torch.rand(4000, 2) - 1, torch.randn(4000, 2)
    effect = actions.clamp(torch.tensor([-0.05, -1]), torch.tensor([0.05, 1])) * torch.tensor(
        [20, 1]
    )
    steps = {"body": body, "action": actions, "next_body": 0.9 * body + 0.1 * effect}
    assert find_saturation(POINT_GOAL.robot, steps) == pytest.approx((0.05, 1.0), rel=0.1)


def test_a_file_without_a_line_end_is_refused_unread(tmp_path):
    with (path := tmp_path / "log.csv").open("wb") as file:
        file.truncate(2 << 30)
    with pytest.raises(ForestallError, match="a line of over 1,048,576 characters"):
        read_logs([path], COLUMNS)
