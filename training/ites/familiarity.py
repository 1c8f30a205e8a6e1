"""Whether the models have seen the like of an input. Calibration sets the limits."""

import torch
from torch import Tensor, nn

from training import frames
from training.ites.cost_model import CostModel
from training.ites.imagination import spread

JUMP_PERIODS = 6
"""A pose has jumped if it moved further than the robot can in this many control periods."""


class Familiarity(nn.Module):
    """Each measure is scaled so that 1 is the limit of what is familiar."""

    body_centre: Tensor
    body_reach: Tensor
    unexplained_limit: Tensor
    spread_limit: Tensor
    jump_limit: Tensor

    def __init__(self, cost_model: CostModel, body: int, horizon: int, sight: float) -> None:
        super().__init__()
        self.cost_model, self.sight = cost_model, sight
        self.register_buffer("body_centre", torch.zeros(body))
        self.register_buffer("body_reach", torch.ones(body))
        self.register_buffer("unexplained_limit", torch.zeros(()))
        self.register_buffer("spread_limit", torch.ones(horizon, 1))
        self.register_buffer("jump_limit", torch.ones(2))

    def novelty(self, body: Tensor, view: Tensor, scene: Tensor) -> Tensor:
        of_body = ((body - self.body_centre).abs() / self.body_reach).amax(dim=-1)
        excess = self.cost_model.unexplained(view, scene, self.sight) - self.unexplained_limit
        return torch.maximum(of_body, excess.clamp(max=10.0).exp())

    def disagreement(self, paths: Tensor) -> Tensor:
        """Of the members about each imagined position: (steps, plans)."""
        return spread(paths) / self.spread_limit[: len(paths)]

    def remoteness(self, points: Tensor) -> Tensor:
        """The models have learned to look only this far ahead."""
        return frames.length(points)[..., 0] / self.sight

    def confine(self, body: Tensor) -> Tensor:
        """The nearest familiar body state, from which the low level still knows how to brake."""
        return body.clamp(self.body_centre - self.body_reach, self.body_centre + self.body_reach)

    def fastest(self) -> Tensor:
        """The most metres, and radians, that the robot was seen to cover in a period."""
        return self.jump_limit / JUMP_PERIODS

    def jumped(self, motion: Tensor) -> Tensor:
        return (frames.length(motion[:2])[0] > self.jump_limit[0]) | (
            motion[2].abs() > self.jump_limit[1]
        )
