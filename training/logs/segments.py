"""Cuts tracks into segments of real motion, so that no gap or jump is learned as a step."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bridge.errors import ForestallError
from bridge.safety.gate import ROUNDING
from bridge.spec import RobotSpec
from sim.adapters import validation
from training.logs.mounting import check_mounting
from training.logs.track import Track, join

_JITTER = 0.3
"""The share of the control period by which one step may be off."""
_DRIFT = 0.1
"""The share of the control period by which the median of `_RUN` consecutive steps may be off."""
_RUN = 25
_MOST_OFF_RATE = 0.02
_SHORTEST = 4


def cut(tracks: Sequence[Track], robot: RobotSpec) -> tuple[list[Track], Counter[str]]:
    """As `unbroken`, but a scan in metres must also fit its declared mounting."""
    segments, splits = unbroken(tracks, robot)
    if segments and robot.roles and robot.roles.pose in robot.observation:
        for scan in filter(None, (robot.roles.scan, *robot.roles.other_scans)):
            if (scan.offset, scan.gain) == (0, 1) and scan.field in robot.observation:
                check_mounting(segments, scan)
    return segments, splits


def unbroken(tracks: Sequence[Track], robot: RobotSpec) -> tuple[list[Track], Counter[str]]:
    """Return segments with only this robot's fields, and how often each cause split a track."""
    splits: Counter[str] = Counter()
    tracks = [_conformed(track, robot) for track in tracks]
    links = [_links(track, splits) for track in tracks]
    if robot.roles and robot.roles.pose in robot.observation and any(map(np.any, links)):
        starts = [(track, np.flatnonzero(on)) for track, on in zip(tracks, links, strict=True)]
        before, after = (join(track.rows(at + lag) for track, at in starts) for lag in (0, 1))
        validation.check_motion(robot, before, after)
        jumps = validation.jumps(robot, before, after)
        splits["pose jumps"] = int(jumps.sum())
        for on, its_own in zip(
            links, np.split(jumps, np.cumsum([on.sum() for on in links])), strict=False
        ):
            on[on] = ~its_own

    segments = [
        track.rows(slice(first, end))
        for track, on in zip(tracks, links, strict=True)
        for first, end in pairwise([0, *np.flatnonzero(~on) + 1, len(on) + 1])
        if end - first >= _SHORTEST
    ]
    return segments, +splits


def _conformed(track: Track, robot: RobotSpec) -> Track:
    its_own, action = track.robot, robot.action
    if its_own.control_period != robot.control_period:
        raise ForestallError(
            f"mixed rates: {track.source} has a step every {its_own.control_period:g} s, "
            f"and not every {robot.control_period:g} s"
        )
    for name, field in robot.observation.items():
        if getattr(its_own.observation.get(name), "shape", None) != field.shape:
            raise ForestallError(f"{track.source} has no field {name!r} of shape {field.shape}")
    if its_own.name != robot.name or its_own.action.size != action.size:
        raise ForestallError(f"{track.source} is of the robot {its_own.name}, not {robot.name}")
    low, high = action.bounds
    beyond = np.abs(track.action - (low + high) / 2) > (0.5 + ROUNDING) * (high - low)
    for row, column in np.argwhere(beyond)[:1]:
        raise ForestallError(
            f"{track.source} has the action {action.names[column]!r} at "
            f"{track.action[row, column]:g}, outside {low[column]:g} to {high[column]:g}"
        )
    if (track.cost < 0).any():
        raise ForestallError(f"{track.source} has a negative cost")
    fields = {name: track.observation[name] for name in robot.observation}
    return track._replace(robot=robot, observation=fields, action=track.action.clip(low, high))


def _links(track: Track, splits: Counter[str]) -> np.ndarray:
    """Flag each row but the last if it and the next are valid and one control period apart."""
    _require_rate(track)
    valid = {"the time": np.isfinite(track.stamp), "the action": np.isfinite(track.action)}
    valid["the cost"] = np.isfinite(track.cost)
    for name, field in track.robot.observation.items():
        if name in track.robot.lidars:  # Every reading means something.
            continue
        rows, (low, high) = track.observation[name], field.bounds
        valid[repr(name)] = np.isfinite(rows) & (low <= rows) & (rows <= high)
        valid[repr(name)] |= field.no_return & (rows > low)

    links = track.follows[1:].copy()
    for name, flags in valid.items():
        whole = flags.reshape(len(flags), -1).all(axis=1)
        splits[f"rows without {name}"] += int((~whole).sum())
        links &= whole[:-1] & whole[1:]
    on_time = np.abs(np.diff(track.stamp) / track.robot.control_period - 1) <= _JITTER
    splits["gaps"] += int((links & ~on_time).sum())
    return links & on_time


def _require_rate(track: Track) -> None:
    period, steps = track.robot.control_period, np.diff(track.stamp)[track.follows[1:]]
    steps = steps[np.isfinite(steps)]
    usual = np.median(steps[: len(steps) // _RUN * _RUN].reshape(-1, _RUN), axis=1)
    off = np.abs(usual / period - 1) > _DRIFT
    if off.sum() > _MOST_OFF_RATE * len(off):
        found = f"a step every {np.median(usual[off]):.3g} s, and not every {period:g} s"
        raise ForestallError(
            f"{track.source} has {found}; is its time in the right unit and order?"
            if off.all()
            else f"mixed rates: {off.mean():.0%} of {track.source} has {found}"
        )
