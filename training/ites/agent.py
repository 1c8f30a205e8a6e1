"""The networks that ITES takes to the robot, and what each of them sees."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sim.task import Task
from training import frames
from training.ites.cost_model import CostModel
from training.ites.settings import ITESSettings
from training.ites.world_model import WorldModel
from training.networks import Standardizer
from training.td3 import Actor

_ALL_ROUND = (0, 45, 90, 135, 180, 225, 270, 315)
_DRIFT_SECONDS = (0.2, 0.4)
_MOSTLY_AHEAD = (0, 17, -17, 38, -38, 65, -65, 110, -110, 180)


class Percept(NamedTuple):
    """An observation sorted by role. Each tensor is (batch, size)."""

    body: Tensor
    pose: Tensor
    goal: Tensor
    ranges: Tensor


class Agent(nn.Module):
    """Both policies and both models. Actions are in [-1, 1], where the actuators saturate.

    Nothing here depends on absolute position: points are given in the frame of the robot at the
    time of the scan. Both policies sense obstacles through the cost model, as the clearance at a
    few feelers, which unlike a scan can also be computed at an imagined pose.
    """

    low_feelers: Tensor
    high_feelers: Tensor
    drift_seconds: Tensor
    saturation: Tensor

    def __init__(self, task: Task, settings: ITESSettings) -> None:
        super().__init__()
        self.roles, self.settings = task.roles, settings
        fields = task.robot.observation
        self.body_size = sum(fields[name].shape[0] for name in task.roles.body)
        before = task.roles.body[: task.roles.body.index(task.roles.speed)]
        start = sum(fields[name].shape[0] for name in before)
        self.velocity = slice(start, start + 2)
        self.farthest = 1.4 * settings.subgoal_range
        """No subgoal is farther from the robot."""
        self.bins = fields[task.roles.scan.field].shape[0]
        actions = task.robot.action.size

        self.register_buffer("saturation", torch.tensor(task.saturation))
        self.register_buffer("low_feelers", frames.rings(settings.low_feelers, _ALL_ROUND))
        self.register_buffer("high_feelers", frames.rings(settings.high_feelers, _MOSTLY_AHEAD))
        self.register_buffer(
            "drift_seconds", torch.tensor(_DRIFT_SECONDS)[:, None], persistent=False
        )
        self.body_scale = Standardizer(self.body_size)
        self.low = Actor(self.body_size + 4 + len(self.low_feelers), settings.low.hidden, actions)
        self.high = Actor(
            self.body_size + 5 + len(self.high_feelers) + len(_DRIFT_SECONDS),
            settings.high.hidden,
            2,
        )
        self.world_model = WorldModel(self.body_size, actions, settings.world_model)
        self.cost_model = CostModel(self.bins, settings.cost_model)

    def perceive(self, observation: Mapping[str, Tensor]) -> Percept:
        pose, goal = observation[self.roles.pose], observation[self.roles.goal]
        return Percept(self.body(observation), pose, goal, self.ranges(observation))

    def body(self, observation: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([observation[name] for name in self.roles.body], dim=-1)

    def ranges(self, observation: Mapping[str, Tensor]) -> Tensor:
        scan = self.roles.scan
        return (scan.offset + scan.gain * observation[scan.field]).clamp(0.0, scan.max_range)

    def effective(self, actions: Tensor) -> Tensor:
        """From the robot's units to the networks'."""
        return (actions / self.saturation).clamp(-1.0, 1.0)

    def high_state(self, scene: Tensor, body: Tensor, goal: Tensor) -> Tensor:
        """What the high level sees. Its feelers face the goal, like its action."""
        distance = frames.length(goal)
        drift = body[:, None, self.velocity] * self.drift_seconds
        feelers = torch.cat([_face(goal[:, None], self.high_feelers), drift], dim=1)
        touch = self.cost_model.clearance(scene, feelers) / self.settings.high_feelers[0]
        # A goal beyond a few subgoals looks the same however far it is.
        reach = (distance / self.settings.subgoal_range).clamp(max=3.0)
        bearing = goal / distance
        velocity = frames.rotate(body[:, self.velocity], bearing[:, :1], -bearing[:, 1:])
        return torch.cat([self.body_scale(body), bearing, velocity, reach, touch.tanh()], dim=-1)

    def subgoal(self, high_action: Tensor, goal: Tensor) -> Tensor:
        """The point that a high-level action stands for: a detour from the way to the goal."""
        reach = self.settings.subgoal_range
        detour = _face(goal, reach * high_action)
        return frames.shorten(frames.shorten(goal, reach) + detour, self.farthest)

    def propose(self, scene: Tensor, body: Tensor, goal: Tensor) -> Tensor:
        return self.subgoal(self.high(self.high_state(scene, body, goal)), goal)

    def low_state(self, scene: Tensor, body: Tensor, pose: Tensor, offset: Tensor) -> Tensor:
        """What the low level sees at a real or imagined pose, with its subgoal at this offset."""
        settings = self.settings
        feelers = frames.to_world(pose[:, None], self.low_feelers)
        touch = self.cost_model.clearance(scene, feelers) / settings.low_feelers[0]
        offset = offset / settings.subgoal_range
        # The second view of the offset resolves the last few centimetres, for stopping.
        near = frames.shorten(5 * offset, 1.0)
        return torch.cat([self.body_scale(body), offset, near, touch.tanh()], dim=-1)


def _face(target: Tensor, points: Tensor) -> Tensor:
    """Turn points so that their x axis aims at the target."""
    direction = target / frames.length(target)
    return frames.rotate(points, direction[..., :1], direction[..., 1:])
