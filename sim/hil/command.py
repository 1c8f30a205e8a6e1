"""`sim hil`: run the suite, and write and print its results."""

import json
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.table import Table

from bridge.errors import ForestallError
from bridge.remote import Remote
from bridge.transport.endpoints import is_local
from bridge.transport.handshake import Expect
from sim.evaluation.drive import Controller
from sim.hil import report
from sim.hil.suite import Suite
from sim.hil.trial import run_trial
from sim.plant import Plant
from sim.task import Task


def hil(task: Task, remote: Remote, suite: Suite, out: Path, controller: Controller | None) -> bool:
    with remote.client() as scout:
        suite = suite.fitted_to(scout.server)
    scenarios = suite.scenarios()
    # Whatever can be refused is refused now, and not minutes in.
    for delay in suite.action_delays or ():
        Plant(task, delay)
    longest = max(scenario.action_delay * scenario.compensated for scenario in scenarios)
    with remote.client(action_delay=longest) as client:
        server, deadline = client.server, client.deadline
    task = task.suited_to(server.robot)
    Expect(robot=task.robot).enforce(server)
    if any((out / name).exists() for name in ("report.json", "report.html")):
        raise ForestallError(f"{out} already holds a report; choose a new --out")
    out.mkdir(parents=True, exist_ok=True)

    console, results, latencies = Console(markup=False, highlight=False), [], {}
    seeds = range(suite.seed, suite.seed + suite.trials)
    for number, scenario in enumerate(scenarios, start=1):
        # No live display: its thread would disturb the timing.
        console.print(f"{number}/{len(scenarios)} {scenario.name}")
        trials = [
            run_trial(task, remote, scenario, suite.seconds, seed, controller) for seed in seeds
        ]
        results.append(suite.judge(scenario, trials))
        latencies[scenario.name] = [seconds for trial in trials for seconds in trial.latencies]

    summary = {
        "format": 1,
        "kind": "software-in-the-loop" if is_local(remote.endpoint) else "networked",
        "passed": all(result["passed"] is not False for result in results),
        "task": task.name,
        "endpoint": remote.endpoint,
        "curve": remote.key is not None,
        "policy": server.policy,
        "policy_hash": server.policy_hash,
        "shield": server.shield,
        "deadline_ms": 1000 * deadline,
        "suite": asdict(suite),
        "scenarios": results,
    }
    (out / "report.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    (out / "report.html").write_text(report.page(summary, latencies), encoding="utf-8")
    table = Table(*report.COLUMNS, title=str(summary["kind"]))
    for result in results:
        table.add_row(*report.cells(result))
    console.print(table)
    console.print(f"{'passed' if summary['passed'] else 'FAILED'}; wrote {out / 'report.html'}")
    return bool(summary["passed"])
