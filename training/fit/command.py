"""`training fit`."""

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
from models_export.onnx.policy_file import Draft, check_destination
from models_export.safety.settings import ShieldSettings
from runtime import describe
from runtime.metadata import Metadata
from runtime.policy import Policy
from runtime.signature import Feed
from training.export import verification
from training.fit import data, declared
from training.fit.learning import hazards_are_solid, learn
from training.fit.settings import FitSettings
from training.logs.forecasts import forecast, motion_errors
from training.logs.reading import read_logs
from training.logs.segments import cut
from training.logs.track import Track
from training.models.calibration import build_graph, calibrate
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
    """Our .mcap recordings, or CSV files."""
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"])]
    settings: Annotated[FitSettings, tyro.conf.arg(name="")] = FitSettings()
    columns: Path | None = None
    """For CSV files: a TOML file that maps their columns to fields."""
    seed: int = 0
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print what `runtime inspect --json` would."""

    def __call__(self) -> None:
        settings = self.settings
        check_numbers(settings)
        check_seed(self.seed)
        check_destination(self.output)
        tracks = read_logs(self.logs, self.columns)
        robot = data.guarded_robot(tracks[0])
        horizon = settings.horizon_steps(
            robot.control_period, settings.lookahead_steps(robot.control_period)
        )
        segments, splits = cut(tracks, robot)
        amounts = data.require_enough(segments, splits)
        learning, held_out = data.hold_out(segments, _BLOCK_HORIZONS * horizon)
        if not self.json:
            print("learning, converting and verifying; this takes a minute or two", flush=True)

        prepare_torch()
        torch.manual_seed(self.seed)
        models, seen = learn(robot, learning, settings), data.as_episodes(learning)
        solid = hazards_are_solid(models, seen)
        calibrated = calibrate(models, settings, robot.control_period, seen, solid)
        graph, shield = (
            build_graph(robot, models, calibrated, seen, settings.max_delay),
            calibrated.limits,
        )
        training = {"algorithm": "fit", "seed": self.seed, **amounts, **splits, "solid": solid}
        training |= {"settings": asdict(settings), "forestall": version("forestall")}
        metadata = replace(graph.metadata(f"guard-{robot.name}"), training=training)
        draft = Draft(graph, metadata)
        verified = draft.verify(_rehearse(draft, held_out[:_REHEARSED_BLOCKS]))
        horizons, episodes = (shield.lookahead, shield.horizon), data.as_episodes(held_out)
        metadata = verification.calibrated(draft, episodes, horizons, verified)
        errors = motion_errors([one for block in held_out[:200] for one in forecast(draft, block)])
        draft.write(
            self.output, replace(metadata, calibration={**metadata.calibration, "motion": errors})
        )
        if self.json:
            print(json.dumps(describe.summary(Policy(self.output))))
        else:
            describe.show(Policy(self.output))
            print(f"wrote {self.output}")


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
