"""Noticing a frozen compass or speed, from which the reckoned pose would be wrong."""

import torch
from torch import Tensor, nn

from models_export.reckoning.reckoner import Reckoner
from models_export.safety.interfaces import Fields
from models_export.safety.perceive import FROZEN_SECONDS

_TURN = 0.1
"""Radians of turn over which a reading must keep its very value, to count as frozen."""
_TRAVEL = 0.1
"""Metres by which the nearest things of two kinds must come or go, for the robot to have moved."""


class MotionWatch(nn.Module):
    """A turn changes the compass, and any speed but zero. A speed of zero leaves the ranges alone.

    The layer's own detector cannot tell, since these readings rightly repeat on a straight course.
    """

    def __init__(self, reckoner: Reckoner) -> None:
        super().__init__()
        self.compass, self.speed, self.gyro = reckoner.compass, reckoner.speed, reckoner.gyro
        self.rings, self.scan = (*reckoner.kinds, reckoner.goal_ring), reckoner.rings.scan
        self.sizes = [2, 2, 2, len(self.rings)]
        """Of its memory: both readings, the turn and the seconds since each changed, and the
        nearest ranges of when the speed did."""

    def forward(self, fields: Fields, seconds: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return whether one robot's compass or speed has frozen, and the next memory."""
        before, turned, lasted, earlier = memory.split(self.sizes)
        readings = torch.cat([fields[name][:, :2].double() for name in (self.compass, self.speed)])
        now = (readings @ torch.tensor([[1.0], [3.0]], dtype=torch.float64))[:, 0]
        same, resting = now == before, (now == 0) & torch.tensor([False, True])
        rings = torch.cat([fields[name].float() for name in self.rings])
        ranges = self.scan.ranges(rings).amin(dim=1).double()
        earlier = torch.where(same[1] & (lasted[1] > 0), earlier, ranges)
        travelled = ((ranges - earlier).abs() > _TRAVEL).float().sum() > 1

        turn = seconds * fields[self.gyro][0, -1].float()
        turned = same * (turned + torch.where(resting, travelled.float(), turn))
        lasted = same * (lasted + seconds)
        # A gyro's noise averages out, and a fault stands until the reading changes.
        frozen = (turned.abs() > _TURN) & (lasted > FROZEN_SECONDS)
        return frozen.any(), torch.cat([now, turned + frozen * turned.sign(), lasted, earlier])
