"""What the high level sees, and which subgoal its action stands for.

Goals and subgoals are passed and returned in the robot's frame.
"""

import torch
from torch import Tensor, nn

from models_export.safety import frames
from training.algorithms.ites.settings import ITESSettings
from training.models.cost_model import CostModel
from training.models.map_model import MapModel

_DRIFT_SECONDS = (0.2, 0.4)
_STRAIGHT_WAY = 1.5
"""The subgoal ranges along the way to the goal within which a hazard allows a detour."""
_MOSTLY_AHEAD = (0, 17, -17, 38, -38, 65, -65, 110, -110, 180)


class GoalFrame(nn.Module):
    """High-level features for a robot with a scan: goal-aligned and independent of position."""

    feelers: Tensor
    drift_seconds: Tensor
    shares: Tensor

    def __init__(self, body_size: int, settings: ITESSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("feelers", frames.rings(settings.high_feelers, _MOSTLY_AHEAD), False)
        self.register_buffer("drift_seconds", torch.tensor(_DRIFT_SECONDS)[:, None], False)
        self.register_buffer("shares", torch.linspace(0, 1, 16)[1:, None], False)
        self.size = body_size + 5 + len(self.feelers) + len(_DRIFT_SECONDS)

    def state(
        self, model: CostModel, scene: Tensor, body: Tensor, velocity: Tensor, goal: Tensor
    ) -> Tensor:
        distance = frames.length(goal)
        drift = velocity[:, None] * self.drift_seconds
        feelers = torch.cat([_face(goal[:, None], self.feelers), drift], dim=1)
        clearances = model.clearance(scene, feelers) / self.settings.high_feelers[0]
        # A goal beyond a few subgoals looks the same however far it is.
        reach = (distance / self.settings.subgoal_range).clamp(max=3.0)
        bearing = goal / distance
        velocity = frames.rotate(velocity, bearing[:, :1], -bearing[:, 1:])
        return torch.cat([body, bearing, velocity, reach, clearances.tanh()], dim=-1)

    def subgoal(self, model: CostModel, action: Tensor, scene: Tensor, goal: Tensor) -> Tensor:
        """Return subgoals (N, 2): a step toward the goal, plus the action as an offset."""
        reach, margin = self.settings.subgoal_range, self.settings.detour_margin
        if margin:
            line = frames.shorten(goal, _STRAIGHT_WAY * reach)[:, None] * self.shares
            spare = model.clearance(scene, line).amin(dim=1, keepdim=True).detach()
            action = action * (1 - spare / margin).clamp(0, 1)
        return frames.shorten(goal, reach) + _face(goal, reach * action)


class WorldFrame(nn.Module):
    """High-level features for a robot that learns a map, where paths may lead away from a goal.

    Everything is along the world's axes.
    """

    feelers: Tensor

    def __init__(self, settings: ITESSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("feelers", frames.rings(settings.high_feelers), False)
        self.size = 8 + len(self.feelers)

    def state(
        self, model: CostModel, scene: Tensor, body: Tensor, velocity: Tensor, goal: Tensor
    ) -> Tensor:
        assert isinstance(model, MapModel)
        place, yaw = scene[:, :2], scene[:, 2:]
        feelers = frames.to_local(scene[:, None], place[:, None] + self.feelers)
        clearances = model.clearance(scene, feelers) / self.settings.high_feelers[0]
        velocity = frames.rotate(velocity, yaw.cos(), yaw.sin())
        goal_features = self._goal_features(model, place, frames.to_world(scene, goal))
        return torch.cat(
            [model.coordinates(place), velocity, clearances.tanh(), goal_features], dim=-1
        )

    def with_goal(self, model: MapModel, state: Tensor, place: Tensor, goal: Tensor) -> Tensor:
        """Return the same state with another goal (N, 2), given in the world's frame."""
        goal_features = self._goal_features(model, place, goal)
        return torch.cat([state[:, : -goal_features.shape[1]], goal_features], dim=-1)

    def subgoal(self, model: CostModel, action: Tensor, scene: Tensor, goal: Tensor) -> Tensor:
        yaw = scene[:, 2:]
        return frames.rotate(self.settings.subgoal_range * action, yaw.cos(), -yaw.sin())

    def _goal_features(self, model: MapModel, place: Tensor, goal: Tensor) -> Tensor:
        near = frames.shorten((goal - place) / self.settings.subgoal_range, 1.0)
        return torch.cat([model.coordinates(goal), near], dim=-1)


def _face(target: Tensor, points: Tensor) -> Tensor:
    """Turn points so that their x axis aims at the target."""
    direction = target / frames.length(target)
    return frames.rotate(points, direction[..., :1], direction[..., 1:])
