"""Perceive: from one request's fields to a belief about the world, or a reason to have none."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from bridge.spec import RobotSpec
from models_export.onnx.control_flow import Tensors, override
from models_export.safety import frames
from models_export.safety.align import FieldHistory, Timeline, catch_up
from models_export.safety.interfaces import Actuators, Belief, Dynamics, Fields, Hazards
from models_export.safety.limits import Limits
from models_export.safety.sensors import DarkScanDetector, FrozenDetector, Sectors
from models_export.safety.settings import MAX_AGE
from runtime.signature import OBSERVATION, SensorFault

JUMP_PERIODS = 6
"""A pose has jumped if it moved further than the robot can in this many control periods."""
_FROZEN_SECONDS = 0.25
"""Until then a reading that repeats is taken to be from a slow sensor, and is aligned."""
_FUSED = False
_IDLE = 0.02
"""An action this near the rest action need not move the robot."""
_STALE, _FROZEN, _DARK = map(int, (SensorFault.STALE, SensorFault.FROZEN, SensorFault.DARK))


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
    """A `SensorFault`."""
    blind: Tensor
    """The belief is of no use even for braking."""
    jumped: Tensor
    skipped: Tensor
    """Control periods since the last step, and at least 1."""
    memory: Tensor


class Perceiver(nn.Module):
    groups: Tensor
    """For each field, the group of the frozen detector that speaks for it."""
    anchored: Tensor
    """For each field, 1 if the state or the pose comes from it."""
    tracked: Tensor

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
        roles = robot.roles
        assert roles
        self.actuators, self.dynamics, self.hazards = actuators, dynamics, hazards
        self.limits, self.shapes = limits, {n: f.shape for n, f in robot.observation.items()}
        names = list(self.shapes)
        self.pose = (
            roles.pose if roles.pose in names and roles.pose not in dynamics.fields else None
        )
        scan = roles.scan if roles.scan and roles.scan.field in names else None
        vectors = tuple(n for n in dynamics.fields if robot.observation[n].dtype != "uint8")
        self.history = FieldHistory(robot, vectors, self.pose) if vectors else None
        self.dark = scan and DarkScanDetector(
            Sectors(scan, self.shapes[scan.field][0]), limits.motion
        )

        alone = [name for name in (self.pose, scan and scan.field) if name]
        sensed = tuple(dict.fromkeys((*dynamics.fields, *alone)))
        self.frozen = FrozenDetector(robot, (sensed, *((name,) for name in alone)))
        self.scan_index = names.index(scan.field if scan else sensed[-1])
        self.places_scan = bool(scan and self.pose and scan.field not in dynamics.fields)
        tracked = self.history.names if self.history else ()
        for name, values in {
            "groups": [1 + alone.index(name) if name in alone else 0 for name in names],
            "anchored": [float(name in (*dynamics.fields, self.pose)) for name in names],
            "tracked": [names.index(name) for name in tracked],
        }.items():
            self.register_buffer(name, torch.tensor(values))

        self.slots = robot.periods(max_delay + MAX_AGE) + 1
        self.sizes = [
            *(1, 1, sum(self.frozen.sizes), self.slots * robot.action.size),
            self.history.size if self.history else 1,
            sum(self.dark.sizes) if self.dark else 1,
            3 + hazards.memory_size,
            dynamics.memory_size or 1,
        ]

    def forward(
        self, feed: Mapping[str, Tensor], acting: Tensor, rolling: Tensor, memory: Tensor
    ) -> Perception:
        """`rolling` says whether the robot was expected to move in the last period."""
        clock, scan_time, stalls, actions, history, scans, remembered, estimator = memory.split(
            self.sizes
        )
        period, rest, started = self.limits.period, self.actuators.rest, clock[0] > 0
        fields = {name: feed[OBSERVATION + name][None] for name in self.shapes}
        ranges = self.dark.sectors(fields)[0] if self.dark else None
        applied = self.actuators.normalize_action(feed["applied"])
        effort = applied - rest
        actions = torch.cat([actions[len(rest) :].float(), effort])

        elapsed = torch.where(feed["elapsed"] > 0, feed["elapsed"], period)
        skipped = (elapsed / period).round().clamp(min=1)
        moving = acting & started & (rolling | (effort.abs().max() > _IDLE))
        stall = self.frozen(fields, self._due_changes(ranges) * (moving * skipped * period), stalls)
        again = ~acting & stall.repeated
        clock = clock + torch.where(again, 0.0, elapsed)
        ages = torch.maximum(feed["ages"], stall.seconds.float().index_select(0, self.groups))
        age = (ages * self.anchored).max()
        scan_age = ages[self.scan_index] if self.places_scan else age
        delay = period * feed["in_flight_periods"].sum()
        late = torch.maximum(age, scan_age) + delay > 0

        pose = fields[self.pose][0].double() if self.pose else torch.zeros(3, dtype=torch.float64)
        jumped = (
            started & self._jumped(pose - history[-3:], skipped)
            if self.pose
            else ~started & started
        )
        if self.history:
            values = [fields[name].flatten().double() for name in self.history.names]
            row = torch.cat([clock - ages.index_select(0, self.tracked), *values]).clamp(max=1e30)
            history = self.history.push(history, row, jumped | ~started)

        def look_back() -> Tensors:
            timeline = self._timeline(actions, feed)
            aligned, scan_pose, covered = self._rewind(fields, history, clock, age, scan_age, pose)
            return (
                timeline.actions,
                timeline.action_before(age + delay),
                scan_pose,
                covered,
                *aligned,
            )

        names = self.history.names if self.history else ()
        unaligned = (
            applied[None],
            pose,
            torch.ones((), dtype=torch.bool),
            *(fields[n] for n in names),
        )
        slots, action, scan_pose, covered, *aligned = override(
            late, look_back, (actions.view(self.slots, -1), *unaligned)
        )
        fields = fields | dict(zip(names, aligned, strict=True))
        pose = fields[self.pose][0].double() if self.pose else pose
        estimate = self.dynamics.estimate(fields, action, estimator.float(), again)
        scene, strangeness = self.hazards.read(fields)
        start = pad(pose[None, 2:].float(), (2, 0))

        def look_ahead() -> Tensors:
            timeline = Timeline(slots, period)
            state, poses = catch_up(
                self.dynamics, estimate.state, timeline, age + delay, scan_age + delay
            )
            since_scan = frames.advance(_motion(scan_pose[2:], pose - scan_pose), poses[:1])
            moved = frames.motion_between(poses[1:], since_scan)
            now = frames.advance(start, poses[:1])
            # The scan was taken at the anchor's pose, before it or after it.
            taken = scan_pose + (frames.advance(start, poses[1:]) - start)[0].double()
            return state, moved, now, taken

        state, moved, start, scan_pose = override(
            late, look_ahead, (estimate.state, torch.zeros(1, 3), start, pose)
        )
        sighted = scene
        if self.hazards.memory_size:
            last_pose, earlier = remembered.split([3, self.hazards.memory_size])
            change = (scan_pose - last_pose) * ~jumped
            earlier = self.hazards.seen_from(
                _motion(last_pose[2:], change), earlier.float()[None] * ~jumped
            )
            scene, earlier = self.hazards.remember(scene, earlier, fields)
            remembered = torch.cat([scan_pose, earlier[0].double()])
        scene, sighted = override(
            late,
            lambda: tuple(self.hazards.seen_from(moved, s) for s in (scene, sighted)),
            (scene, sighted),
        )

        fault = torch.where((feed["ages"].max() > MAX_AGE + 1e-3) | ~covered, _STALE, 0)
        fault = torch.where(stall.seconds.max() > _FROZEN_SECONDS, _FROZEN, fault)
        if self.dark and ranges is not None:
            taken = clock - ages[self.scan_index]
            periods = torch.where(jumped, 1e3, ((taken - scan_time).float() / period).clamp(min=1))
            dark, scans = self.dark(ranges, periods, scans.float())
            fault, scan_time = torch.where(dark, _DARK, fault), taken
        blind = (fault > 0) & covered
        if not self.dynamics.brakes_when_unfamiliar:
            blind = blind | (estimate.novelty[0] > 1)

        parts = (
            clock,
            scan_time,
            stall.memory,
            actions,
            history.flatten(),
            scans,
            remembered,
            estimate.memory,
        )
        return Perception(
            belief=Belief(state, scene),
            sighted=Belief(state, scene if _FUSED else sighted),
            frame=Frame(pose, start),
            novelty=torch.maximum(estimate.novelty, strangeness),
            settled=estimate.settled[0],
            fault=fault,
            blind=blind,
            jumped=jumped,
            skipped=skipped,
            memory=torch.cat([part.double() for part in parts]),
        )

    def _due_changes(self, ranges: Tensor | None) -> Tensor:
        """Return 1 for each group that motion must change. A scan of nothing need not."""
        groups = self.frozen.sizes[0]
        if not self.dark or ranges is None:
            return torch.ones(groups)
        return pad((ranges.min() < self.dark.far).float()[None], (groups - 1, 0), value=1.0)

    def _jumped(self, change: Tensor, skipped: Tensor) -> Tensor:
        motion, periods = self.limits.motion, JUMP_PERIODS - 1 + skipped
        turn = frames.wrap(change[2].float()).abs()
        far = frames.length(change[:2].float())[0] > periods * motion.stride
        return far | (turn > periods * motion.turn)

    def _timeline(self, efforts: Tensor, feed: Mapping[str, Tensor]) -> Timeline:
        """The client knows the actions in flight better than our own memory of them does."""
        in_flight = self.actuators.normalize_action(feed["in_flight"])
        rows = torch.arange(-self.slots, 0) + (feed["in_flight_periods"] > 0).long().sum()
        told = in_flight.index_select(0, rows.clamp(0, len(in_flight) - 1))
        remembered = self.actuators.rest + efforts.view(self.slots, -1)
        return Timeline(torch.where(rows[:, None] >= 0, told, remembered), self.limits.period)

    def _rewind(
        self,
        fields: Fields,
        history: Tensor,
        clock: Tensor,
        age: Tensor,
        scan_age: Tensor,
        pose: Tensor,
    ) -> tuple[list[Tensor], Tensor, Tensor]:
        """Return the tracked fields at one age, the scan's pose, and if the history reaches back."""
        if not self.history:
            return [], pose, torch.ones((), dtype=torch.bool)
        names, earliest = self.history.names, clock - torch.maximum(age, scan_age)
        columns = self.history.at(history, clock - age).split(self.history.sizes)
        aligned = [
            column.view(fields[name].shape).to(fields[name].dtype)
            for name, column in zip(names, columns, strict=True)
        ]
        covered = history[0, : len(names)].max() <= earliest[0] + self.limits.period / 2
        return aligned, self.history.at(history, earliest)[-3:] if self.pose else pose, covered


def _motion(yaw: Tensor, change: Tensor) -> Tensor:
    """Return a (3,) change of pose along the world's axes as (1, 3), in the frame of a yaw."""
    yaw, change = yaw.float(), change.float()[None]
    return torch.cat([frames.rotate(change[:, :2], yaw.cos(), -yaw.sin()), change[:, 2:]], dim=1)
