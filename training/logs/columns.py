"""The TOML file that maps a CSV file's columns to a robot's fields."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bridge.errors import DescriptionError
from bridge.robot_file import read_toml
from bridge.roles import Roles
from bridge.spec import ActionSpec, RobotSpec
from sim.robots import field_for

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

Source = str | float
"""A column's name, or a constant."""


@dataclass(frozen=True)
class Columns:
    path: Path
    name: str
    control_period: float
    time: str
    action: ActionSpec
    commands: tuple[str, ...]
    """The column of each action."""
    fields: Mapping[str, str | Sequence[Source]]
    roles: Roles
    cost: str | None = None
    time_unit: str = "s"
    episode: str | None = None

    @classmethod
    def read(cls, path: Path, robot: RobotSpec | None = None) -> "Columns":
        """Given a `robot`, the file need name only the columns: `vx = "cmd_v"` under [action]."""
        data = read_toml(path)
        with _blaming(path):
            actions: dict[str, Any] = {
                n: {"column": a} if isinstance(a, str) else a for n, a in data["action"].items()
            }
            if robot:
                data = {"name": robot.name, "control_period": robot.control_period} | data
                if actions.keys() != {*robot.action.names}:
                    raise ValueError(f"[action] must have {', '.join(robot.action.names)}")
                actions = {name: actions[name] for name in robot.action.names}
            data["commands"] = tuple(one.pop("column", name) for name, one in actions.items())
            data["action"] = robot.action if robot else _action(actions)
            data["roles"] = robot.roles if robot else Roles.from_dict(data["roles"])
            columns = cls(path, **data)
            if columns.time_unit not in _SECONDS:
                raise ValueError(f"time_unit must be one of {', '.join(_SECONDS)}")
            if not isinstance(columns.control_period, int | float):
                raise ValueError("control_period must be a number of seconds, without quotes")
            texts = (
                columns.name,
                columns.time,
                columns.cost or "",
                columns.episode or "",
                *columns.commands,
            )
            if not all(isinstance(text, str) for text in texts):
                raise ValueError("name, time, cost, episode and column must each be in quotes")
            return columns

    @property
    def tick(self) -> float:
        """The seconds in one unit of the time column."""
        return _SECONDS[self.time_unit]

    def sources(self, header: Sequence[str]) -> dict[str, list[Source]]:
        """Return each field's columns or constants. A * in a name matches any number."""
        with _blaming(self.path):
            return {
                field: [source for one in _listed(given) for source in _expanded(one, header)]
                for field, given in self.fields.items()
            }

    def robot(self, sources: Mapping[str, Sequence[Source]]) -> RobotSpec:
        with _blaming(self.path):
            fields = {key: field_for(key, (len(s),), self.roles) for key, s in sources.items()}
            robot = RobotSpec(self.name, fields, self.action, self.control_period, self.roles)
            robot.check()
            return robot


def plain(name: str) -> str:
    """Normalise the case and whitespace of a column's name."""
    return " ".join(name.split()).casefold()


def _action(table: Mapping[str, Mapping[str, float]]) -> ActionSpec:
    rows = [_actuator(**bounds) for bounds in table.values()]
    return ActionSpec(tuple(table), *(tuple(row[i] for row in rows) for i in range(3)))


def _actuator(low: float, high: float, rest: float = 0.0) -> tuple[float, ...]:
    return float(low), float(high), float(rest)


def _listed(given: str | Sequence[Source]) -> Sequence[Source]:
    return [given] if isinstance(given, str) else given


def _expanded(source: Source, header: Sequence[str]) -> list[Source]:
    if not isinstance(source, str):
        return [float(source)]
    if "*" not in source:
        return [source]
    pattern = re.compile(re.escape(plain(source)).replace(r"\*", r"(\d+)", 1))
    numbered = {int(match[1]): name for name in header if (match := pattern.fullmatch(name))}
    if missing := set(range(min(numbered, default=0), max(numbered, default=0) + 1)) - {*numbered}:
        return [source.replace("*", str(min(missing)))]  # The reader reports it as missing.
    return [numbered[number] for number in sorted(numbered)]


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise DescriptionError(f"{path} lacks {error}") from None
    except (AttributeError, RecursionError, TypeError, ValueError) as error:
        cause = re.sub(r"^[\w.]+\(\) ", "", str(error)).replace("keyword argument", "key")
        cause = cause.replace("positional argument", "key")
        raise DescriptionError(f"{path}: {cause}") from None
