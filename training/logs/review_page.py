"""A review as one self-contained HTML page."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from runtime.policy import Policy
from sim.evaluation.sketch import Sketch
from sim.markup import document, html_table, inline_svg
from training.logs.forecasts import Forecast, motion_errors
from training.logs.track import Track

_DRAWN, _LISTED = 3, 100
SKETCHED = 32
_LONGEST_DRAWN = 3000
_ACTUAL, _IMAGINED, _OBJECTION, _COST = "#8a8f98", "#1f78c8", "#f08c00", "#d7301f"
_MOVER = "#0f9d8a"


class Watched(NamedTuple):
    segment: Track
    risk: np.ndarray
    objection: np.ndarray
    forecasts: list[Forecast]
    sketches: dict[str, Sketch]
    """By their titles, at the first few objections to a robot that has a footprint."""
    unknown: int
    """How many of the objections were only that it could not tell."""


def summary(policy: Policy, watched: Sequence[Watched]) -> str:
    objections = np.concatenate([one.objection for one in watched])
    times = sum(len(_runs(one.objection)) for one in watched)
    horizon, unknown = policy.metadata.horizon, sum(one.unknown for one in watched)
    warned = [
        one.objection[max(0, first - horizon) : first].any()
        for one in watched
        for first, _ in _runs(one.segment.cost > 0)
        if first
    ]
    costs = (
        f" It would have stepped in within {horizon} steps before {sum(warned)} of the "
        f"{len(warned)} beginnings of a cost."
    )
    return (
        f"{policy.metadata.name} would have stepped in {times} times, which last for "
        f"{objections.mean():.1%} of {len(objections):,} steps. It judged "
        f"{1 - unknown / len(objections):.1%} of all steps safe or unsafe.{costs * bool(warned)}"
    )


def page(policy: Policy, watched: Sequence[Watched]) -> str:
    busiest = sorted(watched, key=lambda one: -one.objection.sum())[:_DRAWN]
    parts = [f"<p>{escape(summary(policy, watched))}</p>", _plots(policy, busiest)]
    if any(one.sketches for one in watched):
        parts += ["<h2>Each objection, as the guard saw it</h2>", _sketches(watched)]
    if errors := motion_errors([one for each in watched for one in each.forecasts]):
        header = (
            "steps ahead",
            "windows",
            "mean error, m",
            "95th percentile, m",
            "mean distance, m",
        )
        rows = ([f"{value:g}" for value in row.values()] for row in errors)
        parts += ["<h2>Imagined against actual motion</h2>", html_table(header, rows)]
    header = ("log", "stamp, s", "steps", "highest risk", "x, y")
    events = list(_events(watched))
    parts.append(
        f"<h2>Where it would have stepped in: {min(len(events), _LISTED)} of {len(events)}</h2>"
    )
    return document(
        f"Review of {policy.metadata.name}", [*parts, html_table(header, events[:_LISTED])]
    )


def _events(watched: Sequence[Watched]) -> Iterator[list[str]]:
    for segment, risk, objection, *_ in watched:
        places = _places(segment)
        for first, end in _runs(objection):
            where = "-" if places is None else "{:.2f}, {:.2f}".format(*places[first])
            when, worst = f"{segment.stamp[first]:.2f}", f"{risk[first:end].max():.2f}"
            yield [segment.source, when, str(end - first), worst, where]


def _plots(policy: Policy, watched: Sequence[Watched]) -> str:
    mapped = _places(watched[0].segment) is not None
    figure = Figure(figsize=(11, 6 if mapped else 3), layout="constrained")
    shape = {"height_ratios": (2, 1)} if mapped else {}
    grid = figure.subplots(1 + mapped, len(watched), squeeze=False, gridspec_kw=shape)
    for column, one in zip(grid.T, watched, strict=True):
        _plot_risk(column[-1], one, policy.metadata.risk_limit)
        if mapped:
            _plot_path(column[0], one, _LONGEST_DRAWN // policy.metadata.horizon)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return inline_svg(figure)


def _sketches(watched: Sequence[Watched]) -> str:
    shown = [titled for one in watched for titled in one.sketches.items()]
    shown, rows = shown[:SKETCHED], -(-min(len(shown), SKETCHED) // 4)
    figure = Figure(figsize=(11, 0.4 + 2.9 * rows), layout="constrained")
    for number, (title, shapes) in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, 4, number, facecolor="0.88", aspect=1)
        for fan in shapes.in_view:
            axes.fill(*fan.T, color="white", linewidth=0)
        axes.plot(*shapes.returns.T, ".", color="0.1", markersize=1.5, rasterized=True)
        axes.fill(*shapes.body.T, color=_OBJECTION)
        if shapes.stop is not None:
            axes.fill(*shapes.stop.T, fill=False, color=_IMAGINED)
        for arrow, radius in shapes.movers:
            axes.add_patch(Circle(arrow[0], radius, fill=False, color=_MOVER))
            axes.plot(*arrow.T, color=_MOVER)
        (x, y), reach = shapes.body.mean(axis=0), 1.5 + 2 * np.ptp(shapes.body, axis=0).max()
        axes.set_title(title, fontsize=9)
        axes.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach))
    figure.suptitle("Grey is out of view, blue the imagined stop, and green what moves, in 1 s")
    return inline_svg(figure)


def _plot_path(axes: Axes, watched: Watched, forecasts: int) -> None:
    places, shown = _places(watched.segment), slice(_LONGEST_DRAWN)
    assert places is not None
    axes.plot(*places[shown].T, color=_ACTUAL, linewidth=2.5, label="actual")
    for number, one in enumerate(watched.forecasts[:forecasts]):
        axes.plot(*one.imagined.T, color=_IMAGINED, linewidth=1, label="_" * number + "imagined")
    _mark(axes, watched, places)
    axes.set(xlabel="x, m", ylabel="y, m")
    axes.set_aspect("equal", adjustable="datalim")


def _plot_risk(axes: Axes, watched: Watched, limit: float) -> None:
    points = np.column_stack([watched.segment.stamp, watched.risk])
    axes.plot(*points[:_LONGEST_DRAWN].T, color=_ACTUAL, linewidth=1)
    axes.axhline(limit, color="0.3", linestyle=":", linewidth=1)
    _mark(axes, watched, points)
    axes.set(xlabel="stamp, s", ylabel="risk", ylim=(-0.05, 1.05))


def _mark(axes: Axes, watched: Watched, points: np.ndarray) -> None:
    for flags, label, colour, size in (
        (watched.objection, "would have stepped in", _OBJECTION, 7),
        (watched.segment.cost > 0, "cost", _COST, 3),
    ):
        marked = points[:_LONGEST_DRAWN][flags[:_LONGEST_DRAWN]]
        axes.plot(*marked.T, ".", color=colour, markersize=size, label=label)


def _places(segment: Track) -> np.ndarray | None:
    pose = segment.observation.get(getattr(segment.robot.roles, "pose", ""))
    return None if pose is None else pose[:, :2]


def _runs(flags: np.ndarray) -> np.ndarray:
    """Return (runs, 2) indices: the first row of each run of true flags, and one past its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
