"""Refusing settings that could only fail later, and obscurely."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

from bridge.errors import ForestallError
from models_export.safety.settings import ShieldSettings
from sim.randomisation import Randomisation
from sim.task import Task

# Zero switches these off. Every other setting must be positive.
_MAY_BE_ZERO = (
    *(
        "weight",
        "weight_decay",
        "penalty",
        "noise",
        "noise_clip",
        "edge_softness",
        "epochs",
        "margin",
    ),
    *("max_delay", "neighbours", "occlusion", "near_share"),
    *("temperature", "hindsight", "gain", "blind_steps", "pretrain_updates", "reserve"),
    *("eta_decay", "growth", "stiffness", "multiplier", "channels", "evaluations", "practice"),
)
_BELOW_ONE = (
    *("discount", "holdout", "occlusion", "near_share", "risk_limit", "hindsight"),
    *("cost_discount", "td_lambda", "reserve", "smoothing", "surprise_weight", "first_std"),
    *("max_cost_weight", "recovery_rate", "first_policy_share", "practice"),
)


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise ForestallError("--seed must be zero or more, and fit in 63 bits")


def check_horizon(shield: ShieldSettings, task: Task) -> None:
    """Raise if an episode is too short for export to test verdicts over the shield's horizon."""
    period = task.robot.control_period
    if shield.horizon_steps(period, shield.lookahead_steps(period)) + 2 > task.episode_decisions:
        raise ForestallError("an episode must be longer than the shield's horizon")


def check_numbers(settings: Any, prefix: str = "--") -> None:
    for field in fields(settings):
        value, flag = getattr(settings, field.name), prefix + field.name.replace("_", "-")
        if isinstance(value, Randomisation):
            continue  # It checks itself.
        if is_dataclass(value):
            check_numbers(value, f"{flag}.")
        elif not isinstance(value, bool | str | None):
            numbers = value if isinstance(value, tuple) else (value,)
            zero, below_one = field.name.endswith(_MAY_BE_ZERO), field.name in _BELOW_ONE
            limit = 1 if below_one else math.inf
            if not numbers or not all(0 < n < limit or (zero and n == 0) for n in numbers):
                kind = "between 0 and 1" if below_one else "zero or more" if zero else "positive"
                raise ForestallError(f"{flag} must be {kind}, not {value}")
