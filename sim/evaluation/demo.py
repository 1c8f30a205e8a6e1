"""`sim demo`: the same episodes with the shield off and on, through the real server."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from bridge.launch import launch
from bridge.remote import Remote
from bridge.timing import percentiles_ms
from sim.evaluation import animation
from sim.evaluation.drive import Episode, Score, connect, drive
from sim.plant import Plant
from sim.task import Task


def demo(policies: Sequence[tuple[Task, str]], seeds: Sequence[int], video: Path) -> None:
    """Each task, with its policy, gets a table and a row of the video."""
    console = Console(markup=False, highlight=False)
    for task, _ in policies:
        animation.check_destination(video, task)
    rows = [_compare(task, policy, seeds, console) for task, policy in policies]
    with console.status("drawing"):
        animation.save(video, rows)
    console.print(f"wrote {video}: the episode that cost most with the shield off")


def _compare(
    task: Task, policy: str, seeds: Sequence[int], console: Console
) -> tuple[Task, dict[str, Episode]]:
    plant = Plant(task)
    table = Table("shield", "return", "cost", "interventions", "latency p50", "latency p99")
    table.title = f"{Path(policy).stem} in {task.name}"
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
    return plant.task, {f"shield {mode}": episodes[worst] for mode, episodes in runs.items()}
