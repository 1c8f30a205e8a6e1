"""Logs as they really are: streams at their own jittery rates, put on the control period's grid."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bridge.errors import ForestallError
from bridge.spec import RobotSpec
from models_export.safety.settings import MAX_AGE
from training.logs.track import Track

LONGEST_GAP = 0.5
"""Seconds without a sample, or three control periods if longer, across which nothing is guessed."""
_JITTER = 0.05
"""The share of a control period by which rows that are taken as they are may be off."""
_SPIKE = (3.0, 0.5)
"""A speed is a spike above this many times what the pose ever shows, and so much more."""


class Stream(NamedTuple):
    times: np.ndarray
    """(N,) seconds."""
    values: np.ndarray
    """(N, size)"""

    def where(self, flags: np.ndarray) -> "Stream":
        return Stream(self.times[flags], self.values[flags])

    def rising(self) -> "Stream":
        """Drop each sample whose stamp repeats or goes back."""
        before = np.maximum.accumulate(np.append(-np.inf, self.times))[:-1]
        return self.where(self.times > before)

    def at(self, times: np.ndarray, gap: float) -> np.ndarray:
        """Interpolate. It is NaN between samples that are over `gap` seconds apart."""
        after = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
        sound = self.times[after] - self.times[after - 1] <= gap
        sound |= np.isin(times, self.times)
        values = np.column_stack([np.interp(times, self.times, one) for one in self.values.T])
        return np.where(sound[:, None], values, np.nan)

    def held(self, times: np.ndarray) -> np.ndarray:
        """Return the mean between each two times, of values that hold. Before the first it is 0."""
        knots = np.append(self.times, max(times[-1], self.times[-1]) + 1)
        areas = np.cumsum(np.diff(knots)[:, None] * self.values, axis=0)
        sums = np.column_stack([np.interp(times, knots, np.append(0, one)) for one in areas.T])
        return np.diff(sums, axis=0) / np.diff(times)[:, None]


def resample(
    source: str,
    robot: RobotSpec,
    fields: Mapping[str, Stream],
    commands: Stream,
    cost: Stream | None,
) -> Track | None:
    """Return an unbroken run's streams as a track, or None if one of them is all but empty.

    The body is interpolated. Each row has the latest scans, and their ages.
    """
    roles, period = robot.roles, robot.control_period
    assert roles and roles.pose
    streams = {name: stream.rising() for name, stream in fields.items()}
    if len(streams[roles.pose].times) < 3 or not len(commands.times):
        return None
    poses = streams[roles.pose].values.astype(float)
    streams[roles.pose] = Stream(
        streams[roles.pose].times, np.column_stack([poses[:, :2], np.unwrap(poses[:, 2])])
    )
    if roles.drive:
        streams[roles.speed] = _sound_twists(streams[roles.speed], streams[roles.pose])
        commands = commands._replace(values=commands.values.clip(*robot.action.bounds))
    if min(len(stream.times) for stream in streams.values()) < 2:
        return None
    first = max(stream.times[0] for stream in streams.values())
    count = int((min(s.times[-1] for s in streams.values()) - first) / period + 1e-6) + 1
    if count < 2:
        return None
    if count > 100 * len(streams[roles.pose].times):
        raise ForestallError(f"{source} spans {count * period:g} s; is its time in the right unit?")

    grid, gap = first + period * np.arange(count + 1), max(LONGEST_GAP, 3 * period)
    times, observation, ages = grid[:-1], {}, {}
    for name, field in robot.observation.items():
        if name in robot.lidars:
            latest = np.searchsorted(streams[name].times, times + 1e-6) - 1
            observation[name] = streams[name].values[latest]
            ages[name] = (times - streams[name].times[latest]).clip(min=0)
            _require_rate(source, name, streams[name], ages[name])
        else:
            observation[name] = streams[name].at(times, gap).astype(field.dtype)
    costs = (
        cost.rising().held(grid - period + 1e-6)[:, 0] if cost and len(cost.times) else 0 * times
    )
    actions, follows = _in_force(commands.rising(), grid, gap), np.arange(count) > 0
    return Track(source, robot, times, observation, actions, costs * (costs > 1e-3), follows, ages)


def regular(track: Track) -> Iterator[Track]:
    """Yield a table's rows at the control period. A robot without a footprint must log at that."""
    robot, steps = track.robot, np.diff(track.stamp)[track.follows[1:]]
    scans = {name: _are_new(track.observation[name]) for name in robot.lidars}
    steady = np.abs(steps / robot.control_period - 1) <= _JITTER
    drive = robot.roles and robot.roles.drive
    if not robot.lidars or (
        not drive and steady.mean() > 0.98 and min(map(np.mean, scans.values())) > 0.8
    ):
        yield track
        return
    assert robot.roles
    pose = robot.roles.require("pose", by="a lidar's log")
    track = track.rows(timed := np.isfinite(track.stamp))
    breaks = ~track.follows[1:] | (np.diff(track.stamp) < -LONGEST_GAP)
    for start, end in pairwise([0, *np.flatnonzero(breaks) + 1, len(track.stamp)]):
        run = track.rows(slice(start, end))

        def stream(values: np.ndarray, times: np.ndarray = run.stamp) -> Stream:
            return Stream(times, values).where(np.isfinite(values).all(axis=1))

        fields = {name: stream(run.observation[name]) for name in robot.observation}
        for name, new in scans.items():
            # A robot at rest in a simulator sees the very same again.
            still = np.append(True, (np.diff(run.observation[pose], axis=0) == 0).all(axis=1))
            given = ~np.isnan(run.observation[name]).all(axis=1)
            fields[name] = Stream(run.stamp, run.observation[name]).where(
                new[timed][start:end] | (still & given)
            )
        cost = stream(np.nan_to_num(run.cost)[:, None])
        # A row's cost is of the period before it.
        cost = cost._replace(times=np.append(run.stamp[0] - 1, cost.times)[:-1])
        if resampled := resample(track.source, robot, fields, stream(run.action), cost):
            yield resampled


