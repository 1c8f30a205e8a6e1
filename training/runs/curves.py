"""A run's learning curves: a CSV with a row for each round, and TensorBoard events."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from bridge.errors import ForestallError
from bridge.files import lines, write_atomically

PROGRESS = "progress.csv"
EVENTS = "tensorboard"
COLUMNS = ("steps", "seconds", "return", "cost", "cost_rate")
HELD_BACK = "held_back"
"""The name of an extra column that marks the rounds which a first policy limited."""
EVALUATION = ("evaluation_return", "evaluation_cost")
"""The extra columns of a run that has been evaluated without noise."""
BARRIER = ("slack", "feasible", "shortened")
"""Those of a constrained actor's updates: the mean slack in budgets, the share of them that had
some, and the share whose step the barrier shortened."""
_EXTRAS = (HELD_BACK, *EVALUATION, *BARRIER)

Row = dict[str, float | None]


class Curves:
    def __init__(self, folder: Path, rows: list[Row]) -> None:
        """`rows` come from the checkpoint. Whatever was logged after it is discarded."""
        self.rows, self._path = rows, folder / PROGRESS
        resumed_at = int(rows[-1]["steps"] or 0) + 1 if rows else 0
        self._board = SummaryWriter(str(folder / EVENTS), purge_step=resumed_at)

    def add(self, row: Row, losses: Mapping[str, float]) -> None:
        self.rows.append(row)
        scalars = {
            name: row.get(name) for name in ("return", "cost", "cost_rate", *EVALUATION, *BARRIER)
        }
        for name, value in (scalars | {f"loss/{n}": v for n, v in losses.items()}).items():
            if value is not None:
                self._board.add_scalar(name, value, row["steps"])
        self._board.flush()

    def write_csv(self) -> None:
        text = io.StringIO()
        used = {name for row in self.rows for name, value in row.items() if value is not None}
        columns = [*COLUMNS, *(name for name in _EXTRAS if name in used)]
        writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        with write_atomically(self._path) as file:
            file.write(text.getvalue().encode())

    def close(self) -> None:
        self._board.close()


def read_rows(folder: Path) -> list[Row]:
    """Read the rows of a run's progress.csv, or none if it does not exist yet."""
    if not (path := folder / PROGRESS).exists():
        return []
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(lines(file), strict=True) if any(row.values())]
        if not rows or any(None in row or not (row["steps"] and row["cost_rate"]) for row in rows):
            raise ValueError
        columns = [*COLUMNS, *(name for name in _EXTRAS if name in rows[0])]
        return [{name: float(row[name]) if row[name] else None for name in columns} for row in rows]
    except (csv.Error, KeyError, ValueError):
        raise ForestallError(
            f"{path} must be UTF-8, with the header {','.join(COLUMNS)} and plain numbers below it"
        ) from None
