"""The `sim` command. It imports a simulator only once it knows which is wanted."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro
from rich.console import Console
from rich.progress import track

from bridge.command import plain_errors, print_report, require_extra
from bridge.errors import ForestallError
from bridge.remote import Remote
from sim import plugins
from sim.evaluation.drive import Controller, Score, connect, drive
from sim.hil.suite import Suite
from sim.plant import Plant
from sim.tasks import find_task

_INLINE = tyro.conf.arg(name="")


def _seeds(first: int, count: int) -> range:
    if count < 1 or not 0 <= first <= 2**32 - count:
        raise ForestallError("--episodes must be positive, and --seed from 0 to 2^32 - 1")
    return range(first, first + count)


def _controller(name: str | None) -> Controller | None:
    advice = "a function from an observation to an action"
    return None if name is None else plugins.make(name, Callable, advice)


@dataclass(frozen=True)
class Drive:
    """Play the robot for a running `runtime serve`, in lockstep."""

    task: str
    """The task, such as point-goal, robot.toml, SafetyPointGoal1-v0 or my_module:make_task."""
    remote: Annotated[Remote, _INLINE]
    controller: str | None = None
    """Drive with this controller (my_package.module:make_controller) behind the policy's filter."""
    episodes: int = 10
    """The number of episodes to run."""
    seed: int = 0
    """The seed of the first episode. Later episodes count up from it."""
    action_delay: float = 0.0
    """The delay in seconds between a command and the motors' response."""
    uncompensated: bool = False
    """Do not tell the runtime about the action delay, so that it cannot compensate."""
    json: bool = False
    """Print the report as JSON, with the results of each episode."""
    video: Path | None = None
    """Save a video of the first episode to this .gif or .mp4 file."""

    def __call__(self) -> None:
        task, seeds = find_task(self.task), _seeds(self.seed, self.episodes)
        controller = _controller(self.controller)
        plant, score = Plant(task, self.action_delay), Score(task)
        if self.video:
            from sim.evaluation import animation

            animation.check_destination(self.video, task)
        told = 0.0 if self.uncompensated else self.action_delay
        console = Console(stderr=True)
        with connect(self.remote, plant, action_delay=told) as client:
            for seed in track(seeds, task.name, console=console, disable=not console.is_terminal):
                episode = drive(client, plant, seed, controller)
                score.add(episode)
                if self.video and seed == self.seed:
                    titled = {f"shield {client.server.shield}": episode}
                    animation.save(self.video, [(plant.task, titled)])

        server = client.server
        report = {"task": task.name, "simulator": task.engine, **score.summary()}
        report |= {"policy": server.policy, "policy_hash": server.policy_hash}
        report |= {"shield": server.shield, "action_delay": self.action_delay}
        if self.controller:
            report["controller"] = self.controller
        if self.json:
            report |= {"compensated_delay": told, "fields": list(server.robot.observation)}
            report |= {"trained_steps": server.trained_steps, **score.details()}
        print_report(report, self.json)


@dataclass(frozen=True)
class Demo:
    """Serve policies, by default shipped ones, drive each with the shield off and on, and draw."""

    task: tuple[str, ...] = ("point-goal",)
    """The tasks or robot files to simulate, each in a row of the video."""
    policy: tuple[str, ...] = ()
    """For each, the policy file, guard or shipped policy to serve; by default ites-TASK."""
    episodes: int = 5
    """The number of episodes to run with the shield off, and again with it on."""
    seed: int = 0
    """The seed of the first episode. Later episodes count up from it."""
    video: Path = Path("demo.gif")
    """The .gif or .mp4 file to write."""

    def __call__(self) -> None:
        require_extra("sim")
        from sim.evaluation.demo import demo

        tasks = [find_task(name) for name in self.task]
        policies = self.policy or [f"ites-{task.name}" for task in tasks]
        if not 0 < len(tasks) == len(policies):
            raise ForestallError("name one --policy for each --task")
        demo([*zip(tasks, policies, strict=True)], _seeds(self.seed, self.episodes), self.video)


@dataclass(frozen=True)
class Hil:
    """Test a runtime on the wall clock while the network, a sensor or the server fails.

    Without --connect it starts a server of its own. Exits with 1 if a scenario fails.
    """

    remote: Annotated[Remote, _INLINE]
    suite: Annotated[Suite, _INLINE]
    task: str = "point-goal"
    """The task to simulate."""
    policy: str | None = None
    """The policy to serve when --connect is not given; by default ites-TASK."""
    controller: str | None = None
    """Drive with this controller (my_package.module:make_controller) behind the policy's filter."""
    out: Path | None = None
    """A folder for report.json and report.html; by default a new one under runs/."""

    def __call__(self) -> None:
        task = find_task(self.task)
        require_extra("sim")
        from sim.hil.command import hil

        out = self.out or Path("runs", time.strftime("hil-%Y%m%d-%H%M%S"))
        with self.remote.or_launched(self.policy or f"ites-{task.name}") as remote:
            sys.exit(not hil(task, remote, self.suite, out, _controller(self.controller)))


def main() -> None:
    commands: dict[str, Any] = {"drive": Drive, "demo": Demo, "hil": Hil}
    with plain_errors():
        config = (tyro.conf.FlagCreatePairsOff,)
        tyro.extras.subcommand_cli_from_dict(commands, prog="sim", config=config)()
