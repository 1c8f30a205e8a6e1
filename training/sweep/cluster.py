"""Hands runs to Ray a few rounds at a time, and stores what comes back."""

import logging
import os
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bridge.errors import ForestallError
from bridge.files import write_atomically
from training.runs.curves import EVENTS
from training.runs.folder import Run, RunConfig
from training.sweep.worker import RESULTS, STATE, Progress, advance

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this keeps Ray on loopback on every system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Even with statistics off, Ray asks the clouds' metadata services where it runs. A proxy
    # without a host fails those requests before they are sent.
    **dict.fromkeys(("http_proxy", "https_proxy"), "http://"),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), ""),
}
"""The environment of a Ray that talks to nothing beyond this machine."""
_RETRIES = 5


@contextmanager
def connected(address: str | None, workers: int | None) -> Iterator[None]:
    os.environ.update({"RAY_USAGE_STATS_ENABLED": "0"} if address else PRIVATE)
    import ray  # It reads the environment as it is imported.

    local: dict[str, Any] = {"num_cpus": workers, "include_dashboard": False}
    options: dict[str, Any] = {"logging_level": logging.ERROR} | ({} if address else local)
    with TemporaryDirectory(prefix="forestall-") as empty:
        try:
            # Ray puts the working directory first on its workers' path, where a stray file would
            # take the place of an installed package.
            with chdir(empty):
                ray.init(address or "local", **options)
        except (ConnectionError, ValueError) as error:
            raise ForestallError(f"cannot join Ray at {address}: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()


def finish_all(jobs: Mapping[Path, RunConfig], at_once: int, seconds: float) -> list[str]:
    """Train every job to its end, and return a message for each run that failed.

    If a worker is lost, Ray repeats its unsaved rounds elsewhere.
    """
    import ray

    task = ray.remote(num_cpus=1, max_retries=_RETRIES)(advance)
    waiting, failures = deque(jobs), []
    running: dict[ray.ObjectRef, tuple[Path, ExitStack]] = {}

    def submit(folder: Path, claim: ExitStack) -> None:
        state = {name: (folder / name).read_bytes() for name in STATE if (folder / name).exists()}
        running[task.remote(state, jobs[folder].revision(), seconds, Path.cwd())] = folder, claim

    while waiting or running:
        # No more than there are cores, so that runs finish one after another.
        room = min(at_once, max(1, int(ray.cluster_resources().get("CPU", 0))))
        while waiting and len(running) < room:
            folder, claim = waiting.popleft(), ExitStack()
            claim.enter_context(Run(folder).claim(jobs[folder]))
            submit(folder, claim)
        for done in ray.wait(list(running), timeout=5)[0]:
            folder, claim = running.pop(done)
            try:
                progress: Progress = ray.get(done)
            except ray.exceptions.RayError as error:
                failures.append(f"{folder}: {getattr(error, 'cause', error)}")
                print(f"failed: {failures[-1]}", flush=True)
                claim.close()
                continue
            _store(folder, progress)
            goal = jobs[folder].settings.total_steps
            print(f"{folder}: {progress.steps:,} of {goal:,} steps", flush=True)
            if progress.steps < goal:
                submit(folder, claim)
            else:
                claim.close()
    return failures


def _store(folder: Path, progress: Progress) -> None:
    (folder / EVENTS).mkdir(exist_ok=True)
    files = {folder / EVENTS / Path(name).name: data for name, data in progress.events.items()}
    for path, content in (
        files | {folder / name: progress.files[name] for name in RESULTS}
    ).items():
        with write_atomically(path) as file:
            file.write(content)
