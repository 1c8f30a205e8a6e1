"""Runs Safety-Gymnasium in worker processes of another Python, and talks to them by pipes."""

import os
import subprocess
import weakref
from collections.abc import Sequence
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from bridge.command import require_extra
from bridge.errors import ForestallError
from bridge.spec import Observation
from bridge.transport import protocol
from sim.plugins import enclosing_run
from sim.scenery import Kind
from sim.task import Simulator, Status

_VARIABLE = "FORESTALL_BENCHMARK_PYTHON"
_ENVIRONMENT = ".venv-safety-gymnasium"
_SIMULATOR = "sim.adapters.benchmark:SafetyGymnasium"
# The benchmark loads its textures again at every reset. Keeping freed memory halves that time.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31)}


def safety_gymnasium(copies: int, name: str) -> Any:
    """Build the simulator in this process if it has the package, and otherwise in workers."""
    try:
        require_extra("safety-gymnasium")
    except ForestallError as error:
        places = (Path(__file__).parents[2], Path.cwd())
        usual = [str(p / _ENVIRONMENT / "bin/python") for p in places if not enclosing_run(p)]
        pythons = [os.environ[_VARIABLE]] if _VARIABLE in os.environ else usual
        if not (python := next(filter(os.path.isfile, pythons), None)):
            raise ForestallError(
                f"{error}, and name that Python in {_VARIABLE}; `make setup` needs neither step"
            ) from None
        return Workers(copies, name, python)
    return resolve_name(_SIMULATOR)(copies, name)


class Workers(Simulator):
    """The copies are shared out among up to one worker for each processor."""

    def __init__(self, copies: int, name: str, python: str) -> None:
        self._shares = np.array_split(np.arange(copies), min(copies, os.cpu_count() or 1))
        self._workers = [_Worker(python) for _ in self._shares]
        self._call("start", [(len(share), name) for share in self._shares])

    def reset(self, seeds: Sequence[int]) -> None:
        self._call("reset", [([int(seeds[i]) for i in share],) for share in self._shares])

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        results = self._call("step", [(actions[share].astype(float),) for share in self._shares])
        rewards, costs = np.concatenate(results, axis=1)
        return rewards, costs

    def observe(self) -> Observation:
        return _joined(self._call("observe"))

    def status(self) -> Status:
        over, terminal = np.concatenate(self._call("status"), axis=1)
        return Status(over, terminal, None)

    def hazards(self) -> np.ndarray:
        return np.concatenate(self._call("hazards"))

    def solids(self) -> dict[Kind, np.ndarray]:
        return _joined(self._call("solids"))

    def facts(self) -> dict[str, Any]:
        return self._call("facts")[0]

    def _call(self, method: str, arguments: Sequence[tuple] = ()) -> list[Any]:
        for worker, its_own in zip(
            self._workers, arguments or [()] * len(self._workers), strict=True
        ):
            worker.send({"method": method, "arguments": its_own})
        return [worker.receive() for worker in self._workers]


def _joined(parts: list[dict]) -> dict:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class _Worker:
    def __init__(self, python: str) -> None:
        self._pipe, theirs = Pipe()
        self._errors = TemporaryFile("w+", errors="replace")  # noqa: SIM115
        script = f"from sim.adapters.workers import work; work({theirs.fileno()})"
        with theirs:
            # Isolated from our search path, and from the Ctrl-C that asks training to save.
            process = subprocess.Popen(
                [python, "-I", "-c", script],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                start_new_session=True,
                env=KEEP_MEMORY | dict(os.environ),
            )
        weakref.finalize(self, _dismiss, process, self._errors)

    def send(self, request: protocol.Message) -> None:
        try:
            self._pipe.send_bytes(protocol.encode(request))
        except OSError:
            raise self._death() from None

    def receive(self) -> Any:
        try:
            reply = protocol.decode(self._pipe.recv_bytes())
        except (EOFError, OSError):
            raise self._death() from None
        if "error" in reply:
            raise ForestallError(reply["error"])
        return reply["result"]

    def _death(self) -> ForestallError:
        self._errors.seek(0)
        *_, last_words = ["it said nothing", *self._errors.read().splitlines()]
        return ForestallError(f"a Safety-Gymnasium worker has died: {last_words}")


def _dismiss(process: subprocess.Popen, errors: Any) -> None:
    process.kill()
    process.wait()
    errors.close()


def work(descriptor: int) -> None:
    """Serve requests until the pipe closes, so that a killed run leaves no worker behind."""
    pipe, simulator = Connection(descriptor), None
    while True:
        request = protocol.decode(pipe.recv_bytes())
        method, arguments = request["method"], request["arguments"]
        try:
            if method == "start":
                simulator, result = resolve_name(_SIMULATOR)(*arguments), None
            else:
                result = getattr(simulator, method)(*arguments)
            if isinstance(result, Status):  # A message has no arrays of booleans.
                result = [result.over.tolist(), result.terminal.tolist()]
            pipe.send_bytes(protocol.encode({"result": result}))
        except ForestallError as error:
            pipe.send_bytes(protocol.encode({"error": str(error)}))
