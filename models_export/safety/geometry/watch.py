"""Each lidar against its own earlier scans: what has moved, and whether it has died."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models_export.onnx.control_flow import Tensors, override
from models_export.safety import frames
from models_export.safety.geometry.lidar import NOWHERE, Lidar, Sweep
from models_export.safety.hazards import Sighting

_KEYFRAMES, _KEYFRAME_SECONDS = 4, 0.25
_INTRUSION, _INTRUSION_SHARE = 0.1, 0.02
"""Metres, and a share of the range, by which a return must lie inside space that was free."""
_SAME_PLACE = 0.06
_TRACKED = 8.0
"""Metres within which things are looked at for motion."""

_STRAY, _STRAY_SHARE = 0.35, 0.05
"""Metres, and a share of the range, by which a return may move from one scan to the next."""
_DEAD_ANGLE = math.radians(6)
"""Near returns that vanish over this angle are no flicker."""
_NEAR, _FAR_WEIGHT = 3.0, 0.3
"""Echoes from further than so many metres come and go more often, and count for so much."""
_FEWEST_DEAD, _IN_DOUBT = 3, 0.5
"""If the only few returns vanish it may be dead too, until it shows any again."""
_REVIVAL = 0.25
"""The share of the dead sectors that must see again."""


class Sight(NamedTuple):
    """What one lidar shows now, in the frame of the step's view."""

    lidar: Lidar
    mount: Tensor
    """(1, 3): where its scan was taken."""
    sweep: Sweep

    def look(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return (K,) twice: how far (K, 2) points are, and how far it is free toward each."""
        distances, free = self.lidar.look(
            self.sweep.free, frames.to_local(self.mount, points)[None]
        )
        return distances[0], free[0]


def cut_off(sight: Sight) -> Tensor:
    """Return (S,): 1 for each return beside which the view ends, or something nearer begins."""
    lidar, _, (_, hit, free) = sight
    beside = torch.minimum(*lidar.neighbours(free))
    return (hit * ((beside < free - _STRAY) | (beside == 0) | lidar.ends))[0]


class MotionDetector(nn.Module):
    """A return has moved if it stands where an earlier scan saw free space."""

    def __init__(self, lidar: Lidar) -> None:
        super().__init__()
        self.sizes = [1, 3 * _KEYFRAMES, lidar.count * _KEYFRAMES]
        """Of its memory: the seconds until the next keyframe, and their poses and free ranges."""

    def forward(self, sight: Sight, sighting: Sighting, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return (S,), which is 1 for each return that has moved, and the next memory."""
        lidar, mount, (points, hit, free) = sight
        wait, poses, tables = memory.split(self.sizes)
        poses = frames.motion_between(sighting.motion, poses.view(_KEYFRAMES, 3))
        tables = tables.view(_KEYFRAMES, -1)
        distances, earlier = lidar.look(tables, frames.to_local(poses[:, None], points))
        room = earlier - distances
        intrudes = (room - _INTRUSION_SHARE * distances).amax(dim=0, keepdim=True) > _INTRUSION
        # What twice stood in the same place is a weak echo that comes and goes.
        stood = (room.abs() < _SAME_PLACE).float().sum(dim=0, keepdim=True) >= 2
        moved = hit * (intrudes & ~stood & (free < _TRACKED))
        # So is a lone return: a leg that slips between the beams.
        moved = moved * torch.maximum(*lidar.neighbours(moved))

        sure = torch.minimum(free, torch.minimum(*lidar.neighbours(free)))
        wait = wait - sighting.seconds
        due = wait < 1e-3
        kept = [torch.cat([new, old[:-1]]) for new, old in ((mount, poses), (sure, tables))]
        return moved[0], torch.cat(
            [
                torch.where(due, _KEYFRAME_SECONDS, wait),
                torch.where(due, kept[0], poses).flatten(),
                torch.where(due, kept[1], tables).flatten(),
            ]
        )


class DeathDetector(nn.Module):
    """Notices returns that are gone from a lidar's view, with none near where they were."""

    working: Tensor

    def __init__(self, lidar: Lidar) -> None:
        super().__init__()
        self.size, self.fewest = lidar.count, max(2.0, _DEAD_ANGLE / abs(lidar.width))
        masked = lidar.masks[lidar.pools].amax(dim=1) > 0
        self.register_buffer("working", (~masked).float()[None])

    def forward(self, sight: Sight, before: Tensor, dead: Tensor) -> tuple[Tensor, Tensor]:
        """Take the last step's (S, 2) still returns. Return if it is dark, and the dead sectors."""
        lidar, mount, (points, hit, free) = sight
        silent = self.working * (1 - hit)
        distances, lost = lidar.look(silent, frames.to_local(mount, before)[None])
        in_range = (distances > lidar.scan.min_range + _STRAY) & (distances < 0.9 * lidar.sight)
        lost = (lost * in_range)[0]

        def judge() -> Tensors:
            nearest = frames.distances(before, points[0]).amin(dim=1)
            gone = lost * (nearest > _STRAY + _STRAY_SHARE * distances[0].clamp(max=NOWHERE))
            weight = (gone * torch.where(distances[0] < _NEAR, 1.0, _FAR_WEIGHT)).sum()
            emptied = (hit.sum() == 0) & (gone.sum() >= _FEWEST_DEAD)
            dying = torch.where(weight >= self.fewest, 1.0, _IN_DOUBT * emptied)
            revived = (dead * hit[0]).sum() > _REVIVAL * dead.sum()
            revived = revived | ((dead.max() < 1) & (hit.sum() > 0))
            return (torch.maximum(torch.where(revived, 0.0, dead), gone * dying),)

        (dead,) = override(lost.sum() + 2 * (dead.sum() > 0) >= 2, judge, (dead,))
        return (dead.sum() > 0) | (free.sum() == 0), dead
