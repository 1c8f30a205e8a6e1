"""Noticing sensors that lie: near obstacles do not vanish, and a moving robot's readings change."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from bridge.scan import Scan
from models_export.onnx.control_flow import Tensors, override
from models_export.safety.interfaces import Fields
from models_export.safety.limits import Motion

_MOST_SECTORS = 24
_FAR = 0.9
"""The share of a scan's range beyond which a sector counts as empty."""
_SLACK = 0.1
"""Metres by which a return may stray, beyond what the robot's motion explains."""


class Sectors(nn.Module):
    """A scan in metres. A fine one is pooled into sectors, each with its nearest return."""

    pools: Tensor
    bearings: Tensor

    def __init__(self, scan: Scan, rays: int, most: int = _MOST_SECTORS) -> None:
        super().__init__()
        self.scan, self.count, self.pooled = scan, min(rays, most), rays > most
        sectors = np.array_split(np.arange(rays), self.count)
        # A narrower sector repeats a ray.
        pools = np.array([np.resize(sector, len(sectors[0])) for sector in sectors])
        bearings = [scan.bearings(rays)[sector].mean() for sector in sectors]
        self.register_buffer("pools", torch.tensor(pools), False)
        self.register_buffer("bearings", torch.tensor(bearings, dtype=torch.float32), False)

    def forward(self, fields: Fields) -> Tensor:
        ranges = self.scan.ranges(fields[self.scan.field].float())
        return ranges[..., self.pools].amin(dim=-1) if self.pooled else ranges


class DarkScanDetector(nn.Module):
    """Notices returns that are gone, with nothing where the robot's motion could have put them."""

    angles: Tensor
    sectors: Sectors
    adjacent: Tensor
    neighbours: Tensor
    tolerated: Tensor
    """How many sectors may empty at once. Thin things slip between the rays of some scans."""

    def __init__(self, sectors: Sectors, motion: Motion) -> None:
        super().__init__()
        self.sectors, self.motion, self.far = sectors, motion, _FAR * sectors.scan.max_range
        self.size = 2 * sectors.count
        """Of its memory: the last ranges, and the sectors that are dead."""
        turns = (sectors.bearings[:, None] - sectors.bearings) / (2 * math.pi)
        # The gaps between sectors' edges, less a little so that neighbours always count.
        gaps = 2 * math.pi * ((turns - turns.round()).abs() - 1.01 / sectors.count)
        self.register_buffer("angles", gaps)
        neighbours = torch.arange(sectors.count) + torch.arange(-1, 2)[:, None]
        self.register_buffer("neighbours", neighbours % sectors.count)
        self.register_buffer("adjacent", (gaps <= 0).float())
        self.register_buffer("tolerated", torch.ones(()))

    def vanished(self, before: Tensor, now: Tensor, periods: Tensor | float) -> Tensor:
        """Mark the sectors of (..., sectors) ranges that have emptied within so many periods."""
        travel = self.motion.stride * periods + _SLACK
        # A near thing may show in the next sector too, and then as if it were further away.
        nearest = before[..., self.neighbours].amin(dim=-2).clamp(min=1e-3)
        swing = self.motion.turn * periods + (math.pi / 2) * travel / nearest
        reachable = (self.angles <= swing[..., None]).float()
        found = (reachable @ (now < self.far).float()[..., None])[..., 0]
        return (found == 0) & (before < self.far - travel) & (before > 0)

    def calibrate(self, ranges: Tensor, live: Tensor) -> None:
        """Tolerate half as much again as in sound (periods, episodes, sectors) scans."""
        counts = self.vanished(ranges[:-1], ranges[1:], 1.0).sum(dim=-1) * live[:-1] * live[1:]
        self.tolerated.copy_((1.5 * counts.max()).clamp(min=1.0))

    def forward(self, ranges: Tensor, periods: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return whether the scan is dark, and the next memory. Dead sectors must come back."""
        before, dead = memory.split(self.sectors.count)
        returns = (ranges < self.far).float()

        def find_dead() -> Tensors:
            vanished = self.vanished(before, ranges, periods).float()
            count, empty = vanished.sum(), returns.sum() == 0
            dying = torch.where(empty, (count > 0).float(), vanished * (count > self.tolerated))
            still_dead = torch.maximum(dead * ((dead * returns).sum() == 0), dying)
            return still_dead.sum() > 0, still_dead

        # Nearly always each sector that had a return still has one in it or next to it.
        lonely = torch.where(returns @ self.adjacent == 0, self.far - before, 0.0)
        dark, dead = override(
            (lonely.relu() + dead).max() > 0, find_dead, (torch.zeros((), dtype=torch.bool), dead)
        )
        return dark, torch.cat([ranges, dead])


class DarkRingDetector(DarkScanDetector):
    """For a ring that goes blank for a moment when sound, as the buttons' does after a press."""

    patience: Tensor
    """Control periods."""

    def __init__(self, sectors: Sectors, motion: Motion) -> None:
        super().__init__(sectors, motion)
        self.size += 1
        self.register_buffer("patience", torch.zeros(()))

    def calibrate(self, ranges: Tensor, live: Tensor) -> None:
        """Wait twice as long as the longest blink. Only what vanishes otherwise is tolerated."""
        blank, lasted = ranges.amin(dim=-1) >= self.far, torch.zeros(ranges.shape[1])
        begins = self.vanished(ranges[:-1], ranges[1:], 1.0).any(dim=-1)
        for begun, still in zip(begins, blank[1:] & live[1:], strict=True):
            lasted = (lasted + 1) * (still & (begun | (lasted > 0)))
            self.patience.clamp_(min=2 * lasted.max())
        super().calibrate(ranges, live & ~blank)

    def forward(self, ranges: Tensor, periods: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        dark, kept = super().forward(ranges, periods, memory[1:])
        lasted = dark * (memory[:1] + periods)
        return lasted[0] > self.patience, torch.cat([lasted, kept])


class FrozenDetector(nn.Module):
    """Times how long groups of readings have kept their very values while the robot moved.

    The first group is all of them. Its memory is those times, in seconds, and then for each
    group the part of its time in which the other sensors showed motion.
    """

    membership: Tensor

    def __init__(self, membership: Tensor) -> None:
        """`membership` is (readings, groups): 1 where a reading belongs to a group."""
        super().__init__()
        self.register_buffer("membership", membership)
        self.size = membership.shape[1]

    def forward(
        self, changes: Tensor, moved: Tensor, sensed: Tensor, memory: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return both parts of the next memory, and whether nothing at all has changed.

        `moved` is (groups,): the seconds since the last step in which each had to change.
        `sensed` says whether that motion was measured, and not only commanded.
        """
        (stalled, belied), same = memory, changes.abs() @ self.membership == 0
        repeated, belied = same[0], same * (belied + moved * sensed)
        # If nothing measured the motion the motors may have been off, so at rest that is forgiven.
        stands = same & (repeated | (moved + belied > 0))
        return torch.where(stands, stalled + moved, 0.0), belied, repeated
