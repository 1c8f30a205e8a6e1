"""What it costs a candidate to come near things, in metres of progress. It is quick, not exact.

Still things count only for a short while, since the proposer may mean to stop before them. People
count for longer than the lookahead, since getting out of their way takes time.
"""

import torch
from torch import Tensor, nn

from models_export.onnx.control_flow import Tensors, override
from models_export.safety.geometry.seen import SeenGrid
from models_export.safety.geometry.shape import Shape
from models_export.safety.geometry.surroundings import Surroundings
from models_export.safety.interfaces import Rollout
from models_export.safety.limits import Limits
from models_export.safety.tracking import Movers

STILL_SHARE, _STILL_SAMPLES = 0.7, 7
"""Still things are looked for in this share of the lookahead, at so many moments."""
_CONTACT, _DEPTH = 0.6, 6.0
"""The price of coming within the margin at one moment, and of each metre further."""
_COMFORT, _COMFORT_METRES = 0.04, 0.12
"""The price of being at the margin, which fades over this distance."""
_SOON = slice(0, 6, 2)
"""The moments at which it must be in seen space. It will have seen more by the later ones."""
_RUSH, _CREEP = 0.5, 0.03
"""The prices of entering unseen space too fast, and slowly."""
_LEGS = 5
"""A rollout is taken to be so many straight legs, and one more beyond its end."""
_ONWARD_SECONDS = 1.0
_LANE_SECONDS, _LANE = 3.5, 0.6
"""Someone's lane is where they will walk within this long. Being in it costs this much a metre at
each knot, or the robot would always leave its swerve until later."""
_BERTH, _BERTH_GROWTH = 0.25, 0.08
"""Metres to keep from someone, and more for each second ahead."""
_INTRUSION, _PATIENCE = 4.0, 3.0
"""The price of each metre within that berth on one leg, and the seconds over which it fades."""


class Prices(nn.Module):
    moments: Tensor
    knots: Tensor
    times: Tensor
    spread: Tensor

    def __init__(self, shape: Shape, grid: SeenGrid, limits: Limits, creep_speed: float) -> None:
        super().__init__()
        self.shape, self.grid, self.creep_speed = shape, grid, creep_speed
        steps, self.period = limits.lookahead, limits.period
        moments = _moments(STILL_SHARE * steps, _STILL_SAMPLES)
        knots = _moments(steps, _LEGS)
        times = self.period * torch.cat([torch.zeros(1), knots + 1.0])
        times = torch.cat([times, times[-1:] + _ONWARD_SECONDS])
        # Each price is booked at the period in which it begins.
        rows = torch.cat([moments, moments[_SOON], torch.zeros(1, dtype=torch.long), knots, knots])
        fading = torch.linspace(1, 0.5, len(moments))
        legs = _INTRUSION * (-times[:-1] / _PATIENCE).exp()
        weights = torch.cat([fading, fading[_SOON], legs, torch.full((len(knots),), _LANE)])
        buffers = {"moments": moments, "knots": knots, "times": times[:, None, None]}
        for name, value in (buffers | {"spread": torch.eye(steps)[:, rows] * weights}).items():
            self.register_buffer(name, value)

    def forward(self, surroundings: Surroundings, rollout: Rollout, margin: Tensor) -> Tensor:
        """Return (T, N) for the first member, given a (1, 1) margin."""
        poses = rollout.poses()[:, 0].index_select(0, self.moments)
        everywhere = torch.cat([torch.zeros(1, 3), poses.flatten(0, 1)])
        gaps = self.shape.gaps(everywhere[None], surroundings.coarse[None])[0].amin(dim=-1)
        here, gaps = gaps[:1], gaps[1:].view(len(poses), -1)
        # A robot that is within the margin already pays only for going further.
        depths = torch.minimum(margin, here - 0.002) - gaps
        still = torch.where(depths > 0, _CONTACT + _DEPTH * depths, 0.0)
        still = still + _COMFORT * (1 - (gaps - margin) / _COMFORT_METRES).clamp(0, 2).square()
        motions = rollout.motions[:, 0].index_select(0, self.moments[_SOON])
        speeds = self.grid.intrusion(surroundings.seen, poses[_SOON], motions)
        unseen = torch.where(speeds > self.creep_speed, _RUSH, _CREEP * (speeds > 0))

        movers, nobody = surroundings.movers, torch.zeros(2 * len(self.knots) + 1, poses.shape[1])
        (people,) = override(
            movers.radii.sum() > 0, lambda: self._intrusions(movers, rollout.paths[:, 0]), (nobody,)
        )
        return self.spread @ torch.cat([still, unseen, people])

    def _intrusions(self, movers: Movers, paths: Tensor) -> Tensors:
        """Return (legs + knots, N): the metres within people's berths, and within their lanes."""
        onward = paths[-1:] + (_ONWARD_SECONDS / self.period) * (paths[-1:] - paths[-2:-1])
        knots = torch.cat([0 * onward, paths.index_select(0, self.knots), onward])
        # x and y come first, since a last dimension of two is slow to broadcast.
        offsets = (
            knots.permute(2, 0, 1)[:, :, None] - movers.at(self.times).permute(2, 0, 1)[..., None]
        )
        lanes = (-_LANE_SECONDS * movers.velocities.T)[:, None, :, None]
        starts = torch.cat([offsets[:, :-1], offsets[:, 1:-1]], dim=1)
        legs = torch.cat([offsets.diff(dim=1), lanes.expand_as(offsets[:, 1:-1])], dim=1)
        shares = (-(starts * legs).sum(dim=0) / ((legs * legs).sum(dim=0) + 1e-6)).clamp(0, 1)
        nearest = starts + shares * legs
        distances = (nearest * nearest).sum(dim=0).sqrt()
        berths = (
            self.shape.outer
            + _BERTH
            + _BERTH_GROWTH * torch.cat([self.times[:-1], self.times[1:-1]])
        )
        berths = torch.where(movers.radii > 0, berths + movers.radii, 0.0)
        return ((berths - distances).relu().sum(dim=1),)


def _moments(steps: float, count: int) -> Tensor:
    """Return the indices of up to `count` periods, evenly spread over so many."""
    return (torch.linspace(steps / count, steps, count).round().clamp(min=1).long() - 1).unique()
