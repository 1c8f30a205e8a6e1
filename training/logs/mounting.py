"""Whether a lidar is mounted as declared: its scans must agree under the odometry's motion."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from bridge.errors import DescriptionError
from bridge.scan import Scan
from training.logs.track import Track

_PAIRS, _FEWEST_PAIRS, _BEAMS = 48, 8, 90
_APART_SECONDS = 1.0
_LEAST_MOTION = 0.08
"""Metres or radians between the two scans of a pair."""
_MISMATCH = 0.15
"""Metres. A return that is further from where the other scan has it counts no more for that."""
_CLEARLY = 0.8
"""Another mounting fits clearly better below this share of the declared one's misfit."""
_ROOM = 0.1
"""Metres and radians by which the declared one may be off."""
_SPANS = (180, 190, 240, 270, 360)
"""Degrees that lidars usually span."""


class Pairs(NamedTuple):
    """Scans that were taken a little apart."""

    first: np.ndarray
    """(pairs, beams) in metres, and NaN without an echo."""
    second: np.ndarray
    shifts: np.ndarray
    """(pairs, 1): the robot's motion between them, as complex numbers in its first frame."""
    turns: np.ndarray


def check_mounting(tracks: Sequence[Track], scan: Scan) -> None:
    """Raise if the scans clearly fit another mounting, direction or span, and name that."""
    if better := better_mounting(tracks, scan):
        first, last = better.bearings(tracks[0].observation[scan.field].shape[1])[[0, -1]]
        raise DescriptionError(
            f"successive scans of {scan.field!r} do not agree with the odometry as it is declared. "
            f"They fit pose = {[round(x, 2) + 0 for x in better.mount]}, angle_min = {first:.4f} "
            f"and angle_max = {last:.4f}"
        )


def better_mounting(tracks: Sequence[Track], scan: Scan) -> Scan | None:
    """Return the scan that fits best, or None if the declared one does, or the logs cannot tell."""
    if not (pairs := _pairs(tracks, scan)):
        return None
    beams = pairs.first.shape[1]
    first, last = scan.bearings(beams)[[0, -1]].tolist()
    declared, middle = replace(scan, end=last), (first + last) / 2
    halves = [math.copysign(math.radians(span) / 2, last - first) for span in _SPANS]
    others = [(middle - h, middle + h) for h in halves if abs(2 * h - (last - first)) > _ROOM]

    def best(scans: Iterable[Scan]) -> Scan:
        return min(scans, key=lambda one: _misfit(pairs, one))

    def moved(one: Scan, offsets: Iterable[Sequence[float]]) -> list[Scan]:
        return [replace(one, mount=tuple(np.add(one.mount, by).tolist())) for by in offsets]

    # Angles that are as declared win unless others are clearly better, and likewise the place.
    spans = [(first, last), *others]
    shapes = [replace(scan, start=sign * a, end=sign * b) for a, b in spans for sign in (1, -1)]
    turns = [(0, 0, yaw) for yaw in np.arange(-17, 19) * math.pi / 18]
    turned = [best(moved(shape, turns)) for shape in shapes]
    turned = [best(moved(one, [(0, 0, yaw) for yaw in np.arange(-4, 5) * 0.02])) for one in turned]
    placed = [_placed(pairs, one) for one in (turned[0], best(turned))]
    found = placed[_misfit(pairs, placed[1]) < _CLEARLY**0.5 * _misfit(pairs, placed[0])]

    x, y, yaw = found.mount
    found = replace(found, mount=(x, y, math.remainder(yaw, math.tau)))
    offsets = (x - scan.mount[0], y - scan.mount[1], math.remainder(yaw - scan.mount[2], math.tau))
    differs = max(map(abs, offsets)) > _ROOM or (found.start, found.end) != (first, last)
    return (
        found if differs and _misfit(pairs, found) < _CLEARLY * _misfit(pairs, declared) else None
    )


def _placed(pairs: Pairs, scan: Scan) -> Scan:
    """Move it about on the robot, which shows only as the robot turns."""
    for step in (0.2, 0.05):
        x, y, yaw = scan.mount
        tried = [
            replace(scan, mount=(x + step * i, y + step * j, yaw))
            for i, j in product(range(-3, 4), repeat=2)
        ]
        found = min(tried, key=lambda one: _misfit(pairs, one))
        scan = found if _misfit(pairs, found) < 0.95 * _misfit(pairs, scan) else scan
    return scan


def _misfit(pairs: Pairs, scan: Scan) -> float:
    """Return the mean metres between the first scans' returns and the second scans' surfaces."""
    beams = pairs.first.shape[1]
    some, bearings = slice(None, None, max(1, beams // _BEAMS)), scan.bearings(beams)
    origin, heading = complex(*scan.mount[:2]), np.exp(1j * scan.mount[2])
    points = origin + heading * pairs.first[:, some] * np.exp(1j * bearings[some])
    rows, columns = np.nonzero(np.isfinite(points))
    later = (
        (points[rows, columns] - pairs.shifts[rows, 0]) / pairs.turns[rows, 0] - origin
    ) / heading
    middle, step = bearings.mean(), bearings[1] - bearings[0]
    places = np.angle(later * np.exp(-1j * middle)) / step + (beams - 1) / 2
    left = np.floor(places).astype(int).clip(0, beams - 2)
    before, after = pairs.second[rows, left], pairs.second[rows, left + 1]
    errors = np.abs(before + (places - left) * (after - before) - np.abs(later))
    # What has left the view tells nothing, unless the view is said to be wider than it is.
    errors = errors[(places >= 0) & (places <= beams - 1) & np.isfinite(errors)]
    return float(errors.clip(max=_MISMATCH).mean()) if len(errors) > len(rows) / 4 else _MISMATCH


def _pairs(tracks: Sequence[Track], scan: Scan) -> Pairs | None:
    found = []
    for track in tracks:
        roles, apart = track.robot.roles, track.robot.periods(_APART_SECONDS)
        assert roles and roles.pose
        poses = track.observation[roles.pose]
        taken = track.stamp - (track.scan_ages or {}).get(scan.field, 0.0)
        places = np.interp(taken, track.stamp, poses[:, :2] @ [1, 1j])
        yaws = np.interp(taken, track.stamp, np.unwrap(poses[:, 2]))
        shifts = (places[apart:] - places[:-apart]) * np.exp(-1j * yaws[:-apart])
        turns = yaws[apart:] - yaws[:-apart]
        moving = np.flatnonzero(
            (np.abs(shifts) + np.abs(turns) > _LEAST_MOTION) & (np.abs(turns) < 1)
        )
        found += [(track, row, row + apart, shifts[row], turns[row]) for row in moving]
    if len(found) < _FEWEST_PAIRS:
        return None
    found = found[:: 1 + len(found) // _PAIRS]
    scans = np.array([one.observation[scan.field][[a, b]] for one, a, b, *_ in found], float)
    echoes = (scans > max(scan.min_range, 1e-3)) & (scans < 0.99 * scan.max_range)
    scans = np.where(
        echoes & (scans != scan.no_echo) & ~scan.is_masked(scans.shape[2]), scans, np.nan
    )
    shifts, turns = np.array([one[3:] for one in found]).T[..., None]
    return Pairs(scans[:, 0], scans[:, 1], shifts, np.exp(1j * turns.real))
