"""The `training` command."""

import gc
import sys
from typing import Any

from bridge.command import plain_errors, require_extra


def main() -> None:
    with plain_errors():
        require_extra("train")
        _dispatch(sys.argv[1:])


def _dispatch(arguments: list[str]) -> None:
    gc.disable()  # Collecting among torch's modules would take a fifth of the start.
    import tyro

    # These need torch, even for their help.
    from training.commands import ExportCommand, ResumeCommand, RunCommand
    from training.fit.command import FitCommand, GuardCommand
    from training.fit.describe import DescribeCommand
    from training.logs.review import ReviewCommand
    from training.report.command import ReportCommand
    from training.sweep.command import SweepCommand

    gc.freeze()
    gc.enable()
    commands: dict[str, Any] = {
        "run": RunCommand,
        "resume": ResumeCommand,
        "export": ExportCommand,
        "describe": DescribeCommand,
        "guard": GuardCommand,
        "fit": FitCommand,
        "review": ReviewCommand,
        "sweep": SweepCommand,
        "report": ReportCommand,
    }
    if arguments and hasattr(commands.get(arguments[0]), "parse"):
        commands[arguments[0]].parse(arguments[1:])()
    else:
        tyro.extras.subcommand_cli_from_dict(commands, args=arguments, prog="training")()
