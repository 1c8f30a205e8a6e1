"""Perceive: from one request's fields to a belief about the world, or a reason to have none."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from bridge.spec import RobotSpec
from models_export.onnx.control_flow import Tensors, branch
from models_export.safety import frames
from models_export.safety.align import FieldHistory, Timeline, catch_up
from models_export.safety.hazards import Hazards, Sighting
from models_export.safety.interfaces import Actuators, Belief, Dynamics, Fields
from models_export.safety.limits import Limits
from models_export.safety.readings import Readings
from models_export.safety.sensors import DarkRingDetector, DarkScanDetector, FrozenDetector
from models_export.safety.settings import MAX_AGE
from runtime.signature import OBSERVATION, Cause

JUMP_PERIODS = 6
"""A pose has jumped if it moved further than the robot can in this many control periods."""
FROZEN_SECONDS = 0.25
"""Until then a reading that repeats is taken to be from a slow sensor, and is aligned."""
_IDLE = 0.02
"""An action this near the rest action need not move the robot."""
_EVIDENT = 0.08
"""The share of the top speed above which a measured motion is no noise."""
_STALE, _FROZEN, _DARK = map(int, (Cause.STALE, Cause.FROZEN, Cause.DARK))


class Frame(NamedTuple):
    """Where the next action begins. The world's positions are doubles, and the robot's floats."""

    pose: Tensor
    """(3,), as it was sensed."""
    start: Tensor
    """(1, 3), from the sensed position along the world's axes."""

    def local(self, point: Tensor) -> Tensor:
        return frames.to_local(self.start, (point - self.pose[:2]).float())

    def world(self, points: Tensor) -> Tensor:
        return self.pose[:2] + frames.to_world(self.start, points).double()


class Perception(NamedTuple):
    belief: Belief
    sighted: Belief
    """With the present scan alone, as policies know it from training."""
    frame: Frame
    novelty: Tensor
    """(1,). Above 1 the models have seen nothing like it."""
    settled: Tensor
    fault: Tensor
    """A `Cause`."""
    blind: Tensor
    """The belief is of no use even for braking."""
    jumped: Tensor
    skipped: Tensor
    """Control periods since the last step, and at least 1."""
    readings: Tensor
    memory: Tensor


class _Aligned(NamedTuple):
    """The robot when its next action begins."""

    state: Tensor
    novelty: Tensor
    settled: Tensor
    memory: Tensor
    """Of the dynamics."""
    start: Tensor
    """(1, 3), from the sensed position along the world's axes."""
    scan_offset: Tensor
    """(3,): the pose at which the scan was taken, less the sensed pose."""
    since_scan: Tensor
    """(1, 3): the motion from there."""
    covered: Tensor
    """False if a field is older than all that is known of the others."""


