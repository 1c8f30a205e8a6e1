"""Reads several logs of one robot."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bridge.errors import ForestallError
from bridge.spec import RobotSpec
from training.logs.bags import is_bag, open_bag
from training.logs.columns import Columns
from training.logs.recordings import read_recording
from training.logs.streams import regular
from training.logs.tables import read_table
from training.logs.track import Track

MAX_BYTES = 4 << 30


def read_logs(
    paths: Sequence[Path],
    columns: Path | None,
    robot: RobotSpec | None = None,
    topics: Sequence[tuple[str, str]] = (),
) -> list[Track]:
    """Read logs into tracks. A file named twice is read once, so no row is tested on itself.

    Given a `robot` with lidars, they are taken to be of it, however they describe themselves.
    """
    robot = robot if robot and robot.lidars else None
    paths = list({path.resolve(): path for path in paths}.values())
    bags = [path for path in paths if is_bag(path)]
    if sum(path.stat().st_size for path in paths if path not in bags) > MAX_BYTES:
        raise ForestallError(f"the logs may have {MAX_BYTES >> 30} GB together")
    mapping, tracks = columns and Columns.read(columns, robot), []
    for path in paths:
        if path in bags:
            tracks += _read_bag(path, robot, topics)
            continue
        if path.suffix.lower() == ".mcap":
            its_own = read_recording(path)
        elif mapping:
            its_own = [read_table(path, mapping)]
        else:
            raise ForestallError(f"{path} is not a bag or an .mcap; CSV needs --columns FILE.toml")
        if not any(len(track.stamp) for track in its_own):
            raise ForestallError(f"{path} holds no steps")
        its_own = [_relabelled(track, robot) for track in its_own] if robot else its_own
        tracks += [one for track in its_own for one in regular(track)]
    if not tracks:
        raise ForestallError("name at least one log, with more than a moment of every field")
    return tracks


def _read_bag(
    path: Path, robot: RobotSpec | None, topics: Sequence[tuple[str, str]]
) -> list[Track]:
    if not (robot and robot.roles and robot.roles.drive):
        raise ForestallError(f"a bag needs a robot file, which `training describe {path}` drafts")
    with open_bag(path, topics) as bag:
        return bag.tracks(without_goal(robot))


def _relabelled(track: Track, robot: RobotSpec) -> Track:
    """Return it as the robot's own if it has its fields. If not, that is refused later."""
    robot, observation = without_goal(robot), dict(track.observation)
    for name in robot.lidars.keys() & observation.keys():
        if observation[name].shape[1:] != robot.observation[name].shape:
            observation[name] = np.array([robot.resampled(name, row) for row in observation[name]])
    shapes = {name: rows.shape[1:] for name, rows in observation.items()}
    fits = all(shapes.get(name) == field.shape for name, field in robot.observation.items())
    if not (fits and track.action.shape[1] == robot.action.size):
        return track
    return track._replace(robot=robot, observation={n: observation[n] for n in robot.observation})


def without_goal(robot: RobotSpec) -> RobotSpec:
    """A filter makes no use of the goal, so a log need not have it."""
    assert robot.roles
    fields = {name: one for name, one in robot.observation.items() if name != robot.roles.goal}
    return replace(robot, observation=fields, roles=replace(robot.roles, goal=None))
