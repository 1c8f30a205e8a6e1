"""`sim demo`: the same episodes with the shield off and on, through the real server."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from bridge.launch import launch
from bridge.remote import Remote
from bridge.timing import percentiles_ms
from sim.evaluation import animation
from sim.evaluation.drive import Score, connect, drive
from sim.plant import Plant
from sim.task import Task


def demo(task: Task, policy: str, seeds: Sequence[int], video: Path) -> None:
    animation.check_destination(video, task)
    console, plant = Console(markup=False, highlight=False), Plant(task)
    table = Table("shield", "return", "cost", "interventions", "latency p50", "latency p99")
    table.caption = f"Means of {len(seeds)} episodes. Latency is back to back."
    runs = {}
    for mode in ("off", "on"):
        with (
            console.status(f"driving with the shield {mode}"),
            launch(policy, "--shield", mode) as server,
            connect(Remote(server.endpoint), plant) as client,
        ):
            runs[mode] = episodes = [drive(client, plant, seed) for seed in seeds]
        score = Score(task, episodes).summary()
        latency = percentiles_ms([m.seconds for episode in episodes for m in episode.moments])
        table.add_row(
            mode,
            f"{score['return']:.1f}",
            f"{score['cost']:.1f}",
            f"{score['interventions'] / score['decisions']:.1%}",
            *(f"{latency[level]:.1f} ms" for level in ("p50", "p99")),
        )
    console.print(table)

    worst = max(range(len(seeds)), key=lambda i: runs["off"][i].moments[-1].total_cost)
    with console.status("drawing"):
        animation.save(video, plant.task, {f"shield {m}": run[worst] for m, run in runs.items()})
    console.print(f"wrote {video}: seed {seeds[worst]}, the costliest with the shield off")