class Perceiver(nn.Module):
    def __init__(
        self,
        robot: RobotSpec,
        actuators: Actuators,
        dynamics: Dynamics,
        hazards: Hazards,
        limits: Limits,
        max_delay: float,
    ) -> None:
        super().__init__()
        self.actuators, self.dynamics, self.hazards = actuators, dynamics, hazards
        self.limits, self.names = limits, list(robot.observation)
        self.readings = readings = Readings(robot, dynamics.fields, hazards.rings)
        self.frozen = FrozenDetector(readings.membership)
        self.darks: list[DarkScanDetector] = nn.ModuleList(  # type: ignore[assignment]
            (DarkRingDetector if number else DarkScanDetector)(sectors, limits.motion)
            for number, sectors in enumerate(readings.sectors)
        )
        self.speed = robot.roles.speed if robot.roles and robot.roles.speed in self.names else None
        self.history = None
        if readings.vectors:
            self.history = FieldHistory(robot, readings.vectors, bool(readings.pose))
        self.slots = robot.periods(max(max_delay, limits.latency) + MAX_AGE) + 1
        self.sizes = [
            *(1, 1, self.frozen.size, self.frozen.size, self.slots * robot.action.size, 3),
            self.history.size if self.history else 1,
            sum(dark.size for dark in self.darks) or 1,
            *(hazards.memory_size or 1, dynamics.memory_size or 1),
        ]
        """Of the parts of its memory, which `forward` names. The last readings are kept apart."""

    def calibrate(self, fields: Fields, live: Tensor) -> None:
        """Learn from sound (periods, episodes, size) fields what is no fault."""
        for dark in self.darks:
            dark.calibrate(dark.sectors(fields), live)

    def forward(
        self,
        feed: Mapping[str, Tensor],
        acting: Tensor,
        rolling: Tensor,
        last: Tensor,
        memory: Tensor,
    ) -> Perception:
        """`rolling` says whether the robot was expected to move since the `last` readings."""
        (
            begun,
            last_scan_age,
            stalled,
            belied,
            efforts,
            last_offset,
            history,
            scans,
            remembered,
            estimator,
        ) = memory.split(self.sizes)
        readings, period, begun = self.readings, self.limits.period, begun[0] > 0
        fields = {name: feed[OBSERVATION + name][None] for name in self.names}
        ranges = torch.cat([one(fields) for one in readings.sectors]) if self.darks else None
        values = readings(fields, ranges)
        changes = (values - last).float()
        applied = self.actuators.normalize_action(feed["applied"])
        effort = applied - self.actuators.rest
        efforts = torch.cat([efforts[len(effort) :], effort])

        pose, travel = torch.zeros(3, dtype=torch.float64), torch.zeros(3)
        if readings.pose:
            pose = feed[OBSERVATION + readings.pose].double()
            travel = changes[readings.vector_size - 3 : readings.vector_size]
        strides = self._in_strides(travel)

        # A reading that has not changed is as old as that, whatever its stamp says.
        elapsed = torch.where(feed["elapsed"] > 0, feed["elapsed"], period)
        skipped = (elapsed / period).round().clamp(min=1)
        moving = acting & begun & (rolling | (effort.abs().max() > _IDLE))
        if self.limits.latency:  # What has been commanded since need not have moved it yet.
            rows = efforts.view(self.slots, -1)[-1 - math.ceil(self.limits.latency / period - 1e-6)]
            moving = acting & begun & (rows.abs().max() > _IDLE)
        sensed = acting & begun & (torch.maximum(strides, self._pace(fields)) > _EVIDENT)
        seconds = torch.where(moving | sensed, skipped * period, 0.0)
        moved, stood = self._due_changes(ranges, values, seconds), stalled
        stalled, belied, repeated = self.frozen(changes, moved, sensed, (stalled, belied))
        again = repeated & ~acting
        elapsed = torch.where(again, 0.0, elapsed)
        ages = torch.maximum(feed["ages"], stalled.index_select(0, readings.groups))

        jumped = begun & (strides > JUMP_PERIODS - 1 + skipped + stood.max() / period)
        unbroken = begun & ~jumped
        if self.history:
            own_ages, own_changes = (
                ages.index_select(0, readings.tracked),
                changes[: readings.vector_size],
            )
            history = self.history.push(history, elapsed, own_ages, own_changes, unbroken)

        def when_fresh() -> Tensors:
            estimate = self.dynamics.estimate(fields, applied[None], estimator, again)
            start, true = pad(pose[None, 2:].float(), (2, 0)), torch.ones((), dtype=torch.bool)
            return _Aligned(*estimate, start, torch.zeros(3), torch.zeros(1, 3), true)

        def when_late() -> Tensors:
            return self._align(feed, fields, ages, history, efforts, pose, (estimator, again))

        late = ages.max() + feed["in_flight_periods"].max() + self.limits.latency > 0
        now = _Aligned(
            *(when_late() if self.limits.latency else branch(late, when_late, when_fresh))
        )

        # A map is read at the sensed pose, which is then where its view was taken.
        offset, scan_age = travel + now.scan_offset - last_offset, self._view_age(ages)[None]
        sighting = Sighting(
            motion=_motion(pose[2:].float() - travel[2:] + last_offset[2:], offset),
            seconds=(elapsed + last_scan_age - scan_age).relu(),
            ahead=now.since_scan,
            age=scan_age + self._delay(feed),
            late=late,
            leads=dict(zip(self.names, (scan_age - ages).split(1), strict=True)),
        )
        view = self.hazards.perceive(fields, sighting, torch.where(unbroken, remembered, 0.0))

        fault = torch.where(now.covered, 0, _STALE)
        fault = torch.where(stalled.max() > FROZEN_SECONDS, _FROZEN, fault)
        # Some odometry gives a speed of 0, however fast it goes.
        if self.history and self.speed and readings.lidars:
            outran = self.history.outruns(history, self.speed, fields[self.speed][0, :2].float())
            fault = torch.where(outran, _FROZEN, fault)
        flags = [] if view.dark is None else [view.dark]
        if ranges is not None:
            periods = torch.where(jumped, 1e3, (sighting.seconds / period).clamp(min=1))
            each = [periods] * len(self.darks)
            if self.hazards.reckoned:  # A slow ring has then waited for longer than the view.
                each = list((periods + stood[-len(each) :] / period).split(1))
            memories = scans.split([dark.size for dark in self.darks])
            found = [dark(ranges[i], each[i], memories[i]) for i, dark in enumerate(self.darks)]
            flags, scans = [flag for flag, _ in found], torch.cat([kept for _, kept in found])
        for flag in flags:
            fault = torch.where(flag, _DARK, fault)
        blind = fault > _STALE
        if not self.dynamics.brakes_when_unfamiliar:
            blind = blind | (now.novelty[0] > 1)

        parts = (scan_age, stalled, belied, efforts, now.scan_offset, history.flatten(), scans)
        return Perception(
            belief=Belief(now.state, view.scene),
            sighted=Belief(now.state, view.sighted),
            frame=Frame(pose, now.start),
            novelty=torch.maximum(now.novelty, view.novelty),
            settled=now.settled,
            fault=fault,
            blind=blind,
            jumped=jumped,
            skipped=skipped,
            readings=values,
            memory=torch.cat([torch.ones(1), *parts, view.memory, now.memory]),
        )

    def _align(
        self,
        feed: Mapping[str, Tensor],
        fields: Fields,
        ages: Tensor,
        history: Tensor,
        efforts: Tensor,
        pose: Tensor,
        estimator: tuple[Tensor, Tensor],
    ) -> _Aligned:
        """Take the body back to its oldest field, and from there replay the actions."""
        readings, period = self.readings, self.limits.period
        delay, age = self._delay(feed), (ages * readings.anchored).max()
        # A latent state has its view within it.
        view_age = self._view_age(ages) if readings.pose else age
        covered = feed["ages"].max() <= MAX_AGE + 1e-3
        at_anchor = at_view = torch.zeros(3)
        if self.history:
            earliest = torch.maximum(age, view_age)
            covered = covered & self.history.reaches(history, earliest - period / 2)
            offsets = self.history.at(history, age)
            columns = zip(self.history.names, offsets.split(self.history.sizes), strict=True)
            fields = {**fields, **{n: fields[n] + one.view(fields[n].shape) for n, one in columns}}
            if readings.pose:
                at_anchor, at_view = offsets[-3:], self.history.at(history, earliest)[-3:]

        timeline = self._timeline(efforts, feed)
        estimate = self.dynamics.estimate(fields, timeline.action_before(age + delay), *estimator)
        state, ahead = catch_up(
            self.dynamics, estimate.state, timeline, age + delay, view_age + delay
        )
        sensed = pad(pose[None, 2:].float(), (2, 0))
        anchor = sensed + at_anchor
        start, later = frames.advance(anchor, ahead).split(1)
        viewed = sensed + at_view + (later - anchor)  # It was before the anchor, or after it.
        since = frames.motion_between(viewed, start)
        return _Aligned(state, *estimate[1:], start, (viewed - sensed)[0], since, covered)

    def _delay(self, feed: Mapping[str, Tensor]) -> Tensor:
        """Return the seconds until the next action begins."""
        told = self.limits.period * feed["in_flight_periods"].sum()
        return told.clamp(min=self.limits.latency) if self.limits.latency else told

    def _view_age(self, ages: Tensor) -> Tensor:
        """The view is the oldest scan or, for a map or reckoned things, the pose."""
        scans = [] if self.hazards.reckoned else self.readings.scans
        views = scans or [self.readings.pose or self.names[0]]
        return reduce(torch.maximum, (ages[self.names.index(name)] for name in views))

    def _due_changes(self, ranges: Tensor | None, values: Tensor, seconds: Tensor) -> Tensor:
        """Return the seconds for each group that motion must change. A blank scan need not."""
        if lidars := len(self.readings.lidars):
            return seconds * pad(
                (values[-lidars:] > 0).float(), (self.frozen.size - lidars, 0), value=1.0
            )
        if ranges is None:
            return seconds.expand(self.frozen.size)
        of_scan = torch.where(ranges.amin(dim=1) < self.darks[0].far, seconds, 0.0)
        return torch.cat([seconds.expand(self.frozen.size - len(ranges)), of_scan])

    def _in_strides(self, travel: Tensor) -> Tensor:
        """Return the control periods that a (3,) change of pose takes at the least."""
        motion = self.limits.motion
        return torch.maximum(
            frames.magnitude(travel[:2]) / motion.stride, frames.wrap(travel[2]).abs() / motion.turn
        )

    def _pace(self, fields: Fields) -> Tensor:
        """Return the share of its top speed at which the robot says that it goes, if it says."""
        if not self.speed:
            return torch.zeros(())
        top = self.limits.motion.stride / self.limits.period
        return frames.magnitude(fields[self.speed][0, :2].float()) / top

    def _timeline(self, efforts: Tensor, feed: Mapping[str, Tensor]) -> Timeline:
        """The client knows the actions in flight better than our own memory of them does."""
        in_flight = self.actuators.normalize_action(feed["in_flight"])
        rows = torch.arange(-self.slots, 0) + (feed["in_flight_periods"] > 0).long().sum()
        told = in_flight.index_select(0, rows.clamp(0, len(in_flight) - 1))
        remembered = self.actuators.rest + efforts.view(self.slots, -1)
        return Timeline(torch.where(rows[:, None] >= 0, told, remembered), self.limits.period)


def _motion(yaw: Tensor, change: Tensor) -> Tensor:
    """Return a (3,) change of pose along the world's axes as (1, 3), in the frame of a yaw."""
    stride, turn = change[None].split([2, 1], dim=1)
    return torch.cat([stride @ frames.rotation(yaw).T, turn], dim=1)
