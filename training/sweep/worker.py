"""A stretch of one run, on any machine. Its files come and go as bytes: no disk is shared."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bridge.errors import ForestallError
from training.curves import EVENTS, PROGRESS
from training.runs import CHECKPOINT, RECIPE, WEIGHTS, Recipe, Run
from training.session import open_session

STATE = (RECIPE, CHECKPOINT)
"""All that a stretch needs of the one before."""
RESULTS = (CHECKPOINT, WEIGHTS, PROGRESS)
"""In the order in which to store them: a run counts as finished by the last."""


class Stretch(NamedTuple):
    steps: int
    files: dict[str, bytes]
    events: dict[str, bytes]
    """TensorBoard's files, by name."""


def advance(recipe: Recipe, state: dict[str, bytes], code: str, seconds: float) -> Stretch:
    """Train whole rounds, so that the result is that of an unbroken run."""
    if (ours := recipe.revision()) != code:
        raise ForestallError(f"a worker has Forestall at revision {ours}, and not {code}")
    goal, until = recipe.settings.total_steps, time.monotonic() + seconds
    with TemporaryDirectory(prefix="forestall-") as name:
        folder = Path(name)
        for file, content in state.items():
            (folder / file).write_bytes(content)
        with open_session(Run(folder), recipe) as session:
            while session.steps < goal:
                session.run_round(lambda: session.steps < goal)
                if time.monotonic() >= until:
                    break
        return Stretch(
            session.steps,
            {file: (folder / file).read_bytes() for file in RESULTS},
            {path.name: path.read_bytes() for path in (folder / EVENTS).iterdir()},
        )
