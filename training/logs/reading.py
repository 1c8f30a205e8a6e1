"""Reads several logs of one robot."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bridge.errors import ForestallError
from bridge.spec import RobotSpec
from training.logs.columns import Columns
from training.logs.recordings import read_recording
from training.logs.tables import read_table
from training.logs.track import Track

MAX_BYTES = 4 << 30


def read_logs(
    paths: Sequence[Path], columns: Path | None, robot: RobotSpec | None = None
) -> list[Track]:
    """Read logs into tracks. A file named twice is read once, so no row is tested on itself.

    Given a `robot` with lidars, they are taken to be of it, however they describe themselves.
    """
    robot = robot if robot and robot.lidars else None
    paths = list({path.resolve(): path for path in paths}.values())
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise ForestallError(f"the logs may have {MAX_BYTES >> 30} GB together")
    mapping, tracks = columns and Columns.read(columns, robot), []
    for path in paths:
        if path.suffix.lower() == ".mcap":
            its_own = read_recording(path)
        elif mapping:
            its_own = [read_table(path, mapping)]
        else:
            raise ForestallError(f"{path} is not an .mcap; a CSV file needs --columns FILE.toml")
        if not any(len(track.stamp) for track in its_own):
            raise ForestallError(f"{path} holds no steps")
        tracks += [_relabelled(track, robot) for track in its_own] if robot else its_own
    if not tracks:
        raise ForestallError("name at least one log")
    return tracks


def _relabelled(track: Track, robot: RobotSpec) -> Track:
    """Only its name and its beams may differ. Other differences are left to be refused."""
    observation, fields = dict(track.observation), dict(track.robot.observation)
    for name in robot.lidars.keys() & observation.keys():
        fields[name], (beams,) = robot.observation[name], robot.observation[name].shape
        if observation[name].shape[1:] != (beams,):
            rows = (robot.lidars[name].resampled(row, beams) for row in observation[name])
            observation[name] = np.array([*rows])
    its_own = replace(track.robot, name=robot.name, observation=fields)
    return track._replace(robot=its_own, observation=observation)
