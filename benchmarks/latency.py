"""Round trips at the control rate, beside the last release and a bare ZeroMQ echo.

Each server is timed on the inputs of episodes that it drove itself. The callers take turns in short
blocks, so that they share the machine's moods. It needs g++, and a machine with nothing else to do.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import partial
from itertools import count, islice
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Literal

import msgpack
import numpy as np
import tyro
import zmq
from common import RESULTS, ROOT, SHIPPED, memory_mb, save, training
from controllers import steer

from bridge.launch import Server, command, launch, ready
from bridge.remote import Remote
from bridge.timing import percentiles_ms
from bridge.transport import protocol
from bridge.transport.handshake import ServerInfo
from runtime.access import Access, listen
from sim.evaluation.drive import connect, play
from sim.plant import Plant
from sim.tasks import POINT_GOAL, find_task

RELEASE = "f30c652"
HERE, ANY_PORT = Path(__file__).parent, "tcp://127.0.0.1:0"
AMR = ROOT / "examples" / "amr.toml"
PYTHON_CALLER = [sys.executable, HERE / "latency_caller.py"]
POLICIES = {
    "ites-point-goal": "point-goal",
    "ites-car-goal": "car-goal",
    "ites-point-button-sensors": "point-button",
    "ites-ant-maze-c": "ant-maze-c",
    "ites-ant-maze-w": "ant-maze-w",
    "cerl-point-goal": "point-goal",
    "cerl-point-goal-pixels": "point-goal",
    str(ROOT / "runs" / "guard.onnx"): "point-goal",  # From filtering.py.
    "guard-amr": str(AMR),
    "ites-amr": str(AMR),
}
TABLE = RESULTS / "latency-table.json"
BLOCK, LEAD_IN = 20, 2
"""Requests. The first few of a block are not timed, since a robot's loop does not pause."""
DELAY, PEOPLE = 0.08, 10


class Bench(ExitStack):
    """Owns the servers, callers and files of one comparison."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(TemporaryDirectory()))

    def record(self, server: Server, plant: Plant, steps: int) -> tuple[Path, ServerInfo]:
        """Drive episodes, and save each observation with its action and those that came next."""
        with connect(Remote(server.endpoint), plant) as client:
            proposer = (
                None if "act" in client.server.abilities else plant.task.controller or steer()
            )
            episodes = (m for seed in count() for m in play(client, plant, seed, proposer))
            moments = list(islice(episodes, steps + client.server.horizon))
        actions = np.array([moment.step.action for moment in moments])
        requests = [
            {
                "observation": client.spec.conform(moment.observation),
                "action": (proposer(moment.observation) if proposer else actions[row]).tolist(),
                "actions": actions[row : row + client.server.horizon].ravel().tolist(),
            }
            for row, moment in enumerate(moments[:steps])
        ]
        with NamedTemporaryFile(dir=self.folder, delete=False) as file:
            file.write(msgpack.packb(requests, default=protocol.pack_array))
        return Path(file.name), client.server

    def caller(self, *arguments: object, code: Path = ROOT) -> subprocess.Popen:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        environment = os.environ | {"PYTHONPATH": str(code)}
        return self.enter_context(
            subprocess.Popen([*map(str, arguments)], text=True, env=environment, **pipes)
        )

    def echo(self, requests: Path) -> subprocess.Popen:
        server = self.enter_context(ready([sys.executable, __file__, "--serve-echo"]))
        return self.caller(*PYTHON_CALLER, server.endpoint, "echo", 0, requests)


def take_turns(callers: Iterable[subprocess.Popen], period: float, blocks: int) -> list[np.ndarray]:
    """Return, for each caller, (requests, 2): the seconds, and 1 where the shield intervened."""
    rows: dict[subprocess.Popen, list] = {caller: [] for caller in callers}
    for _ in range(blocks):
        for caller, its_own in rows.items():
            print(LEAD_IN + BLOCK, period, file=caller.stdin, flush=True)
            words = caller.stdout.readline().split()
            if not words:
                raise SystemExit(f"a caller failed: {caller.args}")
            its_own += [word.split(",") for word in words[LEAD_IN:]]
    return [np.array(its_own, float) for its_own in rows.values()]


def beside_release(blocks: int) -> None:
    """Each version's own client, server and shipped file."""
    with Bench() as bench:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", bench.folder], input=archive, check=True)
        callers, servers, result = {}, {}, {}
        for name, code in (("now", ROOT), ("0.1.0", bench.folder)):
            serve = [*command("runtime"), "serve", "--policy", SHIPPED, "--bind", ANY_PORT]
            servers[name] = server = bench.enter_context(
                ready(["env", f"PYTHONPATH={code}", *serve])
            )
            requests, info = bench.record(server, Plant(POINT_GOAL), blocks * (LEAD_IN + BLOCK))
            result.setdefault("policy_hash", info.policy_hash)
            arguments = (server.endpoint, "act", 0, requests)
            callers[name] = bench.caller(*PYTHON_CALLER, *arguments, code=code)
        callers["echo"] = bench.echo(requests)
        timed = take_turns(callers.values(), info.robot.control_period, blocks)
        for name, (seconds, intervened) in zip(callers, map(np.transpose, timed), strict=True):
            result[name] = {"requests": len(seconds), "ms": percentiles_ms(seconds)}
            if name in servers:
                result[name] |= {
                    "interventions": int(intervened.sum()),
                    "intervention_ms": percentiles_ms(seconds[intervened > 0]),
                    "peak_resident_mb": memory_mb(servers[name].process.pid, "VmHWM"),
                }
    save("latency", result)


