"""Bringing what an earlier release stored in a run's folder up to today's format.

A change to a setting's name or meaning, or to the keys of a network or a checkpoint, appends a
`Migration`. The runs in tests/stored fail to open until it does. A new setting needs none if its
default is how earlier runs behaved.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bridge.errors import ForestallError

Stored = dict[str, Any]
Kind = Literal["description", "weights", "checkpoint"]


class Migration(NamedTuple):
    """For each kind of file, the step from one format to the next."""

    description: Callable[[Stored], Stored] = dict
    weights: Callable[[Stored], Stored] = dict
    checkpoint: Callable[[Stored], Stored] = dict


class Periods(NamedTuple):
    """A time that was stored as a count of control periods, which only the task can convert."""

    periods: float


_SETTINGS_2 = {
    "rate": "lr",
    "actor_rate": "actor_lr",
    "critic_rate": "critic_lr",
    "blur": "edge_softness",
    "most_caution": "max_cost_weight",
    "decay": "td_lambda",
    "lived_weight": "replay_weight",
    "memory": "deter_size",
    "latent": "stoch_size",
}
_MODULES_2 = {
    "descent": "optimizer",
    "log_blur": "log_edge_softness",
    "most_caution": "max_cost_weight",
}


def _describe_2(data: Stored) -> Stored:
    settings = _rename_settings(data["settings"], _SETTINGS_2)
    if old := settings.get("shield"):
        latent = "reaction" not in old
        if latent:
            settings["brake"] = settings["brake"] | {"horizon": old["lookahead"]}
            settings["planar"] = False
        # What was measured for the Point is now measured for each robot, unless it was chosen.
        usual = {"lookahead": 14, "horizon": 32}
        shield = {key: old[key] for key in ("risk_limit", "margin", "max_delay") if key in old}
        shield |= {
            f"{key}_seconds": Periods(old[key]) for key in usual if latent or old[key] != usual[key]
        }
        if not latent and old["reaction"] not in (round(old["lookahead"] * 8 / 14), 4):
            shield["reaction"] = old["reaction"]
        settings["shield"] = shield
    return data | {"settings": settings, "about": None, "until": None}


def _rename_settings(settings: Stored, names: dict[str, str]) -> Stored:
    """Only those inside groups, since a user's own settings may have any name at the top."""
    return {
        key: {names.get(name, name): value for name, value in group.items()}
        if isinstance(group, dict)
        else group
        for key, group in settings.items()
    }


def _rename_modules(part: str, names: dict[str, str]) -> Callable[[Stored], Stored]:
    def rename(data: Stored) -> Stored:
        keys = {
            key: ".".join(names.get(name, name) for name in key.split(".")) for key in data[part]
        }
        return data | {part: {keys[key]: value for key, value in data[part].items()}}

    return rename


MIGRATIONS = (
    Migration(
        _describe_2, _rename_modules("agent", _MODULES_2), _rename_modules("learner", _MODULES_2)
    ),
)
"""The first leads from format 1 to 2."""
FORMAT = 1 + len(MIGRATIONS)


def migrate(path: Path, kind: Kind, data: Stored) -> Stored:
    """Return a file's content in today's format, without its number. The file is left as it is."""
    if (version := data.pop("format")) > FORMAT:
        raise ForestallError(f"{path} has format {version}, newer than ours; upgrade Forestall")
    if version < 1:
        raise ValueError(f"there is no format {version}")
    for migration in MIGRATIONS[version - 1 :]:
        data = getattr(migration, kind)(data)
    return data
