"""Start `runtime serve` as a process of its own, for demos, benchmarks and tests."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from bridge.errors import ForestallError


class Server(NamedTuple):
    endpoint: str
    process: subprocess.Popen


def command(package: str) -> list[str]:
    """Runs a package's command on this Python, with the working directory off `sys.path`."""
    script = (
        f"import sys; sys.path = [*filter(None, sys.path)]; import {package}.cli as c; c.main()"
    )
    return [sys.executable, "-c", script]


@contextmanager
def launch(policy: str | Path, *options: str, bind: str = "tcp://127.0.0.1:0") -> Iterator[Server]:
    """A server that is ready, by default on a free loopback port, until the block ends."""
    arguments = [*command("runtime"), "serve", "--policy", str(policy), "--bind", bind, *options]
    with ready(arguments) as server:
        yield server


@contextmanager
def ready(arguments: list[str]) -> Iterator[Server]:
    """Run any command that prints the runtime's ready line."""
    with (
        TemporaryFile("w+") as errors,
        subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        try:
            line = process.stdout.readline() if process.stdout else ""
            if not line.startswith("ready"):
                process.wait()
                errors.seek(0)
                raise ForestallError(errors.read().removeprefix("error: "))
            yield Server(line.split()[-1], process)
        finally:
            process.terminate()
            try:
                process.wait(timeout=5)
            except subprocess.TimeoutExpired:
                process.kill()
