"""A trainer at work in a run's folder, which has a checkpoint after every round."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from bridge.errors import ForestallError
from sim.adapters.validation import examine
from sim.task import OWN_ENGINE
from sim.tasks import find_task
from training.nn.device import prepare_torch
from training.runs.curves import EVALUATION, HELD_BACK, Curves, Row
from training.runs.folder import CHECKPOINT, WEIGHTS, Run, RunConfig
from training.runs.trainer import Round, Trainer


class Session:
    def __init__(self, run: Run, trainer: Trainer, curves: Curves) -> None:
        self._run, self._trainer, self._curves = run, trainer, curves
        earlier = (curves.rows[-1]["seconds"] or 0) if curves.rows else 0
        self._started = time.monotonic() - earlier
        if curves.rows:
            self._publish()  # A kill may have come right after the checkpoint.

    @property
    def steps(self) -> int:
        return self._trainer.steps

    def run_round(self, go_on: Callable[[], bool]) -> Round:
        trainer, before = self._trainer, self.steps
        result = trainer.run_round(go_on)
        losses = {name: float(loss) for name, loss in trainer.learner.losses.items()}
        if diverged := [name for name, loss in losses.items() if not math.isfinite(loss)]:
            raise ForestallError(f"the {diverged[0]} loss diverged; the last checkpoint stands")
        self._curves.add(self._row(result, trainer.evaluate(before)), losses)
        self._run.note_revision()
        self._run.save(CHECKPOINT, trainer.state_dict() | {"rows": self._curves.rows})
        self._publish()
        return result

    def _publish(self) -> None:
        """Write the small files that follow from the checkpoint."""
        weights = {k: v.cpu() for k, v in self._trainer.learner.agent.state_dict().items()}
        self._run.save(WEIGHTS, {"agent": weights, "steps": self.steps})
        self._curves.write_csv()

    def _row(self, result: Round, evaluation: tuple[float, float] | None) -> Row:
        def rounded(value: float | None) -> float | None:
            return None if value is None else round(value, 3)

        return {
            "steps": self.steps,
            "seconds": round(time.monotonic() - self._started, 1),
            "return": rounded(result.episode_return),
            "cost": rounded(result.episode_cost),
            "cost_rate": round(self._trainer.total_cost / self.steps, 6),
            HELD_BACK: 1 if result.held_back else None,
            **dict(zip(EVALUATION, map(rounded, evaluation or (None, None)), strict=True)),
            **{name: rounded(value) for name, value in self._trainer.learner.figures.items()},
        }


@contextmanager
def open_session(run: Run, config: RunConfig, device: str = "cpu") -> Iterator[Session]:
    """Start the run, or go on from its checkpoint."""
    prepare_torch(device)
    if (task := find_task(config.task)).engine == OWN_ENGINE:
        examine(task)
    trainer = Trainer(config)
    with run.claim(config):
        rows: list[Row] = []
        if run.has(CHECKPOINT):
            checkpoint = run.load(CHECKPOINT)
            trainer.load_state_dict(checkpoint)
            rows = checkpoint["rows"]
            del checkpoint  # It holds a second copy of the replay.
        with closing(Curves(run.folder, rows)) as curves:
            yield Session(run, trainer, curves)
