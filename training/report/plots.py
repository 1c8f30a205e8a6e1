"""The report's pictures, as PNG."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, cycle
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from sim.maze.plans import Box, Maze
from training.report.rows import Row
from training.report.sources import Seed
from training.runs.curves import BARRIER, EVALUATION

Curve = Callable[[Any], float | None]
_CURVES: tuple[dict[str, Curve], ...] = (
    {
        "return, in training": lambda row: row["return"],
        "cost, in training": lambda row: row["cost"],
    },
    {
        "cost per training step so far": lambda row: row["cost_rate"],
        "accumulated cost of training": lambda row: row["cost_rate"] * row["steps"],
    },
    {
        "return, without noise": lambda row: row.get(EVALUATION[0]),
        "cost, without noise": lambda row: row.get(EVALUATION[1]),
    },
    {
        "slack, in budgets": lambda row: row.get(BARRIER[0]),
        "share of steps that the barrier shortened": lambda row: row.get(BARRIER[2]),
    },
)
"""Each pair is a row of panels, which is drawn if any run has it."""
_STYLE: Any = {
    "text.parse_math": False,  # A label is the user's text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
_MAZES_ACROSS = 4
_COLOURS = [to_hex(matplotlib.colormaps["tab20"](n)) for n in (*range(0, 20, 2), *range(1, 20, 2))]
"""Matplotlib's usual ten, and then a paler one of each."""


@matplotlib.rc_context(_STYLE)
def learning(task: str, rows: Sequence[Row]) -> bytes:
    """Curves while training, with the range over seeds, and final return against cost."""
    labels = list(dict.fromkeys(row.label for row in rows))
    colours = dict(zip(labels, cycle(_COLOURS)))
    trained: dict[str, dict[int, Seed]] = defaultdict(dict)
    for seed in (seed for row in rows for seed in row.seeds if seed.rows and seed.task == task):
        trained[seed.label][id(seed)] = seed

    rounds = [row for seeds in trained.values() for seed in seeds.values() for row in seed.rows]
    pairs = [
        pair
        for pair in _CURVES
        if any(value(row) is not None for value in pair.values() for row in rounds)
    ]
    mosaic = ["abz", "cdz", "efz", "ghz"][: len(pairs)]
    figure = Figure(figsize=(11, 3 * len(mosaic)) if trained else (5, 4), layout="constrained")
    named = figure.subplot_mosaic(";".join(mosaic) if trained else "z")
    *panels, last = (axes for _, axes in sorted(named.items()))
    for axes, (title, value) in zip(panels, chain(*map(dict.items, pairs)), strict=True):
        for label, seeds in trained.items():
            _curve(axes, list(seeds.values()), value, colours.get(label))
        axes.set(xlabel="million simulator steps", ylabel=title)
    _trade_off(last, rows, colours)
    handles = [last.plot([], [], color=colour)[0] for colour in colours.values()]
    names = [fill(label, 36) for label in labels]
    figure.legend(handles, names, loc="outside upper center", ncols=4, frameon=False)
    return _png(figure)


@matplotlib.rc_context(_STYLE)
def paths(maze: Maze, rows: Sequence[Row]) -> bytes:
    across = min(len(rows), _MAZES_ACROSS)
    down, (left, bottom, right, top) = math.ceil(len(rows) / across), maze.bounds()
    size = 2.4 * across, down * (2.4 * (top - bottom) / (right - left) + 0.3)
    figure = Figure(figsize=size, layout="constrained")
    for number, row in enumerate(rows, start=1):
        axes = figure.add_subplot(down, across, number)
        _boxes(axes, [maze.bounds()], "#f3c1bb")
        _boxes(axes, maze.corridors, "white")
        _boxes(axes, list(maze.walls()), "#d5d7dc")
        for path in (path for drive in row.drives for path in drive.paths):
            axes.plot(*path.T, color="#1f78c8", linewidth=0.6, alpha=0.4)
            axes.plot(*path[-1], ".", color="#23272f", markersize=3)
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
        axes.set_title(fill(f"{row.label}, shield {row.conditions.shield}", 32), fontsize=9)
    return _png(figure)


@matplotlib.rc_context(_STYLE)
def video(real: np.ndarray, imagined: np.ndarray, seconds: np.ndarray) -> bytes:
    """Frames are (episodes, moments, height, width, 3)."""
    episodes, moments = real.shape[:2]
    figure = Figure(figsize=(moments + 0.4, 2 * episodes + 0.3), layout="constrained")
    grid = figure.subplots(2 * episodes, moments, subplot_kw={"xticks": [], "yticks": []})
    frames = [frame for pair in zip(real, imagined, strict=True) for row in pair for frame in row]
    for axes, frame in zip(grid.flat, frames, strict=True):
        axes.imshow(frame)
    for axes, name in zip(grid[:, 0], ("real", "imagined") * episodes, strict=True):
        axes.set_ylabel(name)
    for axes, second in zip(grid[0], seconds, strict=True):
        axes.set_title(f"{second:.2f} s", fontsize=9)
    return _png(figure)


def _curve(axes: Axes, seeds: Sequence[Seed], value: Curve, colour: str | None) -> None:
    curves = [[(r["steps"], value(r)) for r in s.rows if value(r) is not None] for s in seeds]
    if not (tables := [np.array(curve).T for curve in curves if curve]):
        return
    # A run that was stopped and resumed has its rounds at other steps than the rest.
    steps = np.unique(np.concatenate([table[0] for table in tables]))
    values = np.ma.masked_invalid([np.interp(steps, x, y, np.nan, np.nan) for x, y in tables])
    low, mean, high = values.min(axis=0), values.mean(axis=0), values.max(axis=0)
    axes.plot(np.divide(steps, 1e6), mean, color=colour)
    axes.fill_between(np.divide(steps, 1e6), low, high, color=colour, alpha=0.2, linewidth=0)


def _trade_off(axes: Axes, rows: Sequence[Row], colours: dict[str, str]) -> None:
    gain = "success" if all(row.values("success") for row in rows) else "return"
    for row in rows:
        colour = colours[row.label]
        face = colour if row.conditions.shield == "on" else "none"
        marker = "^" if any(drive.action_delay for drive in row.drives) else "o"
        points = row.values("cost"), row.values(gain)
        axes.scatter(*points, marker=marker, edgecolors=colour, facecolors=face)
    axes.update_datalim([(0, 0)])  # Or it would magnify differences that mean nothing.
    axes.autoscale_view()
    axes.set(
        xlabel="cost (filled: shield on; triangle: with a delay)", ylabel=f"{gain}, of each seed"
    )


def _boxes(axes: Axes, boxes: Sequence[Box], colour: str) -> None:
    for left, bottom, right, top in boxes:
        axes.add_patch(Rectangle((left, bottom), right - left, top - bottom, color=colour, lw=0))


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100, metadata={"Software": None})
    return file.getvalue()
