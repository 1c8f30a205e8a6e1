"""The cost model of a robot that knows where things of several kinds are."""

import math

import torch
from torch import Tensor, nn

from models_export.reckoning.reckoner import THING_SIZE
from models_export.reckoning.rings import KEPT
from models_export.safety import frames
from training.models.scan_model import DiscModel

_ABSENT = -100.0
_SHARPEST = 0.006
"""The least softness of an edge, in reaches. A sharper one would leave a radius no gradient."""
_SHRINKING = 0.01
"""The price of a metre of radius. Without it a solid thing that is free to touch would stay an
obstacle, since no robot ever gets inside one to find that it costs nothing."""


class KindsModel(DiscModel):
    """Learns from cost how near the robot may come to each kind, and to one that is the goal.

    A radius below zero means that the kind does not matter.
    """

    longest_lag = 1  # Some things move.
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
        return _SHRINKING * (close * (radii + self.reach / 4).relu()).sum() / len(views) + sharpness

    def _scene(self, view: Tensor, elsewhere: Tensor, at_goal: Tensor) -> Tensor:
        x, y, lives, is_goal = view.unflatten(1, (-1, KEPT, THING_SIZE)).unbind(dim=-1)
        radii = torch.where(lives > 0, torch.where(is_goal > 0, at_goal, elsewhere), _ABSENT)
        return torch.stack([x, y, radii], dim=1).flatten(1)
