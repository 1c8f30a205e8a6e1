"""A run's learning curves: a CSV with a row for each round, and TensorBoard events."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from bridge.files import write_atomically

Row = dict[str, float | None]


class Curves:
    def __init__(self, folder: Path, rows: list[Row]) -> None:
        """`rows` come from the checkpoint. Whatever was logged after it is discarded."""
        self.rows, self._path = rows, folder / "progress.csv"
        resumed_at = int(rows[-1]["steps"] or 0) + 1 if rows else 0
        self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=resumed_at)

    def add(self, row: Row, losses: Mapping[str, float]) -> None:
        self.rows.append(row)
        scalars = {name: row[name] for name in ("return", "cost", "cost_rate")}
        for name, value in (scalars | {f"loss/{n}": v for n, v in losses.items()}).items():
            if value is not None:
                self._board.add_scalar(name, value, row["steps"])
        self._board.flush()

    def write_csv(self) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(self.rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        with write_atomically(self._path) as file:
            file.write(text.getvalue().encode())

    def close(self) -> None:
        self._board.close()
