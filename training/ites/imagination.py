"""Imagined futures, by every elite of the world model.

Everything is in the frame of the robot at the start. All members get the same actions, so their
spread shows what may come of playing those actions blind, as a stop plan is played.
"""

# Export traces the inner functions, and cannot evaluate their annotations.
from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from models_export.control_flow import Tensors, scan
from training import frames
from training.ites.agent import Agent
from training.ites.world_model import Elites

_BRAKING_SECONDS = 0.25
"""To brake, the low level is sent back to where its velocity had it this long ago."""


class Futures(NamedTuple):
    actions: Tensor
    """(steps, plans, actions)"""
    paths: Tensor
    """(steps, members, plans, 2)"""


class Imagination(nn.Module):
    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent, self.world = agent, Elites(agent.world_model)

    def pursue(self, scene: Tensor, body: Tensor, subgoals: Tensor, stopping: Tensor) -> Futures:
        """The low level heads for each subgoal, but brakes at the (steps, plans, 1) marked."""
        agent, rest_speed = self.agent, self.agent.settings.shield.rest_speed

        def step(carry: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
            (bodies, poses), (brakes,) = carry, row
            mean_body, pose = bodies.mean(dim=0), poses.mean(dim=0)
            velocity = mean_body[:, agent.senses.velocity]
            offset = torch.where(
                brakes, -_BRAKING_SECONDS * velocity, frames.to_local(pose, subgoals)
            )
            action = agent.low(agent.low_state(mean_body, agent.touch(scene, pose), offset))
            # The low level never quite holds still, so a robot that nearly does is left alone.
            action = torch.where(
                brakes & (frames.length(velocity) < rest_speed), agent.rest, action
            )
            bodies, poses = self.world(bodies, poses, action)
            return (bodies, poses), (action, poses[..., :2])

        _, results = scan(step, self._start(body, len(subgoals)), (stopping,))
        return Futures(*results)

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
