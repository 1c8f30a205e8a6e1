"""The report's tables, as plain text cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from training.report.rows import Row, flags, usual

# Each score's heading and decimals.
_SCORES = {
    "success": ("Success", 2),
    "return": ("Return", 1),
    "cost": ("Cost", 1),
    "cost_rate": ("Cost per training step", 4),
    "total_cost": ("Cost of all training", 0),
    "first_cost": ("Cost in the first round", 1),
    "kept": ("Share of rounds within budget", 2),
    "held_back": ("Steps with the first policy", 0),
    "kept_alone": ("Share of later rounds within budget", 2),
    "minutes": ("Minutes", 0),
}


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


def scores(rows: Sequence[Row]) -> Table:
    norm = usual(rows)
    names = [name for name in _SCORES if any(row.values(name) for row in rows)]
    conditions = "; ".join(f"{name}: {value}" for name, value in norm._asdict().items())
    return Table(
        f"Mean ± standard deviation over training seeds. Unless a row differs, {conditions}.",
        ["Policy", "Seeds", "Episodes", *(_SCORES[name][0] for name in names), "Differs in"],
        [
            [
                row.label,
                str(len(row.seeds)),
                "/".join(map(str, sorted({drive.episodes for drive in row.drives}))) or "-",
                *(_spread(row.values(name), _SCORES[name][1]) for name in names),
                "; ".join(flags(row, norm)),
            ]
            for row in rows
        ],
    )


def routes(rows: Sequence[Row]) -> Table | None:
    driven = [row for row in rows if any(drive.routes for drive in row.drives)]
    names = dict.fromkeys(name for row in driven for drive in row.drives for name in drive.routes)

    def cell(row: Row, route: str) -> str:
        results = [
            [d.routes[route][k] for k in ("success", "cost")]
            for d in row.drives
            if route in d.routes
        ]
        return "{:.2f} / {:.1f}".format(*np.mean(results, axis=0)) if results else "-"

    cells = [[row.label, row.conditions.shield, *(cell(row, n) for n in names)] for row in driven]
    return Table("Success / cost by route.", ["Policy", "Shield", *names], cells) if cells else None


def _spread(values: Sequence[float], decimals: int) -> str:
    if not values:
        return "-"
    spread = f" ± {np.std(values, ddof=1):.{decimals}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{decimals}f}{spread}"
