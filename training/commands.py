"""The subcommands of `training`."""

from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from bridge.errors import ForestallError
from training.checks import check_numbers
from training.export import export
from training.ites.settings import PRESETS, ITESSettings, without_safety
from training.ites.shield import ShieldSettings
from training.runs import Recipe, Run
from training.train import train

ALGORITHMS: dict[str, Callable[[ITESSettings], ITESSettings]] = {
    "ites": lambda settings: settings,
    "hrac": without_safety,
}


def _preset() -> ITESSettings:
    """The chosen preset gives the other options their defaults, so it is read ahead of them."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--preset")
    return PRESETS.get(parser.parse_known_args()[0].preset, PRESETS["default"])


@dataclass(frozen=True)
class RunCommand:
    """Train a policy. The same command again resumes it."""

    algorithm: tyro.conf.Positional[str]
    """ites, or hrac: the same without any safety term."""
    task: str
    out: Path
    """The run's folder."""
    seed: int = 0
    steps: int | None = None
    """Stop when the run has this many simulator steps, in place of --total-steps."""
    minutes: float | None = None
    """Stop after this long."""
    preset: Literal["default", "paper"] = "default"
    device: str = "cpu"
    """For example cuda."""
    settings: Annotated[ITESSettings, tyro.conf.arg(name="")] = field(default_factory=_preset)

    def __call__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            choices = ", ".join(ALGORITHMS)
            raise ForestallError(f"unknown algorithm {self.algorithm!r}; choose from {choices}")
        if any(limit is not None and not limit > 0 for limit in (self.steps, self.minutes)):
            raise ForestallError("--steps and --minutes must be positive")
        if not 0 <= self.seed < 2**63:
            raise ForestallError("--seed must be zero or more, and fit in 63 bits")
        check_numbers(self.settings)
        recipe = Recipe(
            self.algorithm, self.task, self.seed, ALGORITHMS[self.algorithm](self.settings)
        )
        run = Run(self.out)
        steps = train(run, recipe, steps=self.steps, minutes=self.minutes, device=self.device)
        print(f"{self.out} has {steps:,} steps; next: training export {self.out} -o policy.onnx")


@dataclass(frozen=True)
class ExportCommand:
    """Write a run's policy, world model, cost model and shield as one verified ONNX file."""

    run: tyro.conf.Positional[Path]
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"])]
    parts: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also write the policy, the world model and the cost model as separate files."""
    shield: ShieldSettings = field(default_factory=ShieldSettings)

    def __call__(self) -> None:
        check_numbers(self.shield, "--shield.")
        print("calibrating, converting and verifying; this takes a minute or two", flush=True)
        for path in export(Run(self.run), self.output, self.shield, with_parts=self.parts):
            print(f"wrote {path}")


def dispatch() -> None:
    commands: dict[str, Any] = {"run": RunCommand, "export": ExportCommand}
    tyro.extras.subcommand_cli_from_dict(commands, prog="training")()
