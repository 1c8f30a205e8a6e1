import json
import os
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest
import zmq

from bridge import Client, ForestallError, UnreachableError
from bridge.launch import command, launch
from bridge.transport import endpoints, keys, protocol
from runtime.access import Access
from runtime.policy import Policy, locate


def test_the_default_is_loopback():
    assert Access().bind == "tcp://127.0.0.1:5555"


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "127.0.0.1.example"])
def test_what_may_reach_beyond_loopback_is_not_local(host):
    assert not endpoints.is_local(f"tcp://{host}:5555")


def test_it_does_not_listen_beyond_loopback_unasked(refusal, toy_file):
    assert "--insecure" in refusal("runtime", "serve", "--policy", toy_file, "--bind", "tcp://*:0")


@pytest.mark.parametrize("bind", ["5555", "127.0.0.1:5555", "tcp://127.0.0.1:99999"])
def test_a_malformed_endpoint_gets_one_line(refusal, toy_file, bind):
    assert "not an endpoint" in refusal("runtime", "serve", "--policy", toy_file, "--bind", bind)


def test_a_busy_port_gets_one_line(refusal, toy_file, toy_server):
    line = refusal("runtime", "serve", "--policy", toy_file, "--bind", toy_server.endpoint)
    assert "already in use" in line


def test_an_ipc_path_is_never_taken_from_its_owner(refusal, toy_file, tmp_path):
    notes, live = tmp_path / "notes", tmp_path / "live"
    notes.write_text("mine")
    with launch(toy_file, bind=f"ipc://{live}") as server:
        for path in (notes, live):
            assert "in use" in refusal(
                "runtime", "serve", "--policy", toy_file, "--bind", f"ipc://{path}"
            )
        Client(server.endpoint).close()
    assert notes.read_text() == "mine"


@pytest.fixture(scope="module")
def keyring(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "robot", "stranger"):
        assert run("runtime", "keygen", folder / name).returncode == 0
    return folder


def test_keys_are_private_and_never_overwritten(refusal, keyring):
    assert stat.S_IMODE((keyring / "robot.key_secret").stat().st_mode) == 0o600
    assert "already exists" in refusal("runtime", "keygen", keyring / "robot")


def test_a_key_file_may_have_been_through_windows(keyring, tmp_path):
    original = keyring / "robot.key"
    (tmp_path / "k").write_bytes(b"\xef\xbb\xbf" + original.read_bytes().replace(b"\n", b"\r\n"))
    assert keys.public_key(tmp_path / "k") == keys.public_key(original)
    (tmp_path / "k").write_text('public-key = "cut short"')
    with pytest.raises(ForestallError, match="not a key file"):
        keys.public_key(tmp_path / "k")
    with pytest.raises(ForestallError, match="no secret key"):
        keys.key_pair(original)


def test_only_listed_clients_get_in(toy_file, keyring, toy_sees):
    def credentials(name):
        return {"key": keyring / f"{name}.key_secret", "server_key": keyring / "server.key"}

    options = ["--key", f"{keyring}/server.key_secret", "--allow", f"{keyring}/robot.key"]
    options += ["--allow", f"{keyring}/server.key", f"{keyring}/server.key"]
    with launch(toy_file, *options) as server:
        for outsider in ({}, credentials("stranger")):
            with pytest.raises(UnreachableError):
                Client(server.endpoint, connect_timeout=0.5, **outsider)
        with Client(server.endpoint, deadline=10, **credentials("robot")) as client:
            assert not client.act(toy_sees()).fallback
    assert server.process.returncode == 0


def test_junk_on_the_socket_does_not_stop_it(toy, toy_server, toy_sees):
    toy.act(toy_sees())
    with zmq.Context() as context, context.socket(zmq.DEALER) as raw:
        raw.linger, raw.rcvtimeo = 0, 10_000
        raw.connect(toy_server.endpoint)
        for frames in ([b""], [b"\x91" * 100_000], [b"a", b"b", b"c"]):
            raw.send_multipart(frames)
            assert protocol.decode(raw.recv())["error"] == "bad_request"
        with raw.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            raw.send(b"0" * (protocol.MAX_BYTES + 1))
            assert monitor.poll(10_000)
            raw.disable_monitor()
    assert toy.act(toy_sees()).action[0] == 2


