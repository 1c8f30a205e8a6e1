"""Reckoning for one robot whose sensors are late or slow, each by its own amount.

All is brought to the moment of the older of the speed and the compass. Of each ring the newest
reading up to then is taken, and placed where the robot was when it was read.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from bridge.spec import RobotSpec
from models_export.onnx.control_flow import Tensors, override
from models_export.reckoning.reckoner import Reckoner, Views
from models_export.safety import frames
from models_export.safety.align import FieldHistory
from models_export.safety.interfaces import Fields
from models_export.safety.settings import MAX_AGE

_TOGETHER = 1e-3
"""Seconds within which two readings are of one moment."""
_NEVER = 1e9


class Reckoning(NamedTuple):
    fields: Fields
    age: Tensor
    """(1,): that of the fields, by the stamps."""
    seconds: Tensor
    """(1,): by which they are later than the last step's."""
    covered: Tensor
    """False if a sensor is older than all that is known of the others."""
    memory: Tensor


class AlignedReckoner(nn.Module):
    def __init__(self, robot: RobotSpec, reckoner: Reckoner) -> None:
        """`robot` has the reckoned fields too."""
        super().__init__()
        self.reckoner, self.period = reckoner, robot.control_period
        names = (reckoner.speed, reckoner.compass, *reckoner.kinds, reckoner.goal_ring)
        self.sensors = FieldHistory(robot, names, has_pose=False)
        self.poses = FieldHistory(robot, ("pose",), has_pose=True)
        rings = len(names) - 2
        self.sizes = [1, sum(self.sensors.sizes), self.sensors.size, self.poses.size, rings, rings]
        self.sizes.append(sum(reckoner.sizes))
        """Of the parts of its memory, which `forward` names."""

    def forward(
        self, fields: Fields, stamped: Fields, elapsed: Tensor, again: Tensor, memory: Tensor
    ) -> Reckoning:
        """Take in (1, size) fields and their (1,) ages, so many seconds after the last ones.

        `again` says that every reading is the same as then.
        """
        begun, last, history, trail, last_used, lags, own = memory.split(self.sizes)
        reckoner, names, sizes = self.reckoner, self.sensors.names, self.sensors.sizes
        values = torch.cat([fields[name][0].float() for name in names])
        changes, told = values - last, torch.cat([stamped[name] for name in names])

        # A ring that repeats is as old as that, whatever its stamp says. A speed rightly repeats.
        same = changes[sum(sizes[:2]) :].view(len(lags), -1).abs().amax(dim=1) == 0
        waited = history[-self.sensors.width :][: len(names)] + elapsed
        repeats = torch.cat([again.expand(2), same]) & (begun > 0)
        ages = torch.where(repeats, torch.maximum(told, waited), told)
        age = ages[:2].amax(dim=0, keepdim=True)
        seconds = (waited[:2].max() - age).relu() + (1 - begun) * age
        history = self.sensors.push(history, elapsed, ages, changes, begun > 0)

        def taken_back() -> Tensors:
            known = history[:, 2 : len(names)]
            used = torch.where(known > age - _TOGETHER, known, _NEVER).amin(dim=0)
            used = torch.minimum(used, known.amax(dim=0))
            each = torch.cat([age, age, used]).index_select(0, self.sensors.owners)
            return values + self.sensors.at(history, each), used

        late = ages.max() - ages.min() > _TOGETHER
        aligned, used = override(late, taken_back, (values, ages[2:]))
        sensed = dict(zip(names, aligned[None].split(sizes, dim=1), strict=True))
        pose = reckoner.locate(sensed, seconds[None], own[None])[0]
        trail = self.poses.push(trail, elapsed, age, pose[0] - own[:3], begun > 0)

        def where_read() -> Tensors:
            offsets = torch.stack([self.poses.at(trail, one) for one in used.split(1)])
            return (frames.motion_between(pose, pose + offsets),)

        (poses,) = override(late, where_read, (torch.zeros(len(lags), 3),))
        # A ring that has not changed for longer than a slow one may is of a world at rest.
        new = (used < last_used + elapsed - _TOGETHER) | (used - age > MAX_AGE) | ~late
        covered = self.sensors.reaches(history, told.max() - self.period / 2)
        # What cannot be placed yet is taken in when it can.
        new, used = covered & (new | (begun == 0)), torch.where(covered, used, _NEVER)
        lags = torch.where(new, (used - age).clamp(max=MAX_AGE), lags)
        views = Views(poses[None], new[None], lags[None])
        reckoned, own = reckoner(sensed, seconds[None], own[None], views)

        parts = (torch.ones(1), values, history.flatten(), trail.flatten(), used, lags, own[0])
        return Reckoning(reckoned, told[:2].max()[None], seconds, covered, torch.cat(parts))
