"""What a client gets back."""

from dataclasses import dataclass
from enum import Enum

import numpy as np


class _Word(str, Enum):
    """Equal to its value, and printed as it, on every supported Python."""

    def __str__(self) -> str:
        return str(self.value)


class Verdict(_Word):
    """A learned prediction, not a guarantee."""

    SAFE = "safe"
    UNSAFE = "unsafe"
    UNKNOWN = "unknown"


class Shield(_Word):
    OFF = "off"
    MONITOR = "monitor"
    ON = "on"


class Reason(_Word):
    """Why a step is what it is."""

    # The runtime answered.
    OK = "ok"
    INTERVENED = "intervened"
    HAZARD_AHEAD = "hazard_ahead"
    UNFAMILIAR = "unfamiliar"
    SMALL_RISK = "small_risk"
    DARK_SCAN = "dark_scan"
    UNSEEN_SPACE = "unseen_space"
    WEAK_DRIVE = "weak_drive"
    UNTRUSTED_MODEL = "untrusted_model"
    POSE_JUMP = "pose_jump"
    STATE_EXPIRED = "state_expired"
    SHIELD_OFF = "shield_off"

    # Faults, which give a fallback.
    NON_FINITE_INPUT = "non_finite_input"
    OUT_OF_RANGE = "out_of_range"
    STALE_SENSOR = "stale_sensor"
    FROZEN_SENSOR = "frozen_sensor"
    FUTURE_STAMP = "future_stamp"
    BAD_OUTPUT = "bad_output"
    MODEL_ERROR = "model_error"
    TIMEOUT = "timeout"
    BAD_REPLY = "bad_reply"
    REFUSED = "refused"

    # Stops, which hold until `rearm()`.
    REPEATED_MISSES = "repeated_misses"
    SERVER_RESTARTED = "server_restarted"
    STOPPED = "stopped"
    DISARMED = "disarmed"


@dataclass(frozen=True, eq=False)
class Step:
    action: np.ndarray
    """In the robot's own units, and within its bounds."""
    subgoal: np.ndarray | None
    verdict: Verdict
    """About `action`."""
    risk: float
    """The highest imagined probability of being in a hazard; 1 where nothing was imagined."""
    intervened: bool
    fallback: bool
    latched: bool
    expires: float
    """On the client's clock: when `action` must give way, if no newer step has come."""
    reason: Reason
    stop_plan: np.ndarray
    """Actions for the control periods after this one that bring the robot to rest."""
    path: np.ndarray | None = None
    """The positions imagined for the next control periods."""
    steady_expires: float | None = None
    """`expires` on `time.monotonic()`, for the watchdog. None if `expires` is on that clock."""
    obstacles: np.ndarray | None = None
    """(N, 5): x, y, vx, vy and radius of each thing that is seen to move, in the pose's frame."""
    stop_pose: np.ndarray | None = None
    """x, y and yaw at which the stop plan is imagined to end."""


@dataclass(frozen=True, eq=False)
class Check:
    verdict: Verdict
    risk: float
    reason: Reason
    step_risk: np.ndarray
    """For each imagined control period."""
    path: np.ndarray | None = None
