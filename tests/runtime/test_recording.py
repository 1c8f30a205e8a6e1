import json
import math
import resource
import threading
import time

import pytest
from mcap.reader import NonSeekingReader

from bridge import Client, ForestallError, recording
from bridge.launch import launch
from bridge.recording.mcap_file import McapFile
from bridge.remote import Remote
from sim.evaluation.drive import connect, play
from sim.plant import Plant
from sim.tasks import POINT_GOAL

SHIPPED = "ites-point-goal"


def rows(path):
    return [row for _, row in recording.read(path)]


def replay(run, path, *options):
    result = run("runtime", "replay", path, "--json", *options)
    return result.returncode, json.loads(result.stdout)


def test_both_recordings_replay_exactly_and_another_mode_differs(run, tmp_path):
    plant = Plant(POINT_GOAL, action_delay=0.06)
    with launch(SHIPPED, "--record", str(tmp_path / "server.mcap")) as server:
        options = {"action_delay": 0.06, "record": tmp_path / "client.mcap"}
        with connect(Remote(server.endpoint), plant, **options) as client:
            interventions = sum(moment.step.intervened for moment in play(client, plant, seed=1))
    assert interventions > 0
    for name in ("server.mcap", "client.mcap"):
        status, report = replay(run, tmp_path / name, "--policy", SHIPPED)
        assert (status, report["steps"], report["differing"]) == (0, 500, 0)
    status, report = replay(run, tmp_path / "server.mcap", "--policy", SHIPPED, "--shield", "off")
    assert status == 1
    assert report["first_differences"][0]["recorded"] != report["first_differences"][0]["replayed"]


def test_the_client_records_fallbacks_as_strict_json(run, toy_server, toy_file, toy_sees, tmp_path):
    with Client(toy_server.endpoint, deadline=10, record=tmp_path / "r.mcap") as client:
        observation = toy_sees(brightness=9)
        client.act(observation, applied=[3, 4], cost=2)
        observation["image"][:] = 0  # As a camera driver reuses its buffer.
        client.act(toy_sees(echo=math.nan))
        client.act(toy_sees())

    with (tmp_path / "r.mcap").open("rb") as file:
        messages = list(NonSeekingReader(file, validate_crcs=True).iter_messages())
    schema, channel, _ = messages[0]
    first, second, _ = (json.loads(m.data, parse_constant=pytest.fail) for *_, m in messages)
    assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
    assert set(first) <= set(json.loads(schema.data)["properties"])
    assert (first["applied"], first["cost"]) == ([3, 4], 2)
    assert (second["fallback"], second["reason"]) == (True, "non_finite_input")
    assert rows(tmp_path / "r.mcap")[0]["observation"]["image"].min() == 9
    _, report = replay(run, tmp_path / "r.mcap", "--policy", toy_file)
    assert (report["steps"], report["fallbacks"], report["differing"]) == (2, 1, 0)


def test_it_never_overwrites_and_a_restart_goes_on_beside(
    refusal, toy_file, toy_server, toy_sees, tmp_path
):
    (path := tmp_path / "r.mcap").write_text("precious")
    for _ in range(2):
        with (
            launch(toy_file, "--record", str(path)) as server,
            Client(server.endpoint, deadline=10) as client,
        ):
            client.act(toy_sees())
    assert [len(rows(tmp_path / f"r-{number}.mcap")) for number in (2, 3)] == [1, 1]
    with pytest.raises(ForestallError, match="already exists"):
        Client(toy_server.endpoint, record=path)
    assert path.read_text() == "precious"
    assert "recording" in refusal("runtime", "replay", path, "--policy", toy_file)


def test_it_is_readable_after_kill_9_and_wherever_it_is_cut(toy_file, toy_sees, tmp_path):
    path = tmp_path / "r.mcap"
    with (
        launch(toy_file, "--record", str(path)) as server,
        Client(server.endpoint, deadline=10) as client,
    ):
        for _ in range(5):
            client.act(toy_sees())
        give_up = time.monotonic() + 10
        while len(rows(path)) < 5 and time.monotonic() < give_up:
            time.sleep(0.01)
        server.process.kill()
    assert [row["action"][0] for row in rows(path)] == [1, 2, 3, 4, 5]

    whole = path.read_bytes()
    last = whole.rindex(b'{"client"')
    for end in [*range(last - 31, last + 3), len(whole) - 1]:
        path.write_bytes(whole[:end])
        assert len(rows(path)) == 4


def test_a_full_disk_does_not_stop_control(run, toy_file, toy_sees, tmp_path):
    path = tmp_path / "r.mcap"
    with (
        launch(toy_file, "--record", str(path)) as server,
        Client(server.endpoint, deadline=10) as client,
    ):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (60_000, 60_000))
        assert not any(client.act(toy_sees()).fallback for _ in range(50))
        status = run("runtime", "status", "--connect", server.endpoint)
    assert (status.returncode, server.process.returncode) == (1, 0)
    assert "File too large" in status.stdout
    assert 0 < len(rows(path)) < 50


def test_a_stalled_disk_does_not_block_control(toy_server, toy_sees, tmp_path, monkeypatch):
    disk = threading.Event()
    monkeypatch.setattr(McapFile, "add", lambda *_: disk.wait())
    monkeypatch.setattr(recording.writing, "_BACKLOG", 3)
    with Client(toy_server.endpoint, deadline=10, record=tmp_path / "r.mcap") as client:
        assert [client.act(toy_sees()).action[0] for _ in range(9)][-1] == 9
        assert client._recorder.dropped >= 5
        disk.set()


def test_a_newer_format_is_refused(toy_server, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(recording.rows, "FORMAT", 2)
        Client(toy_server.endpoint, record=tmp_path / "r.mcap").close()
    with pytest.raises(ForestallError, match="upgrade"):
        rows(tmp_path / "r.mcap")
