"""The cost model of a robot that knows where things of several kinds are."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from models_export.reckoning.reckoner import THING_SIZE
from models_export.reckoning.rings import KEPT
from models_export.safety import frames
from training.models.scan_model import DiscModel

_ABSENT = -100.0
_SHARPEST = 0.003
"""The least softness of an edge, in reaches. A sharper one would leave a radius no gradient."""
_END = 0.08
"""How far the robot's front and rear discs lie from its middle, in reaches."""
_SHRINKING = 0.01
"""The price of a metre of radius. Without it a solid thing that is free to touch would stay an
obstacle, since no robot ever gets inside one to find that it costs nothing."""


class KindsModel(DiscModel):
    """Learns from cost how near the robot may come to each kind, and to one that is the goal.

    A radius below zero means that the kind does not matter. The robot is three discs in a row, so
    that its side may pass nearer than its nose.
    """

    offsets: Tensor
    shaped = True
    longest_lag = 0  # Some things move, and the robot turns.
    certainty = 0.3
    """Neither robots nor things are round. A disc must hold every place where they may touch."""

    def __init__(self, view_size: int, reach: float) -> None:
        """`reach` is the scale of the robot's surroundings, in metres."""
        discs = view_size // THING_SIZE
        super().__init__(view_size, 3 * discs, log_edge_softness=-3.0)
        self.reach = reach
        self.radii = nn.Parameter(torch.full((discs // KEPT, 1), reach / 4))
        self.at_goal = nn.Parameter(torch.zeros(discs // KEPT, 1))
        """What is added to a radius where the thing is the goal."""
        self.at_ends = nn.Parameter(torch.full((discs // KEPT, 2), -0.7 * _END * reach))
        """What is added to it for the robot's front disc, and for its rear one."""
        self.register_buffer(
            "offsets", _END * reach * torch.tensor([0, 1, -1])[:, None, None], False
        )

    def telling(self, unsafe: Tensor) -> Tensor:
        """Only a cost's beginning tells, since a thing that is knocked away may go on costing."""
        return unsafe & ~pad(unsafe[:-1], (1, 0))

    def clearance(self, scene: Tensor, points: Tensor) -> Tensor:
        if points.shape[-1] == 2:
            return super().clearance(scene, points)
        return self.gaps(scene, points).amin(dim=1).reshape(points.shape[:-1])

    def gaps(self, scene: Tensor, poses: Tensor) -> Tensor:
        """Return the (batch, 3 * things, K) metres from each thing to each of the robot's discs, at
        (batch, ..., 3) poses that number K."""
        places, yaws = poses.reshape(len(scene), 1, -1, 3).split([2, 1], dim=-1)
        parts = places + self.offsets * torch.cat([yaws.cos(), yaws.sin()], dim=-1)
        centres, radii = self.discs(scene)
        reaches = radii + pad(self.at_ends, (1, 0)).repeat_interleave(KEPT, dim=0)
        distances = frames.distances(centres, parts.flatten(1, 2))
        return distances.view(len(scene), reaches[0].numel(), -1) - reaches.flatten(1)[..., None]

    def read(self, view: Tensor) -> Tensor:
        return self._scene(view, self.radii, self.radii + self.at_goal)

    def goal(self, view: Tensor) -> Tensor:
        """Return the scene of any thing at the goal alone, at the size that its kind has."""
        return self._scene(view, torch.tensor(_ABSENT), self.radii)

    def unexplained(self, view: Tensor, scene: Tensor, sight: float) -> Tensor:
        return torch.full_like(view[:, 0], -sight)

    def regulariser(self, views: Tensor) -> Tensor:
        """Shrink only what the robot has been close to, so that the unknown stays an obstacle."""
        centres, radii = self.discs(self.read(views))
        close = frames.length(centres) < self.reach / 4
        sharpness = (math.log(_SHARPEST * self.reach) - self.log_edge_softness).relu()
        protrusions = (self.at_ends + _END * self.reach).relu().amax(dim=1, keepdim=True)
        sizes = (radii + self.reach / 4).relu() + protrusions.repeat_interleave(KEPT, dim=0) / 2
        return _SHRINKING * (close * sizes).sum() / len(views) + sharpness

    def _scene(self, view: Tensor, elsewhere: Tensor, at_goal: Tensor) -> Tensor:
        x, y, lives, is_goal = view.unflatten(1, (-1, KEPT, THING_SIZE)).unbind(dim=-1)
        radii = torch.where(lives > 0, torch.where(is_goal > 0, at_goal, elsewhere), _ABSENT)
        return torch.stack([x, y, radii], dim=1).flatten(1)
