"""Reading Safety-Gymnasium's lidars: one ring for each kind of thing, showing the things' centres.

A bin reads the closeness of the nearest centre within it. That also leaks into both neighbours,
the more into the nearer one, which tells where in its bin the thing lies. Shapes are written with
N robots, R rings, B bins and K things of a kind.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bridge.scan import Scan
from models_export.onnx.control_flow import blurred
from models_export.safety import frames

KEPT = 5
"""K: how many of the nearest things of each kind are known."""
MEMORY_SECONDS = 3.0
"""For how long a thing is remembered while it is hidden."""
_SAME = 0.08
"""Metres within which a thing is the one that was there before."""
_DRIFT = 0.01
"""The share of the robot's travel by which the doubt of a place grows, until it is seen better."""
_NOISE = 0.005
"""Metres by which a reading may contradict what is known of a place."""
_FAINT, _FAR = 1e-3, 1e3


class Peaks(NamedTuple):
    """What each bin shows. Each tensor is (N, R, B)."""

    ranges: Tensor
    found: Tensor
    """True where there is a thing, and not only a leak."""
    bearings: Tensor
    doubts: Tensor
    """Radians by which the bearing may be off, since other things leak into the same bins."""

    def places(self, turns: Tensor | float = 0.0) -> Tensor:
        """Return (N, R, B, 2), in the robots' frames."""
        angles = (self.bearings + turns)[..., None] - torch.tensor([0, math.pi / 2])
        return self.ranges[..., None] * angles.cos()


class Rings(nn.Module):
    bearings: Tensor
    sides: Tensor

    def __init__(self, scan: Scan, bins: int) -> None:
        super().__init__()
        self.scan, self.width = scan, math.tau / bins
        self.register_buffer("bearings", torch.tensor(scan.bearings(bins), dtype=torch.float32))
        self.register_buffer("sides", (torch.arange(bins) + torch.tensor([[-1], [1]])) % bins)

    def forward(self, readings: Tensor) -> Peaks:
        """Find the things in (N, R, B) readings."""
        ranges = self.scan.ranges(readings)
        closeness = 1 - ranges / self.scan.max_range
        before, after = self._beside(closeness)
        highest = (closeness >= before) & (closeness > after.clamp(min=_FAINT))
        # A leak reaches only one bin, so whatever lies beyond it is another thing.
        rest = torch.where(highest | torch.logical_or(*self._beside(highest)), 0.0, closeness)
        lesser = rest > torch.maximum(*self._beside(rest)).clamp(min=_FAINT)
        # Another thing's leak can only raise a reading, so each neighbour bounds the place.
        own = closeness.clamp(min=_FAINT)
        least, most = (1 - before / own).relu(), (after / own).clamp(max=1)
        bearings = self.bearings + (self.width / 2) * (least + most - 1)
        return Peaks(ranges, highest | lesser, bearings, (self.width / 2) * (most - least).relu())

    def remember(
        self,
        peaks: Peaks,
        known: Tensor,
        motion: Tensor,
        seconds: Tensor,
        read_at: Tensor | None = None,
    ) -> Tensor:
        """Bring (N, R, K, 4) known things up to date, after (N, 3) motions and (N, 1) seconds.

        A thing is its x and y, the seconds for which it stays known, and the metres by which its
        place may be off. Zeros are no thing. Late rings were `read_at` (N, R, 3) poses.
        """
        places, lives, doubts = known.split([2, 1, 1], dim=-1)
        doubts = doubts + _DRIFT * frames.length(motion[:, None, None, :2])
        places = frames.to_local(motion[:, None, None], places)
        if read_at is not None:
            places = frames.to_local(read_at[:, :, None], places)
        lives, guesses = lives[..., 0] - seconds[..., None], peaks.places()
        gaps = torch.where(lives[:, :, None] > 0, frames.distances(guesses, places), _FAR)
        same = (gaps < (_SAME + peaks.doubts * peaks.ranges)[..., None]) & peaks.found[..., None]
        # Where a bearing is in doubt, the thing is most likely where it was.
        match = (same & (gaps <= gaps.amin(dim=-1, keepdim=True))).float()
        earlier, doubted = match @ places, match @ doubts
        turns = frames.cross(guesses, earlier)[..., 0] / peaks.ranges.square().clamp(min=_FAINT)
        turns = turns.clamp(-peaks.doubts, peaks.doubts)
        seen, doubt = peaks.places(turns), ((peaks.doubts + turns.abs()) * peaks.ranges)[..., None]
        # What was known of the place still holds, unless this reading has contradicted it.
        holds = frames.length(seen - earlier) < doubted + _NOISE
        doubt = torch.where(holds, torch.minimum(doubt, doubted), doubt)

        # One that its ring now sees past has gone. A ring that shows nothing at all has blinked.
        directions = torch.stack([self.bearings.cos(), self.bearings.sin()])
        free = peaks.ranges.gather(-1, blurred(places @ directions).argmax(dim=-1))
        blank = peaks.found.float().sum(dim=-1, keepdim=True) == 0
        hidden = (blank | (free < frames.magnitude(places) + _SAME)) & (same.float().sum(2) == 0)
        lives = torch.cat([MEMORY_SECONDS * peaks.found, lives.relu() * hidden], dim=2)[..., None]
        places, doubts = torch.cat([seen, places], dim=2), torch.cat([doubt, doubts], dim=2)
        if read_at is not None:
            places = frames.to_world(read_at[:, :, None], places)
        things = torch.cat([places, lives, doubts], dim=-1) * (lives > 0)
        order = torch.where(lives[..., 0] > 0, frames.magnitude(things[..., :2]), _FAR)
        nearest = order.topk(KEPT, largest=False).indices
        return things.gather(2, nearest[..., None].expand(-1, -1, -1, 4))

    def _beside(self, values: Tensor) -> tuple[Tensor, Tensor]:
        return values.index_select(-1, self.sides[0]), values.index_select(-1, self.sides[1])
