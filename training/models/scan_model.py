"""The cost model of a robot that has a scan."""

import torch
from torch import Tensor

from models_export.safety import frames
from training.models.cost_model import CostModel, CostModelSettings
from training.nn.networks import mlp


class DiscModel(CostModel):
    """Its scene is (batch, 3 * discs): the discs' x, their y, and then their radii."""

    def discs(self, scene: Tensor) -> tuple[Tensor, Tensor]:
        """Return a scene's (batch, discs, 2) centres and (batch, discs, 1) radii."""
        centres, radii = scene.unflatten(1, (3, -1)).mT.split([2, 1], dim=-1)
        return centres, radii

    def seen_from(self, pose: Tensor, scene: Tensor) -> Tensor:
        centres, radii = self.discs(scene)
        return torch.cat([frames.to_local(pose[:, None], centres), radii], dim=-1).mT.flatten(1)

    def clearance(self, scene: Tensor, points: Tensor) -> Tensor:
        centres, radii = self.discs(scene)
        gaps = frames.distances(centres, points.reshape(scene.shape[0], -1, 2)) - radii
        return gaps.amin(dim=1).reshape(points.shape[:-1])


class ScanModel(DiscModel):
    """Reads each bin of a scan as a disc. One network reads all, so it turns with the robot."""

    windows: Tensor
    bearings: Tensor

    def __init__(self, bearings: Tensor, settings: CostModelSettings) -> None:
        bins = len(bearings)
        super().__init__(bins, 3 * bins, log_edge_softness=-3.0)
        offsets = torch.arange(-settings.neighbours, settings.neighbours + 1)
        self.bin_width = 2 * torch.pi / bins
        self.register_buffer("windows", (torch.arange(bins)[:, None] + offsets) % bins)
        self.register_buffer("bearings", bearings)
        self.net = mlp([len(offsets), *settings.hidden, 3])

    def read(self, view: Tensor) -> Tensor:
        windows = (view - 1).index_select(1, self.windows.flatten()).view(-1, self.windows.shape[1])
        turn, stretch, radius = self.net(windows).view(-1, len(self.bearings), 3).mT.split(1, dim=1)
        bearing = self.bearings + self.bin_width * turn
        distance = view[:, None] + 0.1 * stretch
        return torch.cat(
            [distance * bearing.cos(), distance * bearing.sin(), radius], dim=1
        ).flatten(1)

    def unexplained(self, view: Tensor, scene: Tensor, sight: float) -> Tensor:
        """Return the clearance at the scan's nearest return, high if the model misses it."""
        returns = view[..., None] * torch.stack([self.bearings.cos(), self.bearings.sin()], dim=-1)
        nearest = (view == view.amin(dim=-1, keepdim=True)) & (view < sight)
        # A return may have come from anywhere across its bin.
        clearance = self.clearance(scene, returns) - view * self.bin_width / 2
        return torch.where(nearest, clearance, -sight).amax(dim=-1)


class ReturnsModel(ScanModel):
    """For a robot file, whose shape is known: each return is a disc as wide as the robot."""

    def __init__(self, bearings: Tensor, settings: CostModelSettings, radius: float) -> None:
        super().__init__(bearings, settings)
        self.radius = radius
        del self.net

    def read(self, view: Tensor) -> Tensor:
        centres = [view * self.bearings.cos(), view * self.bearings.sin()]
        return torch.cat([*centres, torch.full_like(view, self.radius)], dim=1)
