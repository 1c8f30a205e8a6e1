"""The inputs and outputs of a policy file's graph. docs/policy-file.md explains them."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bridge.spec import Observation
from bridge.step import Shield
from runtime.metadata import Metadata

Feed = dict[str, np.ndarray]

OBSERVATION = "observation."
OPTIONAL = ("ages", "elapsed")
"""The inputs that format 1 did not have."""
SHIELD_CODES = {Shield.OFF: 0, Shield.MONITOR: 1, Shield.ON: 2}


class Query(IntEnum):
    ACT = 0
    CHECK_SUBGOAL = 1
    CHECK_ACTIONS = 2
    FILTER = 3


class Cause(IntEnum):
    """What the graph has noticed, which becomes a reply's reason."""

    NONE = 0
    STALE = 1
    FROZEN = 2
    DARK = 3
    UNSEEN_SPACE = 4
    WEAK_DRIVE = 5


class Outputs(NamedTuple):
    """The graph's outputs in order. Only the first `steps` rows of a path are imagined."""

    action: np.ndarray
    subgoal: np.ndarray
    risk: np.ndarray
    uncertainty: np.ndarray
    steps: np.ndarray
    path: np.ndarray
    step_risk: np.ndarray
    stop_plan: np.ndarray
    intervened: np.ndarray
    pose_jump: np.ndarray
    next_state: np.ndarray
    cause: np.ndarray = np.array(Cause.NONE)
    """Format 1 has none."""
    obstacles: np.ndarray = np.zeros((0, 5))
    """Only with that ability, as is `stop_pose`. A row whose radius is 0 is padding."""
    stop_pose: np.ndarray = np.zeros(3)


def output_names(metadata: Metadata) -> tuple[str, ...]:
    """Return the outputs that a file has, which are the first so many."""
    last = "stop_pose" if "obstacles" in metadata.abilities else "cause"
    return Outputs._fields[
        : 1 + Outputs._fields.index("next_state" if metadata.format == 1 else last)
    ]


class Feeder:
    """Builds the graph's inputs. What a request leaves out takes its neutral value."""

    def __init__(self, metadata: Metadata) -> None:
        robot = self._robot = metadata.robot
        actions, slots = robot.action.size, max(1, robot.periods(metadata.max_delay))
        self.neutral: Feed = {
            **{OBSERVATION + n: np.zeros(f.shape, f.dtype) for n, f in robot.observation.items()},
            "state": np.zeros(metadata.state_size, np.float64),
            "applied": np.array(robot.action.rest, np.float32),
            "in_flight": np.zeros((slots, actions), np.float32),
            "in_flight_periods": np.zeros(slots, np.float32),
            "shield": np.array(SHIELD_CODES[Shield.ON], np.int64),
            "query": np.array(Query.ACT, np.int64),
            "proposed_subgoal": np.zeros(2, np.float64),
            "proposed_actions": np.zeros((metadata.horizon, actions), np.float32),
            "proposed_steps": np.array(0, np.int64),
        }
        self._aligns = metadata.format > 1
        if self._aligns:
            self.neutral["ages"] = np.zeros(len(robot.observation), np.float32)
            self.neutral["elapsed"] = np.zeros((), np.float32)
        self._shields = {mode: np.array(code, np.int64) for mode, code in SHIELD_CODES.items()}

    def __call__(
        self,
        observation: Observation,
        *,
        shield: Shield = Shield.ON,
        state: np.ndarray | None = None,
        applied: np.ndarray | None = None,
        in_flight: np.ndarray | None = None,
        delay: float = 0.0,
        subgoal: np.ndarray | None = None,
        actions: np.ndarray | None = None,
        proposed: np.ndarray | None = None,
        ages: np.ndarray | None = None,
        elapsed: float = 0.0,
    ) -> Feed:
        feed = self.neutral | {OBSERVATION + name: value for name, value in observation.items()}
        feed["shield"] = self._shields[shield]
        if state is not None:
            feed["state"] = state
        if applied is not None:
            feed["applied"] = applied
        if ages is not None and self._aligns:
            feed["ages"] = ages
        if elapsed and self._aligns:
            feed["elapsed"] = np.array(elapsed, np.float32)
        if in_flight is not None:
            # Each action in flight has a whole period to run, but the oldest may be part done.
            periods = np.ones(len(in_flight))
            periods[0] = delay / self._robot.control_period - (len(in_flight) - 1)
            feed["in_flight"] = self._padded("in_flight", in_flight)
            feed["in_flight_periods"] = self._padded("in_flight_periods", periods)
        if subgoal is not None:
            feed["query"] = np.array(Query.CHECK_SUBGOAL, np.int64)
            feed["proposed_subgoal"] = subgoal
        if actions is not None:
            feed["query"] = np.array(Query.CHECK_ACTIONS, np.int64)
            feed["proposed_actions"] = self._padded("proposed_actions", actions)
            feed["proposed_steps"] = np.array(len(actions), np.int64)
        if proposed is not None:
            feed["query"] = np.array(Query.FILTER, np.int64)
            feed["proposed_actions"] = self._padded("proposed_actions", proposed[None])
        return feed

    def _padded(self, name: str, rows: np.ndarray) -> np.ndarray:
        array = self.neutral[name].copy()
        array[: len(rows)] = rows
        return array
