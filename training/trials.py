"""What a policy file goes through before it is written: episodes, and a test of its verdicts."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from bridge.step import Shield, Verdict
from models_export.policy_file import Draft
from runtime.answers import judge
from runtime.metadata import Metadata
from runtime.signature import Feed
from sim.plant import Plant
from sim.task import Task
from training.episodes import Episodes

_CHECK_EVERY = 25
_FILTER_EVERY = 7
_MOST_MISSES = 0.1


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
    misses = rates[0]["miss_rate"]
    trusted = draft.metadata.trusted and misses is not None and misses <= _MOST_MISSES
    if not trusted:
        warning = "its models are untrained or miss hazards, so it will never say safe"
        print(f"warning: {warning}", file=sys.stderr)
    return replace(draft.metadata, calibration=measured, trusted=trusted)


def error_rates(draft: Draft, episodes: Episodes, steps: int) -> dict[str, float | int | None]:
    """Check the actions that really came next, and compare the verdict with what they cost."""
    robot, metadata = draft.metadata.robot, replace(draft.metadata, trusted=True)
    tally: Counter[tuple[bool, Verdict]] = Counter()
    times, which = episodes.windows(steps)
    for window, episode in zip(times.T, which, strict=True):
        if episodes.cost[window[0] - 1, episode] > 0:
            continue  # Already in a hazard, which is too easy to call.
        window = window[episodes.live[window, episode]]
        fields = {name: rows[window[0], episode] for name, rows in episodes.observation.items()}
        feed = draft.feed(
            robot.conform({name: value.numpy() for name, value in fields.items()}),
            state=None if episodes.states is None else episodes.states[window[0], episode].numpy(),
            applied=episodes.actions[window[0] - 1, episode].numpy(),
            actions=episodes.actions[window, episode].numpy(),
        )
        verdict, _ = judge(draft.run(feed), metadata)
        tally[bool(episodes.cost[window, episode].any()), verdict] += 1

    def share(count: int, of: int) -> float | None:
        return round(count / of, 4) if of else None

    entered, clear = (sum(tally[truth, verdict] for verdict in Verdict) for truth in (True, False))
    unknown = tally[True, Verdict.UNKNOWN] + tally[False, Verdict.UNKNOWN]
    return {
        "steps": steps,
        "hazardous_windows": entered,
        "clear_windows": clear,
        "miss_rate": share(tally[True, Verdict.SAFE], entered),
        "false_alarm_rate": share(tally[False, Verdict.UNSAFE], clear),
        "unknown_rate": share(unknown, entered + clear),
    }
