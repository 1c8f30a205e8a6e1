"""Train in a run's folder, with a checkpoint after every round."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import torch
from rich import progress

from bridge.errors import ForestallError
from sim.tasks import find_task
from training.curves import Curves, Row
from training.runs import CHECKPOINT, WEIGHTS, Recipe, Run
from training.trainer import Round, Trainer


def train(
    run: Run,
    recipe: Recipe,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    device: str = "cpu",
) -> int:
    """Go on until the run has this many steps, or for this long. Returns its steps."""
    task = find_task(recipe.task)
    _prepare_torch(device)
    goal = recipe.settings.total_steps if steps is None else steps
    trainer = Trainer(task, recipe.settings, recipe.seed)
    with run.claim(recipe), _interruption() as interrupted, _progress_bar() as bar:
        rows: list[Row] = []
        if run.has(CHECKPOINT):
            checkpoint = run.load(CHECKPOINT)
            trainer.load_state_dict(checkpoint)
            rows = checkpoint["rows"]
            bar.console.print(f"resuming at {trainer.steps:,} steps")
        line = bar.add_task(recipe.algorithm, total=goal, completed=trainer.steps, latest="")
        started = time.monotonic()
        stop_at = math.inf if minutes is None else started + 60 * minutes
        started -= (rows[-1]["seconds"] or 0) if rows else 0

        def go_on() -> bool:
            bar.update(line, completed=trainer.steps)
            return trainer.steps < goal and time.monotonic() < stop_at and not interrupted.is_set()

        with closing(Curves(run.folder, rows)) as curves:
            if rows:
                _publish(run, trainer, curves)  # A kill may have come right after the checkpoint.
            while go_on():
                result = trainer.run_round(go_on)
                losses = {name: float(loss) for name, loss in trainer.learner.losses.items()}
                if diverged := [name for name, loss in losses.items() if not math.isfinite(loss)]:
                    raise ForestallError(
                        f"the {diverged[0]} loss diverged; the last checkpoint stands"
                    )
                curves.add(_row(trainer, result, time.monotonic() - started), losses)
                run.save(CHECKPOINT, trainer.state_dict() | {"rows": curves.rows})
                _publish(run, trainer, curves)
                if result.episode_return is not None:
                    latest = f"return {result.episode_return:.1f}, cost {result.episode_cost:.1f}"
                    bar.update(line, latest=latest)
                    if not bar.console.is_terminal:
                        bar.console.print(f"{trainer.steps:,} steps: {latest}")
        if interrupted.is_set():
            bar.console.print(f"saved at {trainer.steps:,} steps; the same command resumes")
            raise KeyboardInterrupt
    return trainer.steps


def _publish(run: Run, trainer: Trainer, curves: Curves) -> None:
    """Write the small files that follow from the checkpoint."""
    weights = {name: value.cpu() for name, value in trainer.learner.agent.state_dict().items()}
    run.save(WEIGHTS, {"agent": weights, "steps": trainer.steps})
    curves.write_csv()


def _row(trainer: Trainer, result: Round, seconds: float) -> Row:
    def rounded(value: float | None) -> float | None:
        return None if value is None else round(value, 3)

    return {
        "steps": trainer.steps,
        "seconds": round(seconds, 1),
        "return": rounded(result.episode_return),
        "cost": rounded(result.episode_cost),
        "cost_rate": round(trainer.total_cost / trainer.steps, 6),
    }


def _prepare_torch(device: str) -> None:
    torch.set_num_threads(1)  # The networks are too small to gain from more.
    torch.set_flush_denormal(True)
    # Freeing one large block makes glibc keep freed memory, where it would otherwise return
    # each batch's to the system and fault it in again.
    torch.empty(30 << 20, dtype=torch.uint8)
    if device != "cpu":
        try:
            torch.zeros(1, device=device).item()
        except (AssertionError, RuntimeError) as error:
            raise ForestallError(
                f"cannot use --device {device}: {str(error).splitlines()[0]}"
            ) from None
        torch.set_default_device(device)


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
