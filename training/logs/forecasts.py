"""The motion that a policy file imagines for logged actions, beside what really followed."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bridge.step import Shield
from models_export.onnx.policy_file import Draft
from runtime.policy import Policy
from training.logs.track import Track


class Forecast(NamedTuple):
    """World positions (T + 1, 2) in metres: the start, and then one per control period."""

    imagined: np.ndarray
    actual: np.ndarray


def forecast(policy: Policy | Draft, segment: Track) -> Iterator[Forecast]:
    """Yield a forecast for each horizon of the segment, if the policy imagines positions."""
    metadata, roles = policy.metadata, segment.robot.roles
    if not ("path" in metadata.abilities and roles and roles.pose):
        return
    places, horizon = segment.observation[roles.pose][:, :2], metadata.horizon
    # A file that makes up for a latency imagines from when the first new action begins.
    latency = metadata.calibration.get("limits", {}).get("latency", 0.0)
    waits, state = latency / segment.robot.control_period, None
    for row in range(len(places) - 1 - math.ceil(waits)):
        applied = segment.action[row - 1].astype(np.float32) if row and latency else None
        ask = partial(policy.feed, segment.observed(row), state=state, applied=applied)
        if latency:
            proposed = segment.action[row].astype(np.float32)
            state = policy.run(ask(shield=Shield.OFF, proposed=proposed)).next_state
        if row % horizon:
            continue
        times = row + waits + np.arange(horizon + 1)
        times = times[times <= len(places) - 1]
        actual = np.column_stack([np.interp(times, range(len(places)), axis) for axis in places.T])
        path = policy.run(ask(actions=segment.action[row : row + len(actual) - 1])).path
        # It knows nothing of collisions, so it is judged only until the first cost.
        clear = int(np.cumprod(segment.cost[row + 1 : row + len(actual)] == 0).sum())
        yield Forecast(np.vstack([actual[0], path[:clear]]), actual[: clear + 1])


def motion_errors(forecasts: Sequence[Forecast]) -> list[dict[str, float]]:
    """Summarise position errors in metres after 1, 2, 4... steps and the longest forecast."""
    longest = max((len(one.actual) - 1 for one in forecasts), default=0)
    rows = []
    for steps in sorted({*(2**power for power in range(longest.bit_length())), longest} - {0}):
        pairs = [one for one in forecasts if len(one.actual) > steps]
        errors = [np.linalg.norm(one.imagined[steps] - one.actual[steps]) for one in pairs]
        moved = [np.linalg.norm(one.actual[steps] - one.actual[0]) for one in pairs]
        metres = {
            "mean": np.mean(errors),
            "p95": np.quantile(errors, 0.95),
            "moved": np.mean(moved),
        }
        rounded = {name: round(float(value), 4) for name, value in metres.items()}
        rows.append({"steps": steps, "windows": len(pairs), **rounded})
    return rows
