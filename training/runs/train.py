"""Training at the terminal: a progress bar, limits, and Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress

from training.runs.folder import Run, RunConfig
from training.runs.session import open_session


def train(
    run: Run,
    config: RunConfig,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    device: str = "cpu",
) -> int:
    """Go on until the run has this many steps, or for this long. Returns its steps."""
    goal = config.settings.total_steps if steps is None else steps
    with (
        open_session(run, config, device) as session,
        _interruption() as interrupted,
        _progress_bar() as bar,
    ):
        run.note_goal(steps)
        if session.steps:
            bar.console.print(f"resuming at {session.steps:,} steps")
        line = bar.add_task(config.algorithm, total=goal, completed=session.steps, latest="")
        stop_at = math.inf if minutes is None else time.monotonic() + 60 * minutes

        def go_on() -> bool:
            bar.update(line, completed=session.steps)
            return session.steps < goal and time.monotonic() < stop_at and not interrupted.is_set()

        while go_on():
            result = session.run_round(go_on)
            if result.episode_return is not None:
                latest = f"return {result.episode_return:.1f}, cost {result.episode_cost:.1f}"
                latest += ", held back by the first policy" * result.held_back
                bar.update(line, latest=latest)
                if not bar.console.is_terminal:
                    bar.console.print(f"{session.steps:,} steps: {latest}")
        if interrupted.is_set():
            bar.console.print(f"saved at {session.steps:,} steps; `training resume` goes on")
            raise KeyboardInterrupt
    return session.steps


@contextmanager
def _interruption() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM asks for a stop at the next decision. A second one does not wait."""
    asked = threading.Event()

    def ask(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    previous = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _progress_bar() -> progress.Progress:
    return progress.Progress(
        *progress.Progress.get_default_columns(),
        progress.TextColumn("{task.fields[latest]}"),
        refresh_per_second=2,
        speed_estimate_period=120,
    )
