"""The results of `sim hil` as one self-contained HTML page."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sim.markup import document, html_table, inline_svg

Result = Mapping[str, Any]

COLUMNS = ("scenario", "result", "return", "cost", "fallbacks", "p50 ms", "p99 ms", "stop")


def cells(result: Result) -> list[str]:
    outcome = {True: "pass", False: f"FAIL: {', '.join(result['complaints'])}", None: "not judged"}
    stop = ""
    if result["failure"]:
        seconds = "never" if result["stop_seconds"] is None else f"{result['stop_seconds']} s"
        stop = f"{seconds}, {result['stop_metres']} m"
    latency = result["latency_ms"]
    return [
        result["name"],
        outcome[result["passed"]],
        f"{result['return']:.1f}",
        f"{result['cost']:.1f}",
        f"{result['fallbacks'] / result['steps']:.1%}",
        *(f"{latency[level]:.1f}" if latency else "-" for level in ("p50", "p99")),
        stop,
    ]


def page(report: Result, latencies: Mapping[str, Sequence[float]]) -> str:
    title = f"{report['policy']} on {report['task']}: {'passed' if report['passed'] else 'FAILED'}"
    method = (
        f"A {report['kind']} test against {report['endpoint']}, shield {report['shield']}, policy "
        f"{report['policy_hash'][:12]}, {report['suite']['trials']} trials of each scenario from "
        f"seed {report['suite']['seed']}. Return and cost are scaled to the length of an episode. "
        "Stopping time and distance are the worst of the trials."
    )
    results = report["scenarios"]
    failed = [number for number, result in enumerate(results) if result["passed"] is False]
    table = html_table(COLUMNS, map(cells, results), failed)
    return document(title, [f"<p>{escape(method)}</p>", table, _plots(report, latencies)])


def _plots(report: Result, latencies: Mapping[str, Sequence[float]]) -> str:
    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    _plot_latency(left, latencies, report["deadline_ms"])
    _plot_cost(right, report["scenarios"])
    return inline_svg(figure)


def _plot_latency(axes: Axes, latencies: Mapping[str, Sequence[float]], deadline_ms: float) -> None:
    for name, seconds in list(latencies.items())[:3]:
        if seconds:
            axes.ecdf(1000 * np.array(seconds), complementary=True, label=name)
    axes.axvline(deadline_ms, color="0.4", linestyle="--", label="deadline")
    axes.set(title="Round trips", xlabel="ms", ylabel="share that took longer", yscale="log")
    axes.set_xlim(left=0)
    axes.legend()


def _plot_cost(axes: Axes, results: Sequence[Result]) -> None:
    for told, label in ((True, "compensated"), (False, "uncompensated")):
        points = [
            (1000 * r["action_delay"], r["cost"])
            for r in results
            if r["name"] == "nominal" or (r["action_delay"] and r["compensated"] == told)
        ]
        axes.plot([x for x, _ in points], [y for _, y in points], marker="o", label=label)
    axes.set(title="Cost against delay", xlabel="action delay, ms", ylabel="cost for an episode")
    axes.legend()
