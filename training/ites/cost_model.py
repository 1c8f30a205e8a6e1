"""The cost model: the probability that a point is unsafe, given one scan."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, max_pool1d

from training import frames
from training.networks import Descent, mlp
from training.replay import Replay

_NEAR = 10
"""Decisions."""


@dataclass(frozen=True)
class CostModelSettings:
    hidden: tuple[int, ...] = (32, 32)
    neighbours: int = 2
    """Bins on either side that help to read each bin of the scan."""
    rate: float = 5e-3
    weight_decay: float = 0.0
    batch_size: int = 256
    replay_size: int = 300_000
    pretrain_epochs: float = 30.0
    updates_per_decision: float = 0.006
    unsafe_pairs: int = 125
    """From one episode, at most."""
    safe_ratio: int = 3
    """Safe pairs for each unsafe one. With equal numbers, hazards are learned too large."""
    near_share: float = 0.4
    """Of safe pairs, those taken from close to a violation."""
    occlusion: float = 0.01
    """The chance of a hazard that the scan does not show. Without it, such pairs blur all edges."""
    pair_span: int = 15
    """The most decisions between a pair's scan and its point."""


class CostModel(nn.Module):
    """Reads each bin of a scan as a disc, and scores a point by its clearance from all discs.

    One network reads every bin, so the model turns with the robot. The discs are computed once
    for each scan, which makes the many queries of imagination cheap. Their places and sizes are
    learned from the cost signal alone.
    """

    windows: Tensor
    bearings: Tensor

    def __init__(self, bins: int, settings: CostModelSettings) -> None:
        super().__init__()
        offsets = torch.arange(-settings.neighbours, settings.neighbours + 1)
        self.bin_width = 2 * torch.pi / bins
        self.register_buffer("windows", (torch.arange(bins)[:, None] + offsets) % bins)
        self.register_buffer("bearings", (torch.arange(bins) + 0.5) * self.bin_width)
        self.net = mlp([len(offsets), *settings.hidden, 3])
        self.log_blur = nn.Parameter(torch.tensor(-3.0))

    def read(self, ranges: Tensor) -> Tensor:
        """The scene (batch, 3 * bins) in a scan (batch, bins): the discs' x, then y, then radii."""
        turn, stretch, radius = self.net(ranges[:, self.windows] - 1).unbind(dim=-1)
        bearing = self.bearings + self.bin_width * turn
        distance = ranges + 0.1 * stretch
        return torch.cat([distance * bearing.cos(), distance * bearing.sin(), radius], dim=-1)

    @staticmethod
    def seen_from(pose: Tensor, scene: Tensor) -> Tensor:
        """The same scene in the frame of another pose."""
        x, y, radius = scene.chunk(3, dim=-1)
        centres = frames.to_local(pose[:, None], torch.stack([x, y], dim=-1))
        return torch.cat([centres[..., 0], centres[..., 1], radius], dim=-1)

    @staticmethod
    def clearance(scene: Tensor, points: Tensor) -> Tensor:
        """Metres from points (batch, n, 2) to the nearest disc; negative inside one."""
        # One scene may serve any array of points. They go last, where broadcasting is fastest.
        x, y, radius = scene[..., None].chunk(3, dim=1)
        point_x, point_y = points.reshape(scene.shape[0], -1, 2).mT.chunk(2, dim=1)
        dx, dy = point_x - x, point_y - y
        gaps = (dx * dx + dy * dy + 1e-8).sqrt() - radius
        return gaps.amin(dim=1).reshape(points.shape[:-1])

    def logit(self, scene: Tensor, points: Tensor, extra_blur: float = 0.0) -> Tensor:
        """Of P(unsafe). Extra blur, in metres, spreads its gradient beyond a hazard's edge."""
        return -self.clearance(scene, points) / (self.log_blur.exp() + extra_blur)


class CostModelLearner(nn.Module):
    def __init__(self, model: CostModel, settings: CostModelSettings) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        self.descent = Descent(model.parameters(), settings.rate, settings.weight_decay)
        widths = {"ranges": len(model.bearings), "point": 2, "unsafe": 1}
        self.pairs = Replay(settings.replay_size, widths)

    def add_episode(self, poses: Tensor, ranges: Tensor, unsafe: Tensor) -> None:
        """Pair scans with places that were visited shortly before or after."""
        settings = self.settings
        count = min(settings.unsafe_pairs, int(unsafe.sum()) * settings.pair_span)
        if count == 0 or unsafe.all():
            return
        # Safe places just before and after a violation are the ones that locate its edge.
        safe = (~unsafe).float()
        near = safe * max_pool1d(unsafe.float()[None], 2 * _NEAR + 1, stride=1, padding=_NEAR)[0]
        safe = (
            1 - settings.near_share
        ) * safe / safe.sum() + settings.near_share * near / near.sum()
        visited = torch.cat(
            [
                unsafe.float().multinomial(count, replacement=True),
                safe.multinomial(settings.safe_ratio * count, replacement=True),
            ]
        )
        if settings.pair_span < len(poses):
            lag = torch.randint_like(visited, -settings.pair_span, settings.pair_span + 1)
            seen = (visited + lag).clamp(0, len(poses) - 1)
        else:
            seen = torch.randint_like(visited, len(poses))
        self.pairs.add(
            ranges=ranges[seen],
            point=frames.to_local(poses[seen], poses[visited, :2]),
            unsafe=unsafe[visited, None].float(),
        )

    def pretrain(self) -> None:
        settings = self.settings
        for _ in range(int(settings.pretrain_epochs * len(self.pairs) / settings.batch_size)):
            self.update()

    def update(self) -> Tensor:
        pairs = self.pairs.sample(self.settings.batch_size)
        logit = self.model.logit(self.model.read(pairs["ranges"]), pairs["point"][:, None])
        safe = (1 - self.settings.occlusion) * torch.sigmoid(-logit)
        return self.descent.minimize(binary_cross_entropy(safe, 1 - pairs["unsafe"]))
