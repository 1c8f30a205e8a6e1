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


def _describe_2(data: Stored) -> Stored:
    return data | {"about": None, "until": None}


MIGRATIONS = (Migration(description=_describe_2),)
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
