"""Trains a few rounds of one run on any machine. Files travel as bytes, so no disk is shared."""

import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bridge.errors import ForestallError
from training.runs.curves import EVENTS, PROGRESS
from training.runs.folder import CHECKPOINT, DESCRIPTION, ROBOT, WEIGHTS, Run
from training.runs.session import open_session

STATE = (DESCRIPTION, ROBOT, CHECKPOINT)
"""The files that a worker needs in order to continue a run."""
RESULTS = (CHECKPOINT, WEIGHTS, PROGRESS)
"""The files that a worker returns, in storing order: the last one marks a run as finished."""


class Progress(NamedTuple):
    steps: int
    files: dict[str, bytes]
    events: dict[str, bytes]
    """TensorBoard's files, by name."""


def advance(state: dict[str, bytes], code: str, seconds: float, directory: Path) -> Progress:
    """Train whole rounds, so that the result is that of an unbroken run.

    `directory` is the sweep's working directory, where a user's own task may lie.
    """
    with (
        TemporaryDirectory(prefix="forestall-") as name,
        chdir(directory if directory.is_dir() else Path.cwd()),
    ):
        folder = Path(name)
        for file, content in state.items():
            (folder / file).write_bytes(content)
        config = Run(folder).config()
        if (ours := config.revision()) != code:
            raise ForestallError(f"a worker has Forestall at revision {ours}, and not {code}")
        goal, until = config.settings.total_steps, time.monotonic() + seconds
        with open_session(Run(folder), config) as session:
            while session.steps < goal:
                session.run_round(lambda: session.steps < goal)
                if time.monotonic() >= until:
                    break
        return Progress(
            session.steps,
            {file: (folder / file).read_bytes() for file in RESULTS},
            {path.name: path.read_bytes() for path in (folder / EVENTS).iterdir()},
        )
