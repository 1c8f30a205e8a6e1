"""Imagined futures, by every elite of the world model.

Everything is in the frame of the robot at the start. All members get the same actions, so their
spread shows what may come of playing those actions blind, as a stop plan is played.
"""

# Export traces the inner functions, and cannot evaluate their annotations.
from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models_export.control_flow import Tensors, scan
from training import frames
from training.ites.models import Models
from training.ites.world_model import Elites


class Futures(NamedTuple):
    actions: Tensor
    """(steps, plans, actions)"""
    paths: Tensor
    """(steps, members, plans, 2)"""


class Imagination(nn.Module):
    def __init__(self, models: Models) -> None:
        super().__init__()
        self.models, self.world = models, Elites(models.world_model)

    def steer(
        self, body: Tensor, policy: Callable[..., Tensor], braking: Tensor, *rows: Tensor
    ) -> Futures:
        """Follow `policy(body, pose, brakes, *row)`. `braking` is (steps, plans, 1)."""
        models, rest_speed = self.models, self.models.shield_settings.rest_speed

        def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
            bodies, poses = carry
            mean_body = bodies.mean(dim=0)
            action = policy(mean_body, poses.mean(dim=0), *row)
            # No brake quite holds still, so a robot that nearly does is left alone.
            slow = frames.length(mean_body[:, models.senses.velocity]) < rest_speed
            action = torch.where(row[0] & slow, models.rest, action)
            bodies, poses = self.world(bodies, poses, action)
            return (bodies, poses), (action, poses[..., :2])

        _, results = scan(step, self._start(body, braking.shape[1]), (braking, *rows))
        return Futures(*results)

    def play_then_brake(self, body: Tensor, actions: Tensor, braking: Tensor) -> Futures:
        def policy(body: Tensor, pose: Tensor, brakes: Tensor, action: Tensor) -> Tensor:
            return torch.where(brakes, self.models.brake(body), action)

        return self.steer(body, policy, braking, actions)

    def play(self, body: Tensor, actions: Tensor, periods: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Hold each of (steps, plans, actions) for a fraction of a period.

        Returns the members' mean body state and pose at the end, and their paths.
        """

        def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
            (bodies, poses), (action, fraction) = carry, row
            next_bodies, next_poses = self.world(bodies, poses, action)
            poses = poses + fraction * (next_poses - poses)
            return (bodies + fraction * (next_bodies - bodies), poses), (poses[..., :2],)

        start = self._start(body, actions.shape[1])
        (bodies, poses), (paths,) = scan(step, start, (actions, periods[:, None]))
        return bodies.mean(dim=0), poses.mean(dim=0), paths

    def _start(self, body: Tensor, plans: int) -> tuple[Tensor, Tensor]:
        members = self.world.members
        return body.expand(members, plans, -1), body.new_zeros(members, plans, 3)


def spread(paths: Tensor) -> Tensor:
    """How far the most deviant member is from the mean: (steps, plans)."""
    return frames.length(paths - paths.mean(dim=1, keepdim=True))[..., 0].amax(dim=1)
