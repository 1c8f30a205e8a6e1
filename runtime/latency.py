"""`runtime latency`: round trips on a fixed schedule, as a robot would see them."""

import time
from typing import Any

import numpy as np

from bridge.client import Client
from bridge.errors import ForestallError
from bridge.spec import Observation
from bridge.timing import paced, percentiles_ms
from runtime.policy import Policy
from runtime.signature import OBSERVATION

HARD_EVERY = 5
"""One request in this many forces the shield's search."""

Sample = tuple[Observation, np.ndarray | None]
"""With the action to filter, if the policy cannot act."""


def sample_inputs(policy: Policy, delay: float) -> tuple[list[Sample], list[Sample]]:
    """The file's reference inputs: those that pass, and those that make it intervene."""
    robot = policy.metadata.robot
    resting = policy.feed.neutral["applied"][None].repeat(robot.periods(delay), axis=0)
    easy: list[Sample] = []
    hard: list[Sample] = []
    for feed in policy.reference_feeds():
        observation = {name: feed[OBSERVATION + name] for name in robot.observation}
        proposed = None if "act" in policy.metadata.abilities else feed["proposed_actions"][0]
        in_flight = resting if delay else None
        probe = policy.feed(observation, delay=delay, in_flight=in_flight, proposed=proposed)
        (hard if policy.run(probe).intervened else easy).append((observation, proposed))
    return easy or hard, hard or easy


def measure(client: Client, policy: Policy, seconds: float, delay: float = 0.0) -> dict[str, Any]:
    """The client's deadline must be generous, so that a slow reply is timed and not cut off."""
    period = client.spec.control_period
    if (count := round(seconds / period)) < HARD_EVERY:
        raise ForestallError(f"measure for at least {HARD_EVERY * period:g} s")
    easy, hard = sample_inputs(policy, delay)
    times: list[float] = []
    searched: list[float] = []
    missed = 0
    for i, due in enumerate(paced(period, count)):
        pool = hard if i % HARD_EVERY == 0 else easy
        observation, proposed = pool[i // HARD_EVERY % len(pool)]
        client.reset()
        start = time.monotonic()
        step = client.act(observation) if proposed is None else client.filter(observation, proposed)
        end = time.monotonic()
        if step.latched:
            raise ForestallError(f"the runtime stopped answering: {step.reason}")
        times.append(end - start)
        if step.intervened:
            searched.append(end - start)
        # From when it was due, so that one stall also counts against the requests behind it.
        missed += step.fallback or end - due > period / 2
    return {
        "policy": client.server.policy,
        "shield": client.server.shield,
        "period_ms": 1000 * period,
        "requests": count,
        "interventions": len(searched),
        "missed_deadlines": missed,
        "latency_ms": percentiles_ms(times),
        "intervention_latency_ms": percentiles_ms(searched),
    }
