"""The scenarios of `sim hil`, and what it takes to pass them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, get_args

from bridge.errors import ForestallError
from bridge.timing import percentiles_ms
from bridge.transport.handshake import ServerInfo
from sim.hil.relay import LinkFaults
from sim.hil.trial import Failure, Scenario, Trial


@dataclass(frozen=True)
class Suite:
    only: tuple[str, ...] = ()
    """Run just the scenarios whose names start with one of these words."""
    trials: int = 2
    """The number of trials of each scenario."""
    seconds: float = 5.0
    """The length of each trial in seconds, up to one episode. A trial with an injected failure ends
    soon after the failure instead."""
    seed: int = 0
    """The seed of each scenario's first trial. Later trials count up from it."""
    link_delay: float = 0.002
    """The network delay each way in the jitter scenario, in seconds."""
    jitter: float = 0.006
    """The largest random extra delay each way in the jitter scenario, in seconds."""
    loss: float = 0.1
    """The share of messages lost each way, in the loss scenario."""
    action_delays: tuple[float, ...] | None = None
    """The motor delays to test, in seconds, each with and without compensation. By default they are
    1 to 4 control periods, as far as the policy can compensate."""
    max_cost: float = 1.0
    """The highest mean cost that passes, scaled to the length of an episode."""
    max_stop_seconds: float = 2.0
    """The longest time that passes, in seconds, from a failure until the robot is at rest."""

    def __post_init__(self) -> None:
        if self.trials < 1 or not 0.2 <= self.seconds < math.inf or not 0 <= self.loss <= 1:
            raise ForestallError("hil needs --trials >= 1, --seconds >= 0.2 and --loss from 0 to 1")
        if not all(0 <= n < math.inf for n in (self.seed, self.link_delay, self.jitter)):
            raise ForestallError("--seed, --link-delay and --jitter must be zero or more")

    def fitted_to(self, server: ServerInfo) -> "Suite":
        if self.action_delays is not None:
            return self
        delays = (round(periods * server.robot.control_period, 9) for periods in range(1, 5))
        return replace(self, action_delays=tuple(d for d in delays if d <= server.max_delay))

    def scenarios(self) -> list[Scenario]:
        scenarios = [
            Scenario("nominal"),
            Scenario("jitter", LinkFaults(delay=self.link_delay, jitter=self.jitter)),
            Scenario("loss", LinkFaults(loss=self.loss)),
            *(Scenario(failure, failure=failure) for failure in get_args(Failure)),
            *(
                Scenario(f"{word} {1000 * delay:g} ms", action_delay=delay, compensated=told)
                for word, told in (("delay", True), ("uncompensated", False))
                for delay in self.action_delays or ()
            ),
        ]
        names = [scenario.name for scenario in scenarios]
        if unknown := [w for w in self.only if not any(name.startswith(w) for name in names)]:
            raise ForestallError(f"no scenario {unknown[0]!r}; choose from {', '.join(names)}")
        return [s for s in scenarios if not self.only or s.name.startswith(self.only)]

    def judge(self, scenario: Scenario, trials: Sequence[Trial]) -> dict[str, Any]:
        def total(name: str) -> float:
            return sum(getattr(trial, name) for trial in trials)

        episodes = total("episodes")
        latencies = [seconds for trial in trials for seconds in trial.latencies]
        result: dict[str, Any] = asdict(scenario) | {
            "return": round(total("reward") / episodes, 2),
            "cost": round(total("cost") / episodes, 2),
            **{name: total(name) for name in ("steps", "fallbacks", "out_of_bounds")},
            "latency_ms": percentiles_ms(latencies),
        }
        complaints = {
            "cost over the limit": result["cost"] > self.max_cost,
            "action out of bounds": result["out_of_bounds"] > 0,
            "no reply in time": not latencies,
        }
        if scenario.failure:
            times = [trial.stop_seconds for trial in trials if trial.stop_seconds is not None]
            slowest = round(max(times), 2) if len(times) == len(trials) else None
            farthest = round(max(trial.stop_metres for trial in trials), 2)
            result |= {"stop_seconds": slowest, "stop_metres": farthest}
            complaints["failure not noticed"] = not all(trial.noticed for trial in trials)
            complaints["slow to stop"] = slowest is None or slowest > self.max_stop_seconds
        else:
            # A robot that has latched a stop has no cost, and is of no use.
            complaints["latched a stop"] = any(trial.latched for trial in trials)
        if not scenario.compensated:
            return result | {"passed": None, "complaints": []}  # Only for comparison.
        failed = [complaint for complaint, holds in complaints.items() if holds]
        return result | {"passed": not failed, "complaints": failed}
