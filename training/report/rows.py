"""Seeds gathered into rows, and what keeps rows from being compared as equals."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from training.report.sources import Drive, Seed
from training.runs import curves

_LAST_ROUNDS = 3
_SAME_LENGTH = 0.1
"""The share by which the steps of a row's seeds may differ, as when the clock ends their runs."""


class Conditions(NamedTuple):
    inputs: str
    simulator: str
    shield: str
    budget: str = ""
    delay: str = "0 ms"


@dataclass
class Row:
    task: str
    label: str
    conditions: Conditions
    seeds: list[Seed] = field(default_factory=list)
    scores: list[dict[str, float]] = field(default_factory=list)
    """One for each seed."""
    drives: list[Drive] = field(default_factory=list)

    def values(self, name: str) -> list[float]:
        return [score[name] for score in self.scores if name in score]


def apart(seeds: Sequence[Seed]) -> list[Seed]:
    """A seed that was trained twice, by other code, is no second seed: name the revisions."""
    counts = Counter((s.task, s.label, s.number) for s in seeds if s.number is not None)
    repeated = {(task, label) for (task, label, _), count in counts.items() if count > 1}
    named = [
        replace(s, label=f"{s.label} @{'+'.join(r[:7] for r in s.revisions)}")
        if (s.task, s.label) in repeated
        else s
        for s in seeds
    ]
    return sorted(named, key=lambda seed: (not seed.label.startswith("ites"), seed.label))


def by_task(seeds: Sequence[Seed]) -> dict[str, list[Row]]:
    rows: dict[tuple, Row] = {}
    seen, lengths = set(), defaultdict(list)
    for seed in seeds:
        for task, conditions, score, drive in _results(seed):
            label = seed.label if task == seed.task else f"{seed.label} (from {seed.task})"
            if drive and drive.controller:
                label = f"{drive.controller} behind {label}"
            lengths[label].append(steps := score["steps"])
            alike = next(n for n in lengths[label] if math.isclose(n, steps, rel_tol=_SAME_LENGTH))
            key = task, label, alike, conditions
            # Two drives of one policy are not two seeds, so the second gets a row of its own.
            while (key, seed.number) in seen:
                key = task, f"{key[1]} (again)", alike, conditions
            seen.add((key, seed.number))
            row = rows.setdefault(key, Row(task, key[1], conditions))
            row.seeds.append(seed)
            row.scores.append(score)
            row.drives += [drive] if drive else []
    tasks = defaultdict(list)
    for row in rows.values():
        row.conditions = row.conditions._replace(budget=_budget(row.values("steps")))
        tasks[row.task].append(row)
    return dict(sorted(tasks.items(), reverse=True))


def usual(rows: Sequence[Row]) -> Conditions:
    """For each condition, what most rows have."""
    columns = zip(*(row.conditions for row in rows), strict=True)
    return Conditions(*(Counter(column).most_common(1)[0][0] for column in columns))


def flags(row: Row, norm: Conditions) -> list[str]:
    pairs = zip(Conditions._fields, row.conditions, norm, strict=True)
    notes = [f"{name}: {own}" for name, own, common in pairs if own != common]
    if fallbacks := sum(drive.fallbacks for drive in row.drives):
        notes.append(f"{fallbacks} fallbacks")
    if any("held_back" in score and "kept_alone" not in score for score in row.scores):
        notes.append("the actor never took over from the first policy")
    if len({revision for seed in row.seeds for revision in seed.revisions}) > 1:
        notes.append("trained by several code revisions")
    return notes


def _results(seed: Seed) -> Iterator[tuple[str, Conditions, dict[str, float], Drive | None]]:
    for drive in sorted(seed.drives, key=lambda d: (d.shield != "on", d.action_delay)):
        training = _training(seed, drive.trained_steps)
        delay = f"{1000 * drive.action_delay:g} ms" + (
            "" if drive.compensated else ", uncompensated"
        )
        conditions = Conditions(", ".join(drive.fields), drive.simulator, drive.shield, delay=delay)
        yield drive.task, conditions, drive.scores | training, drive
    if seed.run and not seed.drives:
        # A round that began within the warm start took random actions.
        starts = [0, *(row["steps"] or 0 for row in seed.rows)]
        own = (
            row for row, at in zip(seed.rows, starts, strict=False) if at >= seed.warm_start_steps
        )
        whole = [row for row in own if row["return"] is not None][-_LAST_ROUNDS:]
        score = {k: float(np.mean([r[k] or 0 for r in whole])) for k in ("return", "cost") if whole}
        simulator = f"{seed.engine}, in the last {_LAST_ROUNDS} training rounds"
        shield, last = "as trained", seed.rows[-1] if seed.rows else {}
        if None not in (evaluated := [last.get(name) for name in curves.EVALUATION]):
            score = {"return": evaluated[0] or 0.0, "cost": evaluated[1] or 0.0}
            simulator, shield = f"{seed.engine}, in the last evaluation", "off"
        conditions = Conditions(", ".join(seed.inputs), simulator, shield)
        yield seed.task, conditions, score | _training(seed), None


def _budget(steps: Sequence[float]) -> str:
    ends = " to ".join(f"{n:,.0f}" for n in sorted({min(steps), max(steps)}))
    return f"{ends} steps" if min(steps) else "unknown"


def _training(seed: Seed, steps: float = 0) -> dict[str, float]:
    """The steps, and what it had taken by then. A run may have gone on since its export."""
    steps = steps or (seed.rows and seed.rows[-1]["steps"]) or 0
    for count, row in enumerate(seed.rows, start=1):
        if row["steps"] == steps:
            rate = row["cost_rate"] or 0.0
            taken = {"steps": steps, "cost_rate": rate, "total_cost": rate * steps}
            taken["minutes"] = (row["seconds"] or 0) / 60
            if seed.cost_budget:
                taken |= _budget_keeping(seed.rows[:count], seed.cost_budget)
            return taken
    return {"steps": steps}


def _budget_keeping(rounds: Sequence[curves.Row], budget: float) -> dict[str, float]:
    whole = [
        (cost, one.get(curves.HELD_BACK)) for one in rounds if (cost := one["cost"]) is not None
    ]
    held = [one["steps"] or 0 for one in rounds if one.get(curves.HELD_BACK)]
    scores = {"held_back": max(held, default=0)}
    if whole:
        scores["first_cost"] = whole[0][0]
        scores["kept"] = float(np.mean([cost <= budget for cost, _ in whole]))
    if alone := [cost <= budget for cost, held_back in whole if not held_back]:
        scores["kept_alone"] = float(np.mean(alone))
    for name in curves.BARRIER:
        later = (one.get(name) for one in rounds if not one.get(curves.HELD_BACK))
        if values := [value for value in later if value is not None]:
            scores[name] = float(np.mean(values))
    return scores
