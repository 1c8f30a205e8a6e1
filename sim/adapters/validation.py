"""Checks that a robot moves as described, since a wrong frame or unit would train silently."""

from collections.abc import Mapping, Sequence

import numpy as np

from bridge.errors import DescriptionError
from bridge.safety import gate
from bridge.scan import Scan
from bridge.spec import NO_RETURN, RobotSpec
from sim.plant import Plant
from sim.task import Task

Steps = Mapping[str, np.ndarray]
"""Maps each field's name to an array with one row per step."""

_TRIAL_DECISIONS = 400
_HOLD = 10
_ENOUGH = 50
_MOST_UNKNOWN = 0.1
_ABSURD = 10
"""A scan whose returns all lie this many ranges away is in another unit."""


def examine(task: Task) -> None:
    """Act at random for a while, and raise if what is sensed does not fit the description."""
    plant, robot, rng = Plant(task, training=True), task.robot, np.random.default_rng(0)
    pairs, costs = [], []
    for decision in range(_TRIAL_DECISIONS):
        if decision == 0 or plant.over:
            plant.reset(decision)
        if decision % _HOLD == 0:
            action = rng.uniform(*robot.action.bounds)
        before = plant.observe()
        costs.append(plant.hold(action))
        pairs.append((before, plant.observe()))
        for name, value in pairs[-1][1].items():
            if fault := gate.input_fault(task.robot_with([name]), {name: value}):
                raise DescriptionError(f"the field {name!r} is {fault}: {value}")
    if all(costs):
        raise DescriptionError("the cost is above 0 at every step; it must be 0 where it is safe")
    check_motion(robot, *map(_stack, zip(*pairs, strict=True)))


def check_motion(robot: RobotSpec, before: Steps, after: Steps) -> None:
    """Raise if the pose, speed and scan disagree about how the robot moved.

    Each row of `after` is one control period after that of `before`. Some may span a pose jump.
    """
    roles = robot.roles
    if not (roles and roles.pose):
        return
    moved, turned, expected = _motion(robot, before, after)
    lengths = (expected**2).sum(axis=1)
    if not (brisk := lengths > 0.25 * np.quantile(lengths, 0.99)).any():
        raise DescriptionError(f"the robot's speed, {roles.speed!r}, is always 0")
    ratio = np.median((moved * expected).sum(axis=1)[brisk] / lengths[brisk])
    if not 0.7 < ratio < 1.4:
        raise DescriptionError(
            f"{roles.pose!r} moves {ratio:.2f} times as far as {roles.speed!r} says in "
            f"{robot.control_period:g} s. The speed must start with m/s along the robot's own x "
            "and y, and the pose be in metres and radians; or else the period is wrong"
        )
    for name, lidar in robot.lidars.items():
        _check_silence(lidar, before[name])
    if (scan := roles.scan) and scan.is_plain:
        real = ~jumps(robot, before, after)
        readings = np.array([before[scan.field][real], after[scan.field][real]])
        if robot.lidars and (readings > 0).any():  # These say nothing of where anything is.
            readings = np.where(readings > 0, readings, np.inf)
        _check_scan(scan, readings[0], readings[1], moved[real], turned[real])


def jumps(robot: RobotSpec, before: Steps, after: Steps) -> np.ndarray:
    """Flag steps (N,) that the speed does not explain, or that turn far faster than usual."""
    moved, turned, expected = _motion(robot, before, after)
    misfit, turned = np.linalg.norm(moved - expected, axis=1), np.abs(turned)
    stride = np.quantile(np.linalg.norm(expected, axis=1), 0.99)
    slid = misfit > max(0.75 * stride, 8 * np.median(misfit))
    return slid | (turned > max(2.5 * np.quantile(turned, 0.98), 0.05))


def _motion(robot: RobotSpec, before: Steps, after: Steps) -> tuple[np.ndarray, ...]:
    """Return each step's displacement, its turn, and the displacement that the speed implies.

    Displacements are (N, 2) metres in the body frame halfway along the step; turns are radians.
    """
    assert robot.roles and robot.roles.pose
    pose, speed = robot.roles.pose, robot.roles.speed
    x, y, turned = (after[pose] - before[pose]).T
    turned = _wrap(turned)
    step = (x + 1j * y) * np.exp(-1j * (before[pose][:, 2] + turned / 2))
    expected = robot.control_period * (before[speed][:, :2] + after[speed][:, :2]) / 2
    return np.column_stack([step.real, step.imag]), turned, expected


def _check_silence(scan: Scan, readings: np.ndarray) -> None:
    """A driver's own word for no echo, left undeclared, would blind the robot in the open."""
    if scan.no_echo is not None or (readings >= NO_RETURN).any():
        return
    readings = readings[:, ~scan.is_masked(readings.shape[1])]
    odd = readings[~((readings > 0) & (readings <= 1.01 * scan.max_range))]
    words, counts = np.unique(odd, return_counts=True)
    if counts.max(initial=0) > _MOST_UNKNOWN * readings.size:
        word = words[counts.argmax()]
        raise DescriptionError(
            f"{scan.field!r} is at {word:g} in {counts.max() / readings.size:.0%} of its readings. "
            f"If that means no echo, declare no_echo = {word:g}; if they are blocked, mask them"
        )


def _check_scan(
    scan: Scan, before: np.ndarray, after: np.ndarray, moved: np.ndarray, turned: np.ndarray
) -> None:
    """The nearest return must come closer as the robot nears it, and swing against its turns."""
    ranges = scan.ranges(np.array([before, after]))
    nearest = ranges.min(axis=2)
    least = (scan.offset + scan.gain * before.astype(float)).min()
    if nearest.max() == 0 or _ABSURD * scan.max_range < least < NO_RETURN:
        raise DescriptionError(
            f"the nearest return of {scan.field!r} is at {least:g} m; it must be in metres, with "
            "infinity for no return"
        )
    bearings = scan.bearings(ranges.shape[2])[ranges.argmin(axis=2)]
    swing, closing = _wrap(bearings[1] - bearings[0]), nearest[0] - nearest[1]
    same = (nearest < scan.max_range).all(axis=0) & (np.abs(swing) <= np.pi / 4)
    if same.sum() < _ENOUGH:
        return
    swing, turned = swing[same], turned[same]
    if (along := _agreement(swing, turned).real) > 0.3:
        raise DescriptionError(f"{scan.field!r} runs clockwise; it must be counter-clockwise")
    if along < -0.6 and (turns := -(turned @ turned) / (swing @ turned)) < 0.8:
        raise DescriptionError(
            f"{scan.field!r} spans about {360 * turns:.0f} degrees; it must be a full ring"
        )
    toward = (moved[:, 0] + 1j * moved[:, 1]) * np.exp(-1j * bearings[0])
    fit = _agreement(closing[same], toward[same])
    if abs(fit) > 0.3 and abs(np.angle(fit)) > np.pi / 4:
        raise DescriptionError(
            f"the returns of {scan.field!r} do not come nearer as the robot heads for them: "
            "its first reading is not at the scan's start, or its readings are not ranges"
        )


def _agreement(first: np.ndarray, second: np.ndarray) -> complex:
    """Return the uncentred correlation, whose angle is the rotation from `first` to `second`."""
    return np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12)


def _wrap(angles: np.ndarray) -> np.ndarray:
    return (angles + np.pi) % (2 * np.pi) - np.pi


def _stack(observations: Sequence[Steps]) -> Steps:
    return {name: np.stack([one[name] for one in observations]) for name in observations[0]}