def _in_force(commands: Stream, grid: np.ndarray, gap: float) -> np.ndarray:
    """Return the mean command of each period. It is NaN after a steady stream has fallen silent
    without a zero, since most bases then stop by themselves and some do not."""
    actions = commands.held(grid)
    if len(commands.times) > 1 and np.median(np.diff(commands.times)) < gap:
        last = (np.searchsorted(commands.times, grid[1:]) - 1).clip(min=0)
        actions[(grid[:-1] - commands.times[last] > gap) & actions.any(axis=1)] = np.nan
    return actions


def _are_new(scans: np.ndarray) -> np.ndarray:
    """Flag the rows that are not empty, and do not repeat the last. A scan of nothing may."""
    plain = np.nan_to_num(scans, nan=-1.0, posinf=0.0)
    changed = np.append(True, (plain[1:] != plain[:-1]).any(axis=1))
    return (changed | ~(plain.clip(max=1e30) % 1e30 > 0).any(axis=1)) & ~np.isnan(scans).all(axis=1)


def _sound_twists(twists: Stream, poses: Stream) -> Stream:
    """Drop spikes. Where the odometry gives no speeds, or only zeros, take them from its poses."""
    rates = np.gradient(poses.values, poses.times, axis=0)
    body = (rates[:, :2] @ [1, 1j]) * np.exp(-1j * poses.values[:, 2])
    derived = Stream(poses.times, np.column_stack([body.real, body.imag, rates[:, 2]]))
    if len(twists.times) < len(poses.times) / 10 or not twists.values.any():
        twists = derived
    most = _SPIKE[0] * np.quantile(np.abs(derived.values), 0.99, axis=0) + _SPIKE[1]
    return twists.where((np.abs(twists.values) <= most).all(axis=1))


def _require_rate(source: str, name: str, scans: Stream, ages: np.ndarray) -> None:
    if np.mean(ages > MAX_AGE) > 0.5:
        interval = np.ptp(scans.times) / (len(scans.times) - 1)
        raise ForestallError(
            f"{source} has a new {name!r} only every {interval:.2g} s, "
            f"and a guard needs one at least every {MAX_AGE:g} s"
        )
