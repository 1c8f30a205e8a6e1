"""From one step's sensors, and what came before, to the fields that a planner needs."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bridge.spec import POSE, POSITION, Field, RobotSpec
from models_export.reckoning import goal as goals
from models_export.reckoning.rings import KEPT, Rings
from models_export.safety import frames
from models_export.safety.interfaces import Fields

THINGS = "things"
"""The field of the nearest things of each kind. It has x and y in the robot's frame, the seconds
for which the thing stays known or 0 if there is none, and 1 if it is at the goal."""
THING_SIZE = 4
DOUBTS = "doubts"
"""The field of the metres by which each of those things may be from where it is reckoned."""
LAGS = "lags"
"""The field of the seconds by which each thing's ring was older than the pose, when it came."""
_AT_GOAL = (0.002, 0.02)
"""The shares of the sight by which a thing's range and place may differ from the goal's."""


class Views(NamedTuple):
    """Where and when each of R rings was read, if not with the pose. The goal's is the last."""

    poses: Tensor
    """(N, R, 3), in the robots' present frames."""
    new: Tensor
    """(N, R): False for a reading that has been taken in before."""
    lags: Tensor
    """(N, R) seconds."""


class Reckoner(nn.Module):
    """Dead reckoning from the speed and a compass, for N robots. A memory of zeros is a start."""

    def __init__(self, robot: RobotSpec, goal_ring: str, compass: str, gyro: str) -> None:
        super().__init__()
        roles = robot.roles
        assert roles and roles.scan
        self.speed, self.compass, self.goal_ring = roles.speed, compass, goal_ring
        self.gyro = gyro
        self.kinds = tuple(name for name in (roles.scan.field, *roles.rings) if name != goal_ring)
        self.sensors = tuple(dict.fromkeys((*roles.body, gyro, compass, goal_ring, *self.kinds)))
        """All the fields that a policy reads with it."""
        self.sight = roles.scan.max_range
        self.rings = Rings(roles.scan, robot.observation[goal_ring].shape[0])
        self.sizes = [3, 2, sum(goals.SIZES), 4 * KEPT * len(self.kinds)]
        """Of its memory: the pose, the velocity over the ground, the goal's, and the things."""

    def describe(self, robot: RobotSpec) -> RobotSpec:
        """Return the robot with the fields that are reckoned after its own."""
        assert robot.roles
        count = KEPT * len(self.kinds)
        fields = {**robot.observation, "pose": POSE, "goal": POSITION}
        fields |= {THINGS: Field((THING_SIZE * count,)), DOUBTS: Field((count,))}
        fields[LAGS] = Field((count,))
        return replace(
            robot, observation=fields, roles=replace(robot.roles, pose="pose", goal="goal")
        )

    def locate(self, fields: Fields, seconds: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (N, 3) poses and the (N, 2) velocities over the ground."""
        before, last_velocity, *_ = memory.split(self.sizes, dim=1)
        north = fields[self.compass].float()
        yaw = -torch.atan2(north[:, 1:2], north[:, :1] + 1e-9)
        velocity = frames.rotate(fields[self.speed][:, :2].float(), yaw.cos(), yaw.sin())
        place = before[:, :2] + (seconds / 2) * (last_velocity + velocity)
        return torch.where(seconds > 0, torch.cat([place, yaw], dim=1), before), velocity

    def forward(
        self, fields: Fields, seconds: Tensor, memory: Tensor, views: Views | None = None
    ) -> tuple[Fields, Tensor]:
        """Return the reckoned fields and the next memory, given the (N, 1) seconds since then."""
        before, _, of_goal, known = memory.split(self.sizes, dim=1)
        pose, velocity = self.locate(fields, seconds, memory)

        readings = torch.stack([fields[name] for name in (*self.kinds, self.goal_ring)], dim=1)
        peaks = self.rings(readings.float())
        places, found = peaks.places(), peaks.found[..., None].float()
        if views:
            places = frames.to_world(views.poses[:, :, None], places)
        world = frames.to_world(pose[:, None, None], places)
        sums = torch.cat([found * world, found], dim=-1)
        # Noise adds faint things to the goal's ring, so the nearest is taken.
        nearest = peaks.ranges[:, -1].argmin(dim=1)[:, None, None]
        sighted, goal = (
            one[:, -1].gather(1, nearest.expand(-1, 1, one.shape[-1])) for one in (sums, places)
        )
        of_goal = goals.locate_goal(
            pose[:, :2], sighted[:, 0], sums[:, :-1].sum(dim=(1, 2)), seconds, of_goal, self.sight
        )

        if views:
            peaks = peaks._replace(found=peaks.found & views.new[..., None])
        known = self.rings.remember(
            type(peaks)(*(one[:, :-1] for one in peaks)),
            known.view(len(known), len(self.kinds), KEPT, 4),
            frames.motion_between(before, pose),
            seconds,
            views.poses[:, :-1] if views else None,
        )
        spots, goal = known[..., :2], goal[:, None]
        at_goal = (frames.length(spots) - frames.length(goal)).abs() < _AT_GOAL[0] * self.sight
        at_goal = at_goal & (frames.length(spots - goal) < _AT_GOAL[1] * self.sight)
        things = torch.cat([known[..., :3], at_goal.float()], dim=-1).flatten(1)
        doubts = known[..., 3].flatten(1)
        lags = views.lags[:, :-1].repeat_interleave(KEPT, dim=1) if views else 0 * doubts
        reckoned = {"pose": pose, "goal": of_goal[:, :2], THINGS: things}
        memory = torch.cat([pose, velocity, of_goal, known.flatten(1)], dim=1)
        return {**reckoned, DOUBTS: doubts, LAGS: lags}, memory
