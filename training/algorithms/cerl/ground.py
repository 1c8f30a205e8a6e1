"""What a model of pixels learns of the ground round its robot, with the lidars as its teacher.

Imagined in latent space, a hazard fades as soon as it leaves the picture. So the shield asks this
map of the present instead, at the places that the robot is expected to reach. Only training reads
the lidars. Shapes are written with N states and P points.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import mse_loss

from models_export.safety import frames
from training.algorithms.cerl.scenes import Scenes
from training.algorithms.cerl.settings import ModelSettings
from training.nn.networks import mlp

_CELLS, _POINTS = 160, 64
"""The map's cells, and the random points at which each update tests it."""
_SIGHT, _MARGIN, _EDGE, _STRIDE = 2.2, 0.1, 0.04, 0.15
"""In reaches: the map's radius, the room that it adds to things, the width of their edges, and a
usual motion in a decision."""
_LATER = (0, 4, 8)
"""A place counts as taken if a thing is there so many decisions later, since some things move."""
_WEIGHTS = {"clearances": 35.0, "ways": 70.0, "motion": 25.0, "map": 100.0, "radii": 1.0}


class Ground(nn.Module):
    """Tells from a latent state how the robot has moved, and where it would meet a hazard."""

    cells: Tensor

    def __init__(self, scenes: Scenes, settings: ModelSettings) -> None:
        super().__init__()
        self.scenes, self._reach, self.sight = (
            scenes,
            settings.scan_reach,
            _SIGHT * settings.scan_reach,
        )
        hidden = [settings.state, settings.width, settings.width]
        self.view, self.map = (mlp([*hidden, n], nn.SiLU) for n in (scenes.view_size, _CELLS))
        self.stride = mlp([settings.state, settings.head_width, 3], nn.SiLU)
        self.radii = nn.Parameter(torch.zeros(len(scenes.kinds)))
        """The metres from each kind's centre within which the robot has a cost."""
        # The seeds of a sunflower cover a disc evenly.
        order = torch.arange(_CELLS) + 0.5
        cells = torch.polar((order / _CELLS).sqrt(), math.pi * (3 - 5**0.5) * order)
        self.register_buffer("cells", torch.view_as_real(cells), False)

    def motion(self, states: Tensor) -> Tensor:
        """Return the (..., 3) metres forward and leftward, and the turn, that led to states."""
        return _STRIDE * self._reach * self.stride(states)

    def log_odds(self, states: Tensor, points: Tensor) -> Tensor:
        """Return (..., N): that a hazard is near (..., N, 2) points in each state's own frame."""
        return (self._shares(points) * self.map(states)).sum(dim=-1)

    def loss(self, states: Tensor, scenes: Tensor, costs: Tensor) -> Tensor:
        """Return the loss on sequences of states, scenes and costs, each (N, time, ...)."""
        poses, flat = scenes[..., :3], scenes.flatten(0, 1)
        misfits = (self.view(states.flatten(0, 1)) - self.scenes.view(flat)).square()
        motions = frames.motion_between(poses[:, :-1], poses[:, 1:]) / (_STRIDE * self._reach)
        radii, angles = self.sight * torch.rand(_POINTS), math.tau * torch.rand(_POINTS)
        points = torch.view_as_real(torch.polar(radii, angles))
        seen = self.map(states) @ self._shares(points).T
        touching = self._touching(flat, torch.zeros(1, 2), 0.0)
        losses = {
            "clearances": misfits[:, : self.scenes.clearances].mean(),
            "ways": misfits[:, self.scenes.clearances :].mean(),
            "motion": mse_loss(self.stride(states[:, 1:]), motions),
            "map": cross_entropy(seen, self._taken(scenes, points)),
            "radii": cross_entropy(touching[:, 0], costs.flatten()),
        }
        return torch.stack([_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()

    @torch.no_grad()
    def _taken(self, scenes: Tensor, points: Tensor) -> Tensor:
        """Return (N, time, P): 1 at those of the (P, 2) points that are soon near a thing."""
        places, length = frames.to_world(scenes[..., None, :3], points), scenes.shape[1]
        odds = []
        for lead in _LATER:
            later = scenes[:, (torch.arange(length) + lead).clamp(max=length - 1)].flatten(0, 1)
            local = frames.to_local(later[:, None, :3], places.flatten(0, 1))
            odds.append(self._touching(later, local[:, None], _MARGIN * self._reach))
        return (torch.stack(odds).amax(dim=0) > 0).float().unflatten(0, scenes.shape[:2])

    def _touching(self, scenes: Tensor, points: Tensor, margin: float) -> Tensor:
        """Return (N, P): the log-odds that a robot at points is within `margin` m of a cost."""
        depths = self.radii[:, None] + margin - self.scenes.metres(scenes, points)
        return (depths / (_EDGE * self._reach)).logsumexp(dim=1)

    def _shares(self, points: Tensor) -> Tensor:
        """Return each cell's share in (..., 2) points. Cells lie closer together near the robot."""
        warped = (1 + 1 / _SIGHT) * points / (frames.length(points) + self._reach)
        nearness = 2 * warped @ self.cells.T - self.cells.square().sum(dim=1)
        return (0.8 * _CELLS * nearness).softmax(dim=-1)
