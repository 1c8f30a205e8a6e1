"""`training guard` and `training fit`."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import tyro

from bridge.robot_file import read_robot
from bridge.spec import RobotSpec
from models_export.onnx.policy_file import Draft, check_destination
from models_export.safety.settings import ShieldSettings
from runtime import describe
from runtime.metadata import Metadata
from runtime.policy import Policy
from runtime.signature import Feed
from training.export import verification
from training.fit import data, declared
from training.fit.identify import Windows, identify
from training.fit.learning import hazards_are_solid, learn
from training.fit.settings import FitSettings
from training.fit.unexplained import unexplained
from training.logs.forecasts import forecast, motion_errors
from training.logs.reading import read_logs
from training.logs.segments import cut
from training.logs.track import Track
from training.models.calibration import build_graph, calibrate
from training.models.hazards import LearnedHazards
from training.nn.device import prepare_torch
from training.runs.checks import check_numbers, check_seed

_BLOCK_HORIZONS = 6
_REHEARSED_BLOCKS = 2


@dataclass(frozen=True)
class GuardCommand:
    """Make a guard for any controller from a robot file alone, with no logs and no training."""

    robot: tyro.conf.Positional[Path]
    """The robot file, which gives its footprint, drive and lidars."""
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"])]
    """The ONNX file to write."""
    settings: Annotated[ShieldSettings, tyro.conf.arg(name="")] = ShieldSettings()
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print what `runtime inspect --json` would."""

    def __call__(self) -> None:
        check_numbers(self.settings)
        check_destination(self.output)
        robot = read_robot(self.robot)
        _begin("converting, verifying and testing", self.json, seed=0)
        draft = declared.draft_guard(robot, self.settings)
        metadata = declared.prove(draft, _about("guard", self.settings))
        _finish(draft, metadata, self.output, self.json)


def _begin(work: str, quiet: bool, seed: int) -> None:
    if not quiet:
        print(f"{work}; this takes a minute or two", flush=True)
    prepare_torch()
    torch.manual_seed(seed)


def _about(algorithm: str, settings: ShieldSettings) -> dict[str, Any]:
    return {"algorithm": algorithm, "settings": asdict(settings), "forestall": version("forestall")}


def _finish(draft: Draft, metadata: Metadata, output: Path, as_json: bool) -> None:
    draft.write(output, metadata)
    if as_json:
        print(json.dumps(describe.summary(Policy(output))))
    else:
        describe.show(Policy(output))
        print(f"wrote {output}")


@dataclass(frozen=True)
class FitCommand:
    """Learn a guard for any controller from a robot's logs, with no simulator."""

    logs: tyro.conf.Positional[tuple[Path, ...]]
    """ROS bags, our .mcap recordings, or CSV files."""
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"])]
    """The ONNX file to write."""
    settings: Annotated[FitSettings, tyro.conf.arg(name="")] = FitSettings()
    robot: Path | None = None
    """The robot file. With it the logs need no costs, and only correct its drive."""
    columns: Path | None = None
    """For CSV files: a TOML file that maps their columns to fields."""
    topics: tuple[tuple[str, str], ...] = ()
    """Where a bag has several: odom, cmd_vel or a lidar's name, each followed by its topic."""
    seed: int = 0
    """The random seed of the learning."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print what `runtime inspect --json` would."""

    def __call__(self) -> None:
        settings = self.settings
        check_numbers(settings)
        check_seed(self.seed)
        check_destination(self.output)
        given = read_robot(self.robot) if self.robot else None
        tracks = read_logs(self.logs, self.columns, given, self.topics)
        robot = given or data.guarded_robot(tracks[0])
        if robot.lidars:  # It need not have reported its costs.
            tracks = [track._replace(cost=np.nan_to_num(track.cost)) for track in tracks]
        period = robot.control_period
        horizon = settings.horizon_steps(period, settings.lookahead_steps(period))
        segments, splits = cut(tracks, robot)
        amounts = data.require_enough(segments, splits)
        rows = min(_BLOCK_HORIZONS * horizon, max(amounts["steps"] // 5, 2 * horizon))
        learning, held_out = data.hold_out(segments, rows)
        _begin("learning, converting and verifying", self.json, self.seed)

        fit = _correct_drive if robot.roles and robot.roles.drive else _learn_models
        draft, metadata = fit(robot, learning, held_out, settings)
        training = _about("fit", settings) | {"seed": self.seed, **amounts, **splits}
        errors = motion_errors([one for block in held_out[:200] for one in forecast(draft, block)])
        metadata = replace(
            metadata,
            training={**training, **metadata.training},
            calibration={**metadata.calibration, "motion": errors},
        )
        _finish(draft, metadata, self.output, self.json)


def _correct_drive(
    robot: RobotSpec, learning: list[Track], held_out: list[Track], settings: FitSettings
) -> tuple[Draft, Metadata]:
    assert robot.roles and robot.roles.drive
    drive, errors = identify(
        robot.roles.drive, Windows.of(learning), Windows.of(held_out or learning)
    )
    learned = None
    if hazards := unexplained(learning):
        learned = LearnedHazards(learn(robot, learning, hazards, settings), solid=True)
        learned.calibrate(data.as_episodes(learning).observation)
    robot = replace(robot, roles=replace(robot.roles, drive=drive))
    draft = declared.draft_guard(robot, settings, learned)
    return draft, declared.prove(draft, errors | {"learned_hazards": bool(learned)})


def _learn_models(
    robot: RobotSpec, learning: list[Track], held_out: list[Track], settings: FitSettings
) -> tuple[Draft, Metadata]:
    hazards = unexplained(learning) if robot.lidars else learning
    models, seen = learn(robot, learning, hazards, settings), data.as_episodes(learning)
    solid = bool(robot.lidars) or hazards_are_solid(models, seen)
    calibrated = calibrate(models, settings, robot.control_period, seen, solid)
    graph = build_graph(robot, models, calibrated, seen, settings.max_delay, learned=bool(hazards))
    draft = Draft(graph, replace(graph.metadata(f"guard-{robot.name}"), training={"solid": solid}))
    verified = draft.verify(_rehearse(draft, held_out[:_REHEARSED_BLOCKS]))
    return draft, verification.calibrated(
        draft,
        data.as_episodes(held_out),
        graph.tested_horizons,
        verified,
        needs_hazards=bool(hazards),
    )


def _rehearse(draft: Draft, blocks: list[Track]) -> Iterator[Feed]:
    """Filter the logged actions, in every mode and with delays, and now and then check them."""
    robot, horizon = draft.metadata.robot, draft.metadata.horizon
    conditions = cycle(verification.modes_and_delays(draft))
    for block in blocks:
        state, actions = None, block.action.astype(np.float32)
        for row, (action, (shield, delay)) in enumerate(zip(actions, conditions, strict=False)):
            observation = block.observed(row)
            in_flight = np.tile(action, (robot.periods(delay), 1)) if delay else None
            ask = partial(draft.feed, observation, proposed=action)
            yield (feed := ask(shield=shield, state=state, delay=delay, in_flight=in_flight))
            if (outputs := draft.run(feed)).intervened:
                # From a fresh state too, so that `runtime latency` can force the search.
                yield ask()
            if row % horizon == 0:
                yield draft.feed(observation, actions=actions[row : row + horizon])
            state = outputs.next_state
