"""The cost model of a robot that cannot see hazards, and must learn where they lie."""

import torch
from torch import Tensor

from models_export.safety import frames
from training.models.cost_model import CostModel, CostModelSettings
from training.nn.networks import mlp

MAP_MODEL = CostModelSettings(
    hidden=(48, 48, 48),
    lr=3e-3,
    updates_per_decision=0.008,
    occlusion=0.0,
    pretrain_epochs=10.0,
    safe_ratio=1,
)
"""The default cost model settings for a `MapModel`."""
_SLOPE_WEIGHT = 0.1
_STRAY = 0.2
"""How far from visited places the gradient is also regularised, in half-widths of the map."""


class MapModel(CostModel):
    """A network from a place to its clearance. The view and the scene are just the pose."""

    centre: Tensor
    scale: Tensor
    corners: Tensor

    def __init__(self, settings: CostModelSettings) -> None:
        super().__init__(3, 3, log_edge_softness=0.0)
        self.net = mlp([2, *settings.hidden, 1])
        self.register_buffer("centre", torch.zeros(2))
        self.register_buffer("scale", torch.ones(()))
        # The low and high corners of the bounding box of every place visited.
        self.register_buffer("corners", torch.tensor([[torch.inf] * 2, [-torch.inf] * 2]))

    def survey(self, views: Tensor) -> None:
        places, (low, high) = views[:, :2], self.corners
        self.corners[0] = torch.minimum(low, places.amin(dim=0))
        self.corners[1] = torch.maximum(high, places.amax(dim=0))

    def settle(self) -> None:
        """Fix the networks' coordinates on the area that the warm start has covered."""
        self.centre.copy_(self.corners.mean(dim=0))
        self.scale.copy_(self.corners.diff(dim=0).mean().clamp(min=1e-3) / 4)

    def coordinates(self, places: Tensor) -> Tensor:
        return (places - self.centre) / self.scale

    def read(self, view: Tensor) -> Tensor:
        return view

    def seen_from(self, pose: Tensor, scene: Tensor) -> Tensor:
        return frames.advance(scene, pose)

    def clearance(self, scene: Tensor, points: Tensor) -> Tensor:
        places = frames.to_world(scene[:, None], points.reshape(scene.shape[0], -1, 2))
        return self.scale * self.net(self.coordinates(places)).reshape(points.shape[:-1])

    def unexplained(self, view: Tensor, scene: Tensor, sight: float) -> Tensor:
        """Return the metres (batch,) by which the robot is outside the area it has explored."""
        low, high = self.corners
        return torch.maximum(low - view[:, :2], view[:, :2] - high).amax(dim=-1)

    def regulariser(self, views: Tensor) -> Tensor:
        """Penalise gradient norms other than 1, so the output is a distance and not just a sign."""
        places = self.coordinates(views[:, :2])
        places = (places + 2 * _STRAY * torch.randn_like(places)).requires_grad_()
        (gradient,) = torch.autograd.grad(self.net(places).sum(), places, create_graph=True)
        return _SLOPE_WEIGHT * (frames.length(gradient) - 1).square().mean()