def test_status(run, toy, toy_server, toy_sees):
    toy.act(toy_sees(risk=0.9))
    result = run("runtime", "status", "--connect", toy_server.endpoint, "--json")
    status = json.loads(result.stdout)
    assert (result.returncode, status["healthy"]) == (0, True)
    assert status["interventions"] >= 1
    assert status["latency_ms"]["max"] >= status["latency_ms"]["p50"] > 0


def test_it_pins_itself_tells_systemd_and_ends_cleanly(toy_file, tmp_path, monkeypatch):
    cpu = max(os.sched_getaffinity(0))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(10)
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        with launch(toy_file, "--cpu", str(cpu)) as server:
            assert systemd.recv(64) == b"READY=1"
            assert os.sched_getaffinity(server.process.pid) == {cpu}
    assert server.process.returncode == 0


def test_an_impossible_cpu_or_priority_gets_one_line(refusal, toy_file):
    assert "--cpu" in refusal("runtime", "serve", "--policy", toy_file, "--cpu", "9999")
    assert "1 to 99" in refusal("runtime", "serve", "--policy", toy_file, "--priority", "100")


def test_it_has_no_worker_threads_and_no_heavy_imports(server, client, scene):
    client.act(scene())
    process = Path("/proc", str(server.process.pid))
    libraries = (process / "maps").read_text()
    assert "onnxruntime" in libraries
    assert "libtorch" not in libraries
    assert "mujoco" not in libraries
    session = Policy(locate("ites-point-goal"))._session.get_session_options()
    assert session.intra_op_num_threads == 1
    assert session.get_session_config_entry("session.intra_op.allow_spinning") == "0"


@pytest.mark.parametrize(("budget", "status"), [("0.001", 1), ("100000", 0)])
def test_latency_exits_by_its_budget(run, server, budget, status):
    options = ["--seconds", "0.6", "--budget-ms", budget, "--max-missed", "1", "--json"]
    result = run(
        "runtime", "latency", "--policy", "ites-point-goal", "--connect", server.endpoint, *options
    )
    report = json.loads(result.stdout)
    assert (result.returncode, report["requests"], report["interventions"]) == (status, 15, 3)
    assert list(report["latency_ms"]) == ["p50", "p99", "p99.9", "max"]


@pytest.mark.parametrize("package", ["runtime", "training"])
def test_onnxruntimes_telemetry_is_off(package, tmp_path):
    """Were it on, it would store a device id in the home folder as it was imported."""
    environment = {"HOME": str(tmp_path)}
    subprocess.run([*command(package), "--help"], env=environment, check=True, capture_output=True)
    assert not list(tmp_path.rglob("deviceid"))


def test_control_is_answered_before_checks_that_came_first(toy_file, toy_sees, toy_robot):
    with (
        launch(toy_file) as server,
        Client(server.endpoint) as client,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as raw,
    ):
        raw.linger, raw.rcvtimeo = 0, 10_000
        raw.connect(server.endpoint)
        raw.send(b"")
        raw.recv()
        request = {"instance": client.server.instance, "after": 0, "actions": [[0, 0]]}
        request["observation"] = toy_robot.conform(toy_sees())
        server.process.send_signal(signal.SIGSTOP)
        for seq, op in enumerate(["check"] * 8 + ["act"], start=1):
            raw.send(protocol.encode(request | {"op": op, "seq": seq, "client": f"{op:16}"}))
        time.sleep(0.2)
        server.process.send_signal(signal.SIGCONT)
        replies = [protocol.decode(raw.recv()) for _ in range(9)]
    assert all("verdict" in reply for reply in replies)
    assert replies[-1]["seq"] == 8


def test_a_risk_that_is_above_one_only_by_rounding_is_no_fault(toy, toy_sees):
    """The toy's shield takes 0.5 off the risk."""
    step = toy.act(toy_sees(risk=1.5000002))
    assert (step.verdict, step.risk, step.fallback) == ("unsafe", 1.0, False)
    assert toy.act(toy_sees(risk=1.6)).reason == "bad_output"
