"""`training fit --robot` finds a drive that is not as its file says, from logs without a cost."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from bridge import Log, read_robot
from sim.planar.task import planar_task
from training.fit.identify import Windows, identify
from training.fit.unexplained import unexplained
from training.logs.reading import read_logs
from training.logs.track import Track

FILE = Path(__file__).parents[2] / "examples" / "amr.toml"
AMR = read_robot(FILE)
DECLARED = AMR.roles.drive


def wander(drive, seed, steps=600):
    """Yield each observation and command, in a hall whose things are out of the way."""
    world = planar_task(replace(AMR, roles=replace(AMR.roles, drive=drive))).simulator(1)
    world.reset([seed])
    world._contacts = lambda *_: (np.zeros(1, bool), np.zeros(1, bool))
    world._goals += 1e3
    rng = np.random.default_rng(seed)
    for step in range(steps):
        if step % 15 == 0:
            command = rng.uniform(*AMR.action.bounds) * (rng.random(2) < 0.75)
        yield AMR.conform({name: rows[0] for name, rows in world.observe().items()}), command
        world.step(command[None])


def track(drive, seed):
    seen, commands = zip(*wander(drive, seed), strict=True)
    fields = {name: np.array([one[name] for one in seen]) for name in AMR.observation}
    rows = len(commands)
    return Track(
        "log",
        AMR,
        0.1 * np.arange(rows),
        fields,
        np.array(commands),
        np.zeros(rows),
        np.ones(rows, bool),
    )


@pytest.mark.parametrize(
    "change", [{}, {"braking": 0.75}, {"latency": 0.3, "turn_gain": 0.8}, {"lag": 0.25}]
)
def test_it_finds_what_differs_and_leaves_the_rest(change):
    torch.manual_seed(0)
    real = replace(DECLARED, **change)
    found, _ = identify(DECLARED, *(Windows.of([track(real, seed)]) for seed in (0, 1)))
    for name in ("braking", "acceleration", "turn_acceleration", "speed_gain", "turn_gain"):
        assert getattr(found, name) == pytest.approx(getattr(real, name), rel=0.12)
    assert (found.latency, found.lag) == pytest.approx((real.latency, real.lag), abs=0.04)


def test_only_costs_far_from_any_return_are_left_to_learn():
    log = track(DECLARED, 0)
    log.observation["scan"][:], log.cost[5::10] = np.inf, 1
    assert unexplained([log])[0].cost.sum() == 60
    log.observation["scan"][:, 270] = 0.12
    assert unexplained([log]) is None


def test_a_csv_file_needs_only_its_columns_named(tmp_path):
    rows = [
        [0.1 * i, *u, *o["twist"], *o["pose"], *o["scan"][::2]]
        for i, (o, u) in enumerate(wander(DECLARED, 0, 20))
    ]
    header = ",".join(["t,v,w,vx,vy,wz,x,y,yaw", *(f"r{i}" for i in range(271))])
    np.savetxt(tmp_path / "a.csv", rows, delimiter=",", header=header, comments="")
    (columns := tmp_path / "columns.toml").write_text(
        'time = "t"\n[action]\nwz = "w"\nvx = "v"\n'
        '[fields]\ntwist = ["vx", "vy", "wz"]\npose = ["x", "y", "yaw"]\nscan = "r*"\n'
    )
    [read] = read_logs([tmp_path / "a.csv"], columns, AMR)
    np.testing.assert_allclose(read.action, np.array(rows)[:, 1:3])
    np.testing.assert_allclose(read.observation["scan"][:, ::2], np.array(rows)[:, 9:])


def test_fit_and_review(run, tmp_path):
    with Log(path := tmp_path / "a.mcap", replace(AMR, name="another name")) as log:
        for step, (seen, command) in enumerate(wander(replace(DECLARED, braking=0.75), 0)):
            log.write(seen, command, stamp=0.1 * step)
    guard = tmp_path / "guard.onnx"
    about = json.loads(run("training", "fit", path, "--robot", FILE, "-o", guard, "--json").stdout)
    assert about["trusted"]
    assert about["robot"]["roles"]["drive"]["braking"] == pytest.approx(0.75, rel=0.1)
    assert about["calibration"]["motion"][3]["p95"] < 0.03
    assert (
        run("training", "review", path, "--policy", guard, "-o", tmp_path / "r.html").returncode
        == 0
    )
    assert "as the guard saw it" in (tmp_path / "r.html").read_text()
