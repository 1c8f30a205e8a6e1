"""The robot file: a data sheet in TOML. docs/your-robot.md is the reference."""

import difflib
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from bridge.chassis import Caution, Drive, is_number
from bridge.errors import DescriptionError
from bridge.roles import Roles
from bridge.scan import Scan
from bridge.spec import POSE, POSITION, ActionSpec, Field, RobotSpec

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 1 << 20
_MOST_LIDARS, _MOST_BEAMS = 8, 20_000
_PERIODS = (0.02, 0.5)
_FARTHEST = 300.0
"""Metres. A lidar that reaches further has been given in another unit."""
_CAUTION = [field.name for field in fields(Caution)]
_LIDAR = ("pose", "angle_min", "angle_max", "beams", "range_min", "range_max")
_TWIST = Field((3,), unit="m/s, m/s, rad/s", encoding="vx, vy, turn rate")
_NAME = re.compile(r"[a-zA-Z](_?[a-zA-Z0-9]){0,63}", re.ASCII)


def read_robot(path: str | Path, *, goal: bool = False) -> RobotSpec:
    """Describe the robot of a robot file. It observes `twist`, `pose` and each lidar.

    With `goal` it observes that too, as it must for a policy.
    """
    path = Path(path)
    data = read_toml(path)
    with _blaming(f"{path}:"):
        return robot_from(data, goal=goal)


def robot_from(data: Mapping[str, Any], *, goal: bool = False) -> RobotSpec:
    """As `read_robot`, from the file's parsed content."""
    optional = ("footprint", "radius", *_CAUTION)
    _check_keys(data, ("name", "control_period", "drive", "lidar"), optional)
    if ("footprint" in data) == ("radius" in data):
        raise DescriptionError("give either footprint or radius")
    if not isinstance(data["name"], str) or not data["name"].strip():
        raise DescriptionError("name must be text, in quotes")
    period = data["control_period"]
    if not (is_number(period) and _PERIODS[0] <= period <= _PERIODS[1]):
        raise DescriptionError(
            "control_period must be {:g} to {:g} seconds, not {!r}".format(*_PERIODS, period)
        )
    drive, lidars = _drive(data["drive"]), _lidars(data["lidar"])
    first, *others = lidars
    roles = Roles(
        speed="twist",
        pose="pose",
        goal="goal" if goal else None,
        scan=first,
        other_scans=tuple(others),
        footprint=data.get("footprint", data.get("radius")),
        drive=drive,
        caution=Caution(**{key: data[key] for key in _CAUTION if key in data}),
    )
    observation = {"twist": _TWIST, "pose": POSE, **({"goal": POSITION} if goal else {})}
    for scan, beams in lidars.items():
        observation[scan.field] = Field((beams,), unit="m", low=0.0, no_return=True)
    robot = RobotSpec(data["name"].strip(), observation, _action(drive), float(period), roles)
    robot.check()
    return robot


def read_toml(path: Path) -> dict[str, Any]:
    """Read a file that a user has typed."""
    if path.stat().st_size > MAX_BYTES:
        raise DescriptionError(f"{path} is larger than {MAX_BYTES >> 20} MB")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise DescriptionError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (RecursionError, ValueError) as error:
        raise DescriptionError(f"{path} is not valid TOML: {error}") from None


def _drive(table: Any) -> Drive:
    required = [field.name for field in fields(Drive) if field.default is MISSING]
    with _blaming("in [drive],"):
        _check_keys(table, required, [field.name for field in fields(Drive)])
        return Drive(**table)


def _lidars(tables: Any) -> dict[Scan, int]:
    """Return each lidar with its number of beams."""
    named = isinstance(tables, Mapping) and all(isinstance(t, Mapping) for t in tables.values())
    if not (named and 1 <= len(tables) <= _MOST_LIDARS):
        raise DescriptionError(f"give 1 to {_MOST_LIDARS} lidars, each as in [lidar.scan]")
    lidars = {}
    for name, table in tables.items():
        with _blaming(f"in [lidar.{name}],"):
            if name in ("twist", "pose", "goal") or not _NAME.fullmatch(name):
                raise DescriptionError(
                    "its name must be letters, digits and _, and no other field's"
                )
            _check_keys(table, _LIDAR, ("no_echo", "masked"))
            if wrong := [key for key in _LIDAR[1:] if not is_number(table[key])]:
                raise DescriptionError(f"{wrong[0]} must be a number, not {table[wrong[0]]!r}")
            if table["beams"] not in range(4, _MOST_BEAMS + 1):
                raise DescriptionError(f"beams must be a whole number from 4 to {_MOST_BEAMS:,}")
            if not 0 <= table["range_min"] < table["range_max"] <= _FARTHEST:
                raise DescriptionError("range_min must be below range_max, and both in metres")
            for key in ("angle_min", "angle_max"):
                with _blaming(f"{key}:"):
                    Scan(name, 1.0, table[key]).check()
            scan = Scan(
                name,
                max_range=table["range_max"],
                start=table["angle_min"],
                end=table["angle_max"],
                mount=table["pose"],
                min_range=table["range_min"],
                no_echo=table.get("no_echo"),
                masked=table.get("masked", ()),
            )
            scan.check()
            if max(map(abs, scan.mount[:2])) > 5:
                raise DescriptionError("pose must be in metres")
            lidars[scan] = int(table["beams"])
    return lidars


def _action(drive: Drive) -> ActionSpec:
    rows = [
        ("vx", 0.0 - drive.reverse_speed, float(drive.speed), 0.0),
        ("vy", -float(drive.speed), float(drive.speed), 0.0),
        ("wz", -float(drive.turn_rate), float(drive.turn_rate), 0.0),
    ]
    names, low, high, rest = zip(*(rows[axis] for axis in drive.axes), strict=True)
    return ActionSpec(names, low, high, rest)


def _check_keys(table: Any, required: Collection[str], optional: Collection[str]) -> None:
    if not isinstance(table, Mapping):
        raise DescriptionError("a table of keys is needed")
    known = list(dict.fromkeys((*required, *optional)))
    for key in (key for key in table if key not in known):
        near = difflib.get_close_matches(key.lower(), known, n=1)
        advice = f"did you mean {near[0]}?" if near else f"the keys here are {', '.join(known)}"
        raise DescriptionError(f"there is no key {key!r}; {advice}")
    if missing := [key for key in required if key not in table]:
        raise DescriptionError(f"{', '.join(missing)} must be given")


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except DescriptionError as error:
        raise DescriptionError(f"{place} {error}") from None
