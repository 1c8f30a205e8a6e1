"""`training review`: where a filter would have stepped in, and how well it foresaw the motion."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import tyro

from bridge.errors import ForestallError
from bridge.files import write_atomically
from bridge.step import Shield, Verdict
from runtime.answers import judge
from runtime.policy import Policy, locate
from sim.evaluation.sketch import Sketch, sketch
from training.logs.forecasts import forecast
from training.logs.reading import read_logs, without_goal
from training.logs.review_page import SKETCHED, Watched, page, summary
from training.logs.segments import cut
from training.logs.track import Track

_QUIET = 5
"""An objection is drawn if it follows so many steps without one."""


@dataclass(frozen=True)
class ReviewCommand:
    """Show where a filter would have stepped in on logs, and imagined against actual motion."""

    logs: tyro.conf.Positional[tuple[Path, ...]]
    """The logs to review: ROS bags, our .mcap recordings, or CSV files."""
    policy: str
    """A policy file or guard, or the name of a shipped one."""
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"])] = Path("review.html")
    """The HTML file to write."""
    columns: Path | None = None
    """A TOML file that maps the columns of CSV logs to the robot's fields."""
    topics: tuple[tuple[str, str], ...] = ()
    """Where a bag has several: odom, cmd_vel or a lidar's name, each followed by its topic."""

    def __call__(self) -> None:
        if self.output.suffix != ".html" or not self.output.parent.is_dir():
            raise ForestallError(
                f"cannot write {self.output}: name an .html in a folder that exists"
            )
        policy = Policy(locate(self.policy))
        if "filter" not in policy.metadata.abilities:
            raise ForestallError(f"the policy {policy.metadata.name} has no filter")
        robot = policy.metadata.robot
        robot = without_goal(robot) if robot.lidars else robot
        # A robot that was watched need not have reported its costs.
        tracks = [
            t._replace(cost=np.nan_to_num(t.cost))
            for t in read_logs(self.logs, self.columns, robot, self.topics)
        ]
        segments, splits = cut(tracks, robot)
        if not segments:
            raise ForestallError(f"the logs hold no run of steps: {dict(splits)}")
        watched = [watch(policy, segment) for segment in segments]
        with write_atomically(self.output) as file:
            file.write(page(policy, watched).encode())
        print(summary(policy, watched), f"wrote {self.output}", sep="\n")


def watch(policy: Policy, segment: Track) -> Watched:
    """Run the filter over a segment's logged actions, as `--shield monitor` would."""
    state = applied = None
    metadata, risks, objections = replace(policy.metadata, trusted=True), [], []
    verdicts: list[Verdict] = []
    sketches: dict[str, Sketch] = {}
    for row, action in enumerate(segment.action.astype(np.float32)):
        feed = policy.feed(
            segment.observed(row),
            shield=Shield.MONITOR,
            state=state,
            applied=applied,
            proposed=action,
            ages=segment.ages(row, metadata.robot),
        )
        outputs = policy.run(feed)
        risks.append(outputs.risk)
        verdict, reason = judge(outputs, metadata)
        verdicts.append(verdict)
        objections.append(verdict is not Verdict.SAFE)
        begins = objections[-1] and not any(objections[-_QUIET - 1 : -1])
        if begins and metadata.robot.lidars and len(sketches) < SKETCHED:
            seen, title = segment.observed(row), f"{segment.stamp[row]:.1f} s: {reason}"
            sketches[title] = sketch(metadata.robot, seen, outputs.obstacles, outputs.stop_pose)
        state, applied = outputs.next_state, action
    return Watched(
        segment,
        np.array(risks),
        np.array(objections),
        list(forecast(policy, segment)),
        sketches,
        verdicts.count(Verdict.UNKNOWN),
    )
