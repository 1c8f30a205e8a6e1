"""`training report`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from bridge.files import write_atomically
from sim.tasks import TASKS
from training.algorithms.cerl.video_prediction import predict_video
from training.export.pipeline import load_agent
from training.report import pages, plots, tables
from training.report.pages import Picture, Section
from training.report.rows import Row, apart, by_task
from training.report.sources import gather
from training.runs.folder import WEIGHTS


@dataclass(frozen=True)
class ReportCommand:
    """Compare runs, and results of `sim drive --json`, in tables and plots."""

    runs: tyro.conf.Positional[tuple[Path, ...]]
    """Runs, folders of runs, or JSON files. A result in a run's folder belongs to that run."""
    out: Annotated[Path, tyro.conf.arg(aliases=["-o"])] = Path("report")
    """A folder for report.html, report.md and its pictures."""

    def __call__(self) -> None:
        sections = compose(self.runs)
        files = {p.file: p.png for section in sections for p in section.pictures}
        files["report.md"] = pages.markdown(sections).encode()
        files["report.html"] = pages.html(sections).encode()
        self.out.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            with write_atomically(self.out / name) as file:
                file.write(content)
        print(f"wrote {self.out / 'report.html'} and {self.out / 'report.md'}")


def compose(paths: Sequence[Path]) -> list[Section]:
    return [_section(task, rows) for task, rows in by_task(apart(gather(paths))).items()]


def _section(task: str, rows: list[Row]) -> Section:
    stem = re.sub(r"[^\w-]", "_", task)
    caption = f"{task}: return, cost, its rate and its sum in training, and return against cost"
    pictures = [Picture(f"{stem}.png", caption, plots.learning(task, rows))]
    walked = [row for row in rows if any(drive.paths for drive in row.drives)]
    if walked and task in TASKS and (maze := TASKS[task].floor_plan):
        caption = f"{task}: the path of each episode, with a dot where it ended"
        pictures.append(Picture(f"{stem}-paths.png", caption, plots.paths(maze, walked)))
    seeing = {s.label: s for row in rows for s in row.seeds[:1] if "image" in s.inputs}
    for number, (label, seed) in enumerate(seeing.items()):
        if (run := seed.run) and (config := seed.config) and run.has(WEIGHTS):
            frames = predict_video(config.adapted_task(), load_agent(run, config)[0])
            caption = f"{label}: real frames, and those imagined from the actions after 0 s"
            pictures.append(Picture(f"{stem}-frames-{number}.png", caption, plots.video(*frames)))
    return Section(
        task,
        [*filter(None, (tables.scores(rows), *tables.training(rows), tables.routes(rows)))],
        pictures,
    )
