"""The report's tables, as plain text cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from training.report.rows import Row, flags, usual

# Each score's heading and decimals, in the table that it belongs to.
_SERVED = {"success": ("Success", 2), "return": ("Return", 1), "cost": ("Cost", 1)}
_TRAINING = {
    "cost_rate": ("Cost per training step", 4),
    "total_cost": ("Cost of all training", 0),
    "minutes": ("Minutes", 0),
}
_BUDGET = {
    "first_cost": ("Cost in the first round", 1),
    "kept": ("Share of rounds within budget", 2),
    "held_back": ("Steps with the first policy", 0),
    "kept_alone": ("Share of later rounds within budget", 2),
}
_BARRIER = {
    "slack": ("Slack, in budgets", 2),
    "feasible": ("Share of updates with slack", 2),
    "shortened": ("Share of steps that the barrier shortened", 2),
}
_CAPTIONS = {
    "In training.": _TRAINING,
    "Keeping the cost budget.": _BUDGET,
    "The constraint, once the actor drives.": _BARRIER,
}


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


def scores(rows: Sequence[Row]) -> Table:
    norm = usual(rows)
    names = [name for name in _SERVED if any(row.values(name) for row in rows)]
    conditions = "; ".join(f"{k}: {v}" for k, v in norm._asdict().items() if k != "shield")
    return Table(
        f"Mean ± standard deviation over training seeds. Unless a row differs, {conditions}.",
        ["Policy", "Shield", "Seeds", "Episodes", *(_SERVED[n][0] for n in names), "Differs in"],
        [
            [
                row.label,
                row.conditions.shield,
                str(len(row.seeds)),
                "/".join(map(str, sorted({drive.episodes for drive in row.drives}))) or "-",
                *(_spread(row.values(name), _SERVED[name][1]) for name in names),
                "; ".join(flags(row, norm._replace(shield=row.conditions.shield))),
            ]
            for row in rows
        ],
    )


def training(rows: Sequence[Row]) -> list[Table]:
    """Tabulate what training took, once for each policy however it was driven."""
    policies: list[Row] = []
    listed: set[tuple[str, int | None, float]] = set()
    for row in sorted(rows, key=lambda row: -len(row.seeds)):
        ends = zip(row.seeds, row.values("steps"), strict=True)
        runs = {(row.label, seed.number, steps) for seed, steps in ends}
        if not (runs <= listed or any(drive.controller for drive in row.drives)):
            policies.append(row)
            listed |= runs
    tables = []
    for caption, columns in _CAPTIONS.items():
        cells = [
            [
                row.label,
                *(_spread(row.values(name), places) for name, (_, places) in columns.items()),
            ]
            for row in rows
            if any(row is one for one in policies) and any(map(row.values, columns))
        ]
        if cells:
            tables.append(
                Table(caption, ["Policy", *(title for title, _ in columns.values())], cells)
            )
    return tables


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

    header = ["Route", *(f"{row.label}, shield {row.conditions.shield}" for row in driven)]
    cells = [[name, *(cell(row, name) for row in driven)] for name in names]
    return Table("Success / cost by route.", header, cells) if cells else None


def _spread(values: Sequence[float], decimals: int) -> str:
    if not values:
        return "-"
    spread = f" ± {np.std(values, ddof=1):.{decimals}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{decimals}f}{spread}"