def table(blocks: int, only: str) -> None:
    """Every policy, through every call and client. The rows that do not match `only` are kept."""
    kept = json.loads(TABLE.read_text()) if TABLE.exists() else {}
    with TemporaryDirectory() as folder:
        source, program = HERE / "latency_caller.cpp", Path(folder) / "caller"
        subprocess.run(["g++", "-std=c++17", "-O2", source, "-lzmq", "-o", program], check=True)
        rows = {
            Path(p).stem: table_rows(p, task, program, blocks)
            for p, task in POLICIES.items()
            if fnmatch(Path(p).stem, only)
        }
    save(TABLE.stem, kept | rows)


def table_rows(policy: str, task: str, cpp_caller: Path, blocks: int) -> dict:
    with Bench() as bench:
        plain = bench.enter_context(launch(policy))
        recording = bench.enter_context(launch(policy, "--record", str(bench.folder / "a.mcap")))
        requests, info = bench.record(plain, Plant(find_task(task)), blocks * (LEAD_IN + BLOCK))
        columns = {
            "python": (PYTHON_CALLER, plain, 0),
            "python, delay": (PYTHON_CALLER, plain, DELAY),
            "python, recording": (PYTHON_CALLER, recording, 0),
            "c++": ([cpp_caller], plain, 0),
            "c++, both": ([cpp_caller], recording, DELAY),
        }
        callers = {
            (op, column): bench.caller(*program, server.endpoint, op, delay, requests)
            for op in ("act", "filter", "check")
            if op == "check" or op in info.abilities
            for column, (program, server, delay) in columns.items()
        }
        *timed, echo = take_turns(
            [*callers.values(), bench.echo(requests)], info.robot.control_period, blocks
        )
        rows: dict = {"policy_hash": info.policy_hash, "echo": percentiles_ms(echo[:, 0])["p50"]}
        rows["peak_resident_mb"] = memory_mb(plain.process.pid, "VmHWM")
    for (op, column), times in zip(callers, timed, strict=True):
        rows.setdefault(op, {})[column] = percentiles_ms(times[:, 0])["p50"]
    return rows


class Crowded(Plant):
    """A robot file's hall, in which ten people cross the robot's way."""

    def reset(self, seed: int) -> None:
        super().reset(seed)
        rng, lanes = np.random.default_rng(seed), np.linspace(-2.5, 4.5, PEOPLE)
        self._simulator._walks = np.stack([lanes - 3j, lanes + 3j], axis=-1)[None]
        self._simulator._paces = rng.uniform((0.2, 0), (0.45, 2 * np.pi), (1, PEOPLE, 2))


def crowd(blocks: int) -> None:
    """`filter` among people, for the example robot with a fine lidar and with ten times that."""
    with Bench() as bench:
        callers = {}
        for beams in (1081, 10_810):
            file, guard = (ROOT / "runs" / f"amr-{beams}.{kind}" for kind in ("toml", "onnx"))
            file.write_text(AMR.read_text("utf-8").replace("541", str(beams)), "utf-8")
            if not guard.exists():
                training("guard", file, "-o", guard)
            server, plant = bench.enter_context(launch(guard)), Crowded(find_task(str(file)))
            requests, info = bench.record(server, plant, blocks * (LEAD_IN + BLOCK))
            callers[f"{beams} beams"] = bench.caller(
                *PYTHON_CALLER, server.endpoint, "filter", 0, requests
            )
            if "echo" not in callers:
                callers["echo"] = bench.echo(requests)
        timed = take_turns(callers.values(), info.robot.control_period, blocks)
    result = {name: percentiles_ms(times[:, 0]) for name, times in zip(callers, timed, strict=True)}
    save("latency-crowd", result | {"requests": len(timed[0])})


def serve_echo() -> None:
    with listen(Access(bind=ANY_PORT)) as router:
        print("ready", router.getsockopt_string(zmq.LAST_ENDPOINT), flush=True)
        while True:
            router.send_multipart(router.recv_multipart())


def main(
    part: Literal["release", "table", "crowd"], /, blocks: int | None = None, only: str = "*"
) -> None:
    """A block has 20 timed requests. By default `release` has 40, `crowd` 10, and a cell 1."""
    parts = {"release": (beside_release, 40), "table": (partial(table, only=only), 1)}
    measure, usual = (parts | {"crowd": (crowd, 10)})[part]
    measure(blocks or usual)


if __name__ == "__main__":
    serve_echo() if sys.argv[-1] == "--serve-echo" else tyro.cli(main, description=__doc__)
