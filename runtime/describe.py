"""`runtime inspect`: what a policy file holds."""

from dataclasses import asdict, astuple
from typing import Any

from rich.console import Console
from rich.table import Table

from runtime.policy import Policy


def summary(policy: Policy) -> dict[str, Any]:
    body = {key: value for key, value in asdict(policy.metadata).items() if key != "references"}
    return {"hash": policy.hash, **body}


def show(policy: Policy) -> None:
    metadata, robot = policy.metadata, policy.metadata.robot
    console = Console(markup=False, emoji=False, highlight=False)  # A file's text stays text.
    trained = {k: v for k, v in metadata.training.items() if not isinstance(v, dict)}
    facts = Table.grid(padding=(0, 2))
    facts.add_row("policy", metadata.name)
    facts.add_row("sha256", policy.hash)
    facts.add_row("robot", f"{robot.name}, one action every {robot.control_period:g} s")
    facts.add_row("abilities", ", ".join(metadata.abilities))
    facts.add_row(
        "limits", f"checks of {metadata.horizon} steps, delays of {metadata.max_delay:g} s"
    )
    facts.add_row("unsafe", f"above a risk of {metadata.risk_limit:g}")
    facts.add_row("trusted", "yes" if metadata.trusted else "no: it never says safe")
    facts.add_row("training", ", ".join(f"{key} {value}" for key, value in trained.items()))
    if limits := metadata.calibration.get("limits"):
        facts.add_row("measured", ", ".join(f"{key} {value:g}" for key, value in limits.items()))
    if drive := robot.roles and robot.roles.drive:
        facts.add_row("drive", ", ".join(f"{key} {value}" for key, value in asdict(drive).items()))
    console.print(facts)

    fields = Table("field", "shape", "dtype", "unit", "frame", "range", "encoding")
    for name, f in robot.observation.items():
        limits = {"from": f.low, "to": f.high}
        span = " ".join(f"{word} {limit}" for word, limit in limits.items() if limit is not None)
        fields.add_row(name, str(f.shape), f.dtype, f.unit, f.frame, span, f.encoding)
    actions = Table("action", "low", "high", "rest")
    for row in zip(*astuple(robot.action), strict=True):
        actions.add_row(*map(str, row))
    console.print(fields, actions)

    rates = Table(
        "steps ahead", "missed hazards", "false alarms", "unknown", title="Held-out errors"
    )
    for row in metadata.calibration.get("by_horizon", ()):
        rates.add_row(
            str(row["steps"]),
            _misses(row),
            f"{_percent(row['false_alarm_rate'])} of {row['clear_windows']}",
            _percent(row["unknown_rate"]),
        )
    console.print(rates)
    if rows := metadata.calibration.get("motion"):
        errors = Table("steps ahead", "mean", "p95", "of a distance of", title="Position errors, m")
        for row in rows:
            errors.add_row(*(f"{row[key]:g}" for key in ("steps", "mean", "p95", "moved")))
        console.print(errors)


def _misses(row: dict[str, Any]) -> str:
    rate = _percent(row["miss_rate"])
    if "hazard_entries" not in row:  # As 0.1.0 counted them.
        return f"{rate} of {row['hazardous_windows']} overlapping windows"
    return f"{rate} of {row['hazard_entries']} (at most {_percent(row['miss_rate_bound'])})"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
