"""The subcommands of `training`. The defaults of each depend on what it is asked to work on."""

from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, get_args

import tyro

from bridge.errors import ForestallError
from models_export.safety.settings import ShieldSettings
from runtime import describe
from runtime.policy import Policy
from sim.tasks import POINT_GOAL, find_task
from training.algorithms import ALGORITHMS, Preset, find_algorithm
from training.export.pipeline import export
from training.rl.learner import Schedule
from training.runs.checks import check_numbers, check_seed
from training.runs.curves import read_rows
from training.runs.folder import DESCRIPTION, Run, RunConfig
from training.runs.train import train

_HELP = ("-h", "--help")


@dataclass(frozen=True)
class RunCommand:
    """Train a policy. The same command again resumes it."""

    algorithm: tyro.conf.Positional[str]
    """The algorithm: ites, cerl, a baseline (hrac, hrac-lag, hrac-safe-subgoals,
    hrac-safe-controller, td3-lag, sac-lag, ppo-lag, mbppo-lag, lambda, cerl-penalty or cerl-mean),
    or my_package.module:make_agent."""
    task: str
    """The task, such as point-goal, robot.toml, SafetyRacecarGoal1-v0 or my_module:make_task. With
    the algorithm and the preset, it decides the defaults of the other options."""
    out: Path
    """The folder for the run's settings, checkpoint, weights and learning curves."""
    settings: Annotated[Schedule, tyro.conf.arg(name="")]
    seed: int = 0
    """The random seed of the run."""
    steps: int | None = None
    """Stop when the run has this many simulator steps, in place of --total-steps."""
    minutes: float | None = None
    """Stop after this many minutes."""
    preset: Preset = "default"
    """Start from Forestall's default settings, or from those of the algorithm's paper."""
    device: str = "cpu"
    """The torch device to train on, such as cuda."""

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "RunCommand":
        ahead = ArgumentParser(add_help=False, allow_abbrev=False)
        ahead.add_argument("--task", nargs="?", default=POINT_GOAL.name)
        ahead.add_argument("--preset", nargs="?")
        ahead.add_argument("--observe", nargs="?")
        known = ahead.parse_known_args(arguments)[0]
        name = arguments[0] if arguments and arguments[0] not in _HELP else "ites"
        if name.startswith("-"):
            raise ForestallError(f"name the algorithm first: one of {', '.join(ALGORITHMS)}")
        preset: Preset = known.preset if known.preset in get_args(Preset) else "default"
        task = find_task(known.task or POINT_GOAL.name)
        settings = find_algorithm(name).settings(task, preset, known.observe)
        default = cls(tyro.MISSING, tyro.MISSING, tyro.MISSING, settings)
        return tyro.cli(cls, args=arguments, default=default, prog="training run")

    def config(self) -> RunConfig:
        _check_limits(self.steps, self.minutes)
        check_seed(self.seed)
        check_numbers(self.settings)
        return RunConfig(self.algorithm, self.task, self.seed, self.settings)

    def __call__(self) -> None:
        _train(Run(self.out), self.config(), self.steps, self.minutes, self.device)


@dataclass(frozen=True)
class ResumeCommand:
    """Go on with a run, whose folder holds its task and settings."""

    run: tyro.conf.Positional[Path]
    """The folder of the run to resume."""
    steps: int | None = None
    """Stop when the run has this many simulator steps. By default it stops at the --steps that it
    was interrupted before, or else at its total."""
    minutes: float | None = None
    """Stop after this many minutes."""
    device: str = "cpu"
    """The torch device to train on, such as cuda."""

    def __call__(self) -> None:
        _check_limits(self.steps, self.minutes)
        run = Run(self.run)
        until, rows = run.description().until, read_rows(self.run)
        if until and rows and (rows[-1]["steps"] or 0) >= until:
            until = None
        _train(run, run.config(), self.steps or until, self.minutes, self.device)


def _check_limits(*limits: float | None) -> None:
    if any(limit is not None and not limit > 0 for limit in limits):
        raise ForestallError("--steps and --minutes must be positive")


def _train(
    run: Run, config: RunConfig, steps: int | None, minutes: float | None, device: str
) -> None:
    steps = train(run, config, steps=steps, minutes=minutes, device=device)
    print(f"{run.folder} has {steps:,} steps; next: training export {run.folder} -o policy.onnx")


@dataclass(frozen=True)
class ExportCommand:
    """Write a run's policy, world model, cost model and shield as one verified ONNX file."""

    run: tyro.conf.Positional[Path]
    """The folder of the run to export."""
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"])]
    """The ONNX file to write."""
    parts: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also write the policy, the world model and the cost model as separate files."""
    shield: Any = ShieldSettings()
    """The shield's settings. Any that are not given keep the run's values."""

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "ExportCommand":
        ahead = ArgumentParser(add_help=False, allow_abbrev=False)
        ahead.add_argument("-o", "--output", nargs="?")
        words = ahead.parse_known_args(arguments)[1]
        runs = [run for word in words if (run := Run(Path(word))).has(DESCRIPTION)]
        shield = getattr(runs[0].config().settings, "shield", cls.shield) if runs else cls.shield
        default = cls(tyro.MISSING, tyro.MISSING, shield=shield)
        return tyro.cli(cls, args=arguments, default=default, prog="training export")

    def __call__(self) -> None:
        check_numbers(self.shield, "--shield.")
        run = Run(self.run)
        config = run.config()
        if hasattr(settings := config.settings, "shield"):
            changes: dict[str, Any] = {"shield": self.shield}
            config = replace(config, settings=replace(settings, **changes))
        elif self.shield != ShieldSettings():
            raise ForestallError(f"the policy in {self.run} has no shield to set")
        print("calibrating, converting and verifying; this takes a minute or two", flush=True)
        written = export(run, config, self.output, with_parts=self.parts)
        describe.show(Policy(self.output))
        for path in written:
            print(f"wrote {path}")
