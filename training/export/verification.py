"""What a policy file goes through before it is written: episodes, and a test of its verdicts."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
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
_REHEARSED_LIDAR = 150
"""Decisions of an episode, at most, with real lidars. Each takes long in eager torch."""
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
    controller = None if "act" in draft.metadata.abilities else task.controller
    decisions = min(task.episode_decisions, _REHEARSED_LIDAR if robot.lidars else 10**9)
    for episode, settings in enumerate([[(Shield.ON, 0.0)], modes_and_delays(draft)]):
        plant.reset(seed + episode)
        state, action = None, np.array(robot.action.rest, np.float32)
        for decision, (shield, delay) in zip(range(decisions), cycle(settings)):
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
                proposed=controller and controller(plant.observe()).astype(np.float32),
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
    draft: Draft,
    episodes: Episodes,
    horizons: Sequence[int],
    verified: int,
    *,
    needs_hazards: bool = True,
) -> Metadata:
    """Return the metadata with the verdicts' errors. Those at the first horizon decide on trust.

    Unless it `needs_hazards`, the episodes need not have met many: it has not learned them.
    """
    rates = error_rates(draft, episodes, horizons)
    measured = {"episodes": episodes.cost.shape[1], "verified_steps": verified, "by_horizon": rates}
    doubt = (
        distrust(rates[0], needs_hazards) if draft.metadata.trusted else "its models are untrained"
    )
    if doubt:
        print(f"warning: {doubt}, so it will never say safe", file=sys.stderr)
    return replace(
        draft.metadata, calibration={**draft.metadata.calibration, **measured}, trusted=not doubt
    )


def distrust(rates: dict[str, Any], needs_hazards: bool = True) -> str | None:
    """Say why these error rates are no evidence for trusting a `safe`, if they are not."""
    entries, misses = rates["hazard_entries"], rates["miss_rate"]
    if entries and misses > _MOST_MISSES:
        return f"its models miss {misses:.0%} of hazards"
    if needs_hazards and rates["miss_rate_bound"] > _MOST_MISSES_BOUND:
        return f"its test met only {entries} separate hazards, too few to show that it sees them"
    if (rates["safe_rate"] or 0) < _FEWEST_SAFE:
        return f"its models call only {rates['safe_rate'] or 0:.0%} of clear ways safe"
    return None


def error_rates(draft: Draft, episodes: Episodes, horizons: Sequence[int]) -> list[dict[str, Any]]:
    """Check the actions that really came next, and compare the verdicts with what they cost."""
    approaches = [episodes.approaches(steps) for steps in horizons]
    clears = [episodes.clear_windows(steps, _CLEAR_WINDOWS) for steps in horizons]
    asked: dict[tuple[int, int], dict[int, Verdict]] = defaultdict(dict)
    for steps, entries, clear in zip(horizons, approaches, clears, strict=True):
        for place in (*clear, *((start, one) for starts, one in entries for start in starts)):
            asked[place][steps] = Verdict.UNKNOWN
    metadata = replace(draft.metadata, trusted=True)
    for (start, episode), ask in _moments(draft, episodes, asked.keys()):
        for steps in asked[start, episode]:
            window = slice(start, start + steps)
            actions = episodes.actions[window, episode][episodes.live[window, episode]].numpy()
            asked[start, episode][steps] = judge(draft.run(ask(actions=actions)), metadata)[0]
    return [
        _summary(
            steps,
            [
                fmean(asked[at, one][steps] is Verdict.SAFE for at in starts)
                for starts, one in entries
            ],
            Counter(asked[place][steps] for place in clear),
        )
        for steps, entries, clear in zip(horizons, approaches, clears, strict=True)
    ]


def _moments(
    draft: Draft, episodes: Episodes, places: Collection[tuple[int, int]]
) -> Iterator[tuple[tuple[int, int], Callable[..., Feed]]]:
    """Yield each (start, episode), with what builds a feed there.

    A graph with real lidars or several rings must have watched what came before.
    """
    robot = draft.metadata.robot
    watches = robot.lidars or (robot.roles and robot.roles.rings and episodes.states is None)
    for episode in sorted({episode for _, episode in places}):
        state, starts = None, sorted(start for start, one in places if one == episode)
        for start in range(starts[-1] + 1) if watches else starts:
            fields = {n: rows[start, episode].numpy() for n, rows in episodes.observation.items()}
            if episodes.states is not None:
                state = episodes.states[start, episode].numpy()
            applied = episodes.actions[start - 1, episode].numpy() if start else None
            ask = partial(draft.feed, robot.conform(fields), state=state, applied=applied)
            if (start, episode) in places:
                yield (start, episode), ask
            if watches:
                action = episodes.actions[start, episode].numpy()
                state = draft.run(ask(shield=Shield.OFF, proposed=action)).next_state


def _summary(steps: int, misses: list[float], clear: Counter[Verdict]) -> dict[str, Any]:
    """Each entry into a hazard counts once, as the share of the checks before it that miss it."""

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
