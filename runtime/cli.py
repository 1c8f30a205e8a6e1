"""The `runtime` command."""

import json
import sys
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from bridge.command import plain_errors, print_report
from bridge.remote import Remote
from bridge.step import Shield
from bridge.transport import keys
from bridge.transport.handshake import Expect
from bridge.transport.link import Link
from runtime import latency
from runtime.access import Access
from runtime.policy import Policy, locate
from runtime.replay import replay
from runtime.server import claim_cpu, serve
from runtime.service import Service

Mode = Literal["on", "monitor", "off"]
_INLINE = tyro.conf.arg(name="")


@dataclass(frozen=True)
class Serve:
    """Answer robots and simulators over ZeroMQ."""

    policy: str
    """A policy file, or the name of a shipped one such as ites-point-goal."""
    access: Annotated[Access, _INLINE]
    shield: Mode = "on"
    """monitor gives verdicts but never changes the action; off gives neither."""
    record: Path | None = None
    """Record every step to this MCAP file or, if it exists, to a numbered one beside it."""
    cpu: int | None = None
    """Pin the server to this CPU."""
    priority: int | None = None
    """Run with this SCHED_FIFO priority, 1 to 99."""

    def __call__(self) -> None:
        service = Service(Policy(locate(self.policy)), Shield(self.shield))
        claim_cpu(self.cpu, self.priority)
        serve(service, self.access, self.record)


@dataclass(frozen=True)
class Inspect:
    """Describe a policy file: its robot, its training, and how often its verdicts are wrong."""

    policy: str
    json: bool = False

    def __call__(self) -> None:
        from runtime import describe  # rich would only weigh on the server.

        policy = Policy(locate(self.policy))
        if self.json:
            print(json.dumps(describe.summary(policy)))
        else:
            describe.show(policy)


@dataclass(frozen=True)
class Status:
    """Show a running server's health, latency and counts. Exits with 1 if it is not healthy."""

    remote: Annotated[Remote, _INLINE]
    json: bool = False

    def __call__(self) -> None:
        remote = self.remote
        with closing(Link(remote.endpoint, remote.key, remote.server_key)) as link:
            report = link.insist({"op": "status"}, timeout=2.0)
        print_report({k: v for k, v in report.items() if k not in ("v", "seq")}, self.json)
        sys.exit(not report.get("healthy"))


@dataclass(frozen=True)
class Latency:
    """Time round trips at the control rate. Exits with 1 if they are over budget.

    Without --connect it starts a server of its own.
    """

    policy: str
    """The policy that is served. The inputs come from it."""
    remote: Annotated[Remote, _INLINE]
    seconds: float = 30.0
    budget_ms: float | None = None
    """For p99; by default a quarter of the control period."""
    max_missed: float = 0.001
    """The share of replies that may take longer than half a control period."""
    action_delay: float = 0.0
    """Seconds of delay to make up for, as the robot's client would ask."""
    json: bool = False

    def __call__(self) -> None:
        policy = Policy(locate(self.policy))
        options: dict[str, Any] = {"deadline": 1.0, "expect": Expect(policy=policy.hash)}
        with (
            self.remote.or_launched(self.policy) as remote,
            remote.client(action_delay=self.action_delay, **options) as client,
        ):
            report = latency.measure(client, policy, self.seconds, self.action_delay)
        budget = report["period_ms"] / 4 if self.budget_ms is None else self.budget_ms
        in_time = report["missed_deadlines"] <= self.max_missed * report["requests"]
        passed = in_time and report["latency_ms"]["p99"] <= budget
        print_report(report | {"budget_ms": budget, "passed": passed}, self.json)
        sys.exit(not passed)


@dataclass(frozen=True)
class Replay:
    """Run a recording's inputs through a policy. Exits with 1 if any action differs."""

    recording: tyro.conf.Positional[Path]
    policy: str
    shield: Mode | None = None
    """By default the recording's."""
    json: bool = False

    def __call__(self) -> None:
        shield = None if self.shield is None else Shield(self.shield)
        comparison = replay(self.recording, Policy(locate(self.policy)), shield)
        print_report(asdict(comparison), self.json)
        sys.exit(comparison.differing > 0)


@dataclass(frozen=True)
class Keygen:
    """Make a CURVE key pair: NAME.key to hand out, and NAME.key_secret to keep."""

    name: tyro.conf.Positional[Path]

    def __call__(self) -> None:
        print("wrote {} and {}".format(*keys.generate(self.name)))


_COMMANDS = (Serve, Inspect, Status, Latency, Replay, Keygen)


def main() -> None:
    commands: dict[str, Any] = {c.__name__.lower(): c for c in _COMMANDS}
    with plain_errors():
        config = (tyro.conf.FlagCreatePairsOff,)
        tyro.extras.subcommand_cli_from_dict(commands, prog="runtime", config=config)()
