"""The motion that a policy file imagines for logged actions, beside what really followed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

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
    for row in range(0, len(places) - 1, horizon):
        actual = places[row : row + horizon + 1]
        actions = segment.action[row : row + len(actual) - 1]
        path = policy.run(policy.feed(segment.observed(row), actions=actions)).path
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
