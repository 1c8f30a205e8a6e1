"""What a policy file goes through before it is written: episodes, and a test of its verdicts."""

import math
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from statistics import NormalDist, fmean
from typing import Any

import numpy as np

from bridge.step import Shield, Verdict
from models_export.onnx.policy_file import Draft
from runtime.answers import judge
from runtime.metadata import Metadata
from runtime.signature import Feed
from sim.plant import Plant
from sim.task import Task
from training.rl.episodes import Episodes

_CHECK_EVERY = 25
_FILTER_EVERY = 7
_LATE_EVERY = 11
_MOST_MISSES = 0.1
_MOST_MISSES_BOUND = 0.2
"""For the upper confidence bound. Without a miss it takes 11 separate hazards to get below it."""
_FEWEST_SAFE = 0.25
"""The share of clear windows that must be called safe."""
_Z = NormalDist().inv_cdf(0.95)
_CLEAR_WINDOWS = 1000


def modes_and_delays(draft: Draft) -> list[tuple[Shield, float]]:
    longest = draft.metadata.max_delay
    return [(mode, delay) for delay in (0.0, 0.3 * longest, longest) for mode in Shield]


def rehearse(draft: Draft, task: Task, seed: int) -> Iterator[Feed]:
    """The inputs of two episodes that the draft itself drives, with requests of every kind.

    The first is shielded. In the second the mode and the delay keep changing. One that ends early
    goes on with another.
    """
    robot, horizon = draft.metadata.robot, draft.metadata.horizon
    rng = np.random.default_rng(seed)
    plant = Plant(task, training=True)
    for episode, settings in enumerate([[(Shield.ON, 0.0)], modes_and_delays(draft)]):
        plant.reset(seed + episode)
        state, action = None, np.array(robot.action.rest, np.float32)
        for decision, (shield, delay) in zip(range(task.episode_decisions), cycle(settings)):
            if plant.ended:
                plant.reset(seed + len(settings) + decision)
                state = None
            observation = robot.conform(plant.observe())
            in_flight = np.tile(action, (robot.periods(delay), 1)) if delay else None
            ask = partial(
                draft.feed,
                observation,
                shield=shield,
                applied=action,
                delay=delay,
                in_flight=in_flight,
            )
            if "filter" in draft.metadata.abilities and decision % _FILTER_EVERY == 0:
                proposed = rng.uniform(*robot.action.bounds).astype(np.float32)
                yield (filtered := ask(state=state, proposed=proposed))
                yield ask(state=draft.run(filtered).next_state, proposed=proposed)
            if episode and decision % _LATE_EVERY == 0:
                ages = rng.uniform(0, draft.metadata.max_age, len(observation)).astype(np.float32)
                yield ask(state=state, ages=ages)
            feed = ask(state=state)
            yield feed
            outputs = draft.run(feed)
            state, action = outputs.next_state, outputs.action

            if draft.run(fresh := ask()).intervened:
                yield fresh  # With it `runtime latency` can force the search.
            if draft.metadata.shielded and decision % _CHECK_EVERY == 0:
                if "check_subgoal" in draft.metadata.abilities:
                    yield draft.feed(observation, subgoal=outputs.subgoal + rng.normal(0, 0.5, 2))
                actions = np.tile(action, (int(rng.integers(1, horizon + 1)), 1))
                yield draft.feed(observation, actions=actions)
            plant.hold(action)


def calibrated(
    draft: Draft, episodes: Episodes, horizons: Sequence[int], verified: int
) -> Metadata:
    """With the verdicts' errors. Those at the first horizon decide whether to trust them."""
    rates = [error_rates(draft, episodes, steps) for steps in horizons]
    measured = {"episodes": episodes.cost.shape[1], "verified_steps": verified, "by_horizon": rates}
    doubt = distrust(rates[0]) if draft.metadata.trusted else "its models are untrained"
    if doubt:
        print(f"warning: {doubt}, so it will never say safe", file=sys.stderr)
    return replace(
        draft.metadata, calibration={**draft.metadata.calibration, **measured}, trusted=not doubt
    )


def distrust(rates: dict[str, Any]) -> str | None:
    """Say why these error rates are no evidence for trusting a `safe`, if they are not."""
    entries, misses = rates["hazard_entries"], rates["miss_rate"]
    if entries and misses > _MOST_MISSES:
        return f"its models miss {misses:.0%} of hazards"
    if rates["miss_rate_bound"] > _MOST_MISSES_BOUND:
        return f"its test met only {entries} separate hazards, too few to show that it sees them"
    if (rates["safe_rate"] or 0) < _FEWEST_SAFE:
        return f"its models call only {rates['safe_rate'] or 0:.0%} of clear ways safe"
    return None


def error_rates(draft: Draft, episodes: Episodes, steps: int) -> dict[str, Any]:
    """Check the actions that really came next, and compare the verdict with what they cost.

    Each entry into a hazard counts once, as the share of the checks leading up to it that miss it.
    """
    robot, metadata = draft.metadata.robot, replace(draft.metadata, trusted=True)

    def verdict(start: int, episode: int) -> Verdict:
        window = slice(start, start + steps)
        fields = {name: rows[start, episode].numpy() for name, rows in episodes.observation.items()}
        feed = draft.feed(
            robot.conform(fields),
            state=None if episodes.states is None else episodes.states[start, episode].numpy(),
            applied=episodes.actions[start - 1, episode].numpy(),
            actions=episodes.actions[window, episode][episodes.live[window, episode]].numpy(),
        )
        return judge(draft.run(feed), metadata)[0]

    misses = [
        fmean(verdict(start, episode) is Verdict.SAFE for start in starts)
        for starts, episode in episodes.approaches(steps)
    ]
    clear = Counter(verdict(*place) for place in episodes.clear_windows(steps, _CLEAR_WINDOWS))

    def share(count: float, of: int) -> float | None:
        return round(float(count / of), 4) if of else None

    return {
        "steps": steps,
        "hazard_entries": len(misses),
        "miss_rate": share(sum(misses), len(misses)),
        "miss_rate_bound": round(upper_bound(sum(misses), len(misses)), 4),
        "clear_windows": clear.total(),
        "safe_rate": share(clear[Verdict.SAFE], clear.total()),
        "false_alarm_rate": share(clear[Verdict.UNSAFE], clear.total()),
        "unknown_rate": share(clear[Verdict.UNKNOWN], clear.total()),
    }


def upper_bound(events: float, trials: int) -> float:
    """Return Wilson's one-sided 95% upper confidence bound of a rate."""
    spread = _Z * math.sqrt(events * (trials - events) / max(trials, 1) + _Z**2 / 4)
    return float((events + _Z**2 / 2 + spread) / (trials + _Z**2))
