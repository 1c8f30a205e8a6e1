"""What a policy file goes through before it is written: episodes, and a test of its verdicts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from bridge.step import Shield, Verdict
from models_export.policy_file import Draft
from runtime.answers import judge
from runtime.signature import Feed
from sim.plant import Plant
from sim.task import Task
from training.episodes import Episodes

_CHECK_EVERY = 25


def rehearse(draft: Draft, task: Task, seed: int) -> Iterator[Feed]:
    """The inputs of two episodes that the draft itself drives, with requests of every kind.

    The first is shielded. In the second the mode and the delay keep changing.
    """
    robot, horizon = draft.metadata.robot, draft.metadata.horizon
    rng = np.random.default_rng(seed)
    plant = Plant(task, training=True)
    delays = (0.0, 0.3 * draft.metadata.max_delay, draft.metadata.max_delay)
    varied = [(mode, delay) for delay in delays for mode in Shield]
    for episode, settings in enumerate([[(Shield.ON, 0.0)], varied]):
        plant.reset(seed + episode)
        state, action = None, np.array(robot.action.rest, np.float32)
        for decision, (shield, delay) in zip(range(task.episode_decisions), cycle(settings)):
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
            feed = ask(state=state)
            yield feed
            outputs = draft.run(feed)
            state, action = outputs.next_state, outputs.action

            if outputs.intervened:
                # From a fresh state too, so that `runtime latency` can force the search.
                yield ask()
            if draft.metadata.shielded and decision % _CHECK_EVERY == 0:
                if "check_subgoal" in draft.metadata.abilities:
                    yield draft.feed(observation, subgoal=outputs.subgoal + rng.normal(0, 0.5, 2))
                actions = np.tile(action, (int(rng.integers(1, horizon + 1)), 1))
                yield draft.feed(observation, actions=actions)
            plant.hold(action)


def error_rates(draft: Draft, episodes: Episodes, steps: int) -> dict[str, float | int | None]:
    """Check the actions that really came next, and compare the verdict with what they cost."""
    robot, metadata = draft.metadata.robot, replace(draft.metadata, trusted=True)
    tally: Counter[tuple[bool, Verdict]] = Counter()
    times, which = episodes.windows(steps)
    for window, episode in zip(times.T, which, strict=True):
        if episodes.cost[window[0] - 1, episode] > 0:
            continue  # Already in a hazard, which is too easy to call.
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
