"""The swept footprint against what the lidars have seen, as the safety layer's hazards."""

from typing import NamedTuple

import torch
from torch import Tensor

from bridge.chassis import Caution
from bridge.spec import RobotSpec
from models_export.safety import frames
from models_export.safety.geometry.prices import Prices
from models_export.safety.geometry.shape import Shape
from models_export.safety.geometry.surroundings import Surroundings, Surveyor
from models_export.safety.hazards import Hazards, Sighting, View
from models_export.safety.interfaces import Fields, Rollout, Scene
from models_export.safety.limits import Limits

_EDGE_SOFTNESS = 0.002
"""Metres of clearance for each unit of log-odds."""
_SWEEP = 0.25
"""The share of a corner's arc in one period by which it may pass nearer between two poses."""
_SLIP = 0.02
"""The share of the distance travelled by which the robot may be somewhere else."""
_MOVING = 0.01
"""Metres a second, of its fastest part, above which the robot is not at rest."""
_NO_EXCUSE = 1.0
"""Metres added to an overlap with someone, so that being near a wall already never excuses it."""
_NOTICE_SECONDS = 0.15
_SLOWEST_LIMIT = 0.4
"""Metres a second. A corner that the robot must pass closely would otherwise stop it for good."""


class Layers(NamedTuple):
    """The scene: what geometry shows, and what a learned model makes of the same scan."""

    surroundings: Surroundings
    learned: Scene


class GeometricHazards(Hazards):
    """Returns are solid. Something that moves matters to `safe` only while the robot moves too."""

    solid = ventures = True
    times: Tensor

    def __init__(
        self, robot: RobotSpec, limits: Limits, learned: Hazards | None = None, adds: bool = False
    ) -> None:
        """A policy may steer by a `learned` model's scene. If it `adds`, its hazards count too."""
        super().__init__()
        assert robot.roles and robot.roles.footprint
        self.shape, self.caution = Shape(robot.roles.footprint), robot.roles.caution or Caution()
        # A person is far enough from the robot for its corners to need cutting.
        self.rounded = Shape(robot.roles.footprint, sharpest=61.0)
        self.limits, self.learned, self.adds = limits, learned, adds
        self.survey = Surveyor(
            robot,
            self.shape,
            limits.reach + limits.motion.stride * (limits.latency / limits.period + 2),
        )
        self.prices = Prices(self.shape, self.survey.grid, limits, self.caution.creep_speed)
        self.radius, self.sight = self.shape.outer, self.survey.grid.sight
        self.sizes = [sum(self.survey.sizes), learned.memory_size if learned and adds else 0]
        self.memory_size = sum(self.sizes)
        self.register_buffer("times", limits.period * (1 + torch.arange(limits.horizon)))

    def perceive(self, fields: Fields, sighting: Sighting, memory: Tensor) -> View:
        surroundings, dark, kept = self.survey(fields, sighting, memory[: self.sizes[0]])
        scene = sighted = None
        novelty = torch.zeros(1)
        if self.learned and self.adds:
            scene, sighted, novelty, more, _ = self.learned.perceive(
                fields, sighting, memory[self.sizes[0] :]
            )
            kept = torch.cat([kept, more])
        elif self.learned:
            scene = sighted = self.learned.seen_from(sighting.ahead, self.learned.read(fields)[0])
        return View(Layers(surroundings, scene), sighted, novelty, kept, dark)

    def log_odds(self, scene: Layers, rollout: Rollout, margins: Tensor) -> Tensor:
        surroundings, (steps, members, count, _) = scene.surroundings, rollout.paths.shape
        poses, movers = rollout.poses().flatten(1, 2), surroundings.movers
        gaps = self.shape.gaps(poses.view(1, -1, 3), surroundings.returns[None]).amin(dim=-1)
        times = self.times[:steps, None, None]
        reaches = torch.where(movers.radii > 0, movers.radii, -1e3).T + times * movers.growth.T
        room = (self.rounded.gaps(poses, movers.at(times)) - reaches).amin(dim=-1)

        room = torch.where(surroundings.shaken, -self.radius, room)
        motions = rollout.motions.flatten(1, 2)
        strides, arcs = frames.magnitude(motions[..., :2]), self.radius * motions[..., 2].abs()
        moving = strides + arcs > _MOVING * self.limits.period
        gaps = gaps.view(steps, -1) - _SLIP * strides.cumsum(dim=0)
        gaps = torch.where(moving & (room < margins), room - _NO_EXCUSE, gaps)
        if not self.shape.circle:
            gaps = gaps - _SWEEP * arcs
        if self.limits.motion.stride > self.shape.inner:  # It could leap past a thin thing.
            gaps = gaps - (strides / 2 - self.shape.inner / 2).relu()
        log_odds = (margins - gaps.view(steps, members, count).amin(dim=1)) / _EDGE_SOFTNESS
        if self.learned and self.adds:
            return torch.maximum(log_odds, self.learned.log_odds(scene.learned, rollout, margins))
        return log_odds

    def price(self, scene: Layers, rollout: Rollout, margins: Tensor, risk_limit: float) -> Tensor:
        prices = self.prices(scene.surroundings, rollout, margins[:1])
        if self.learned and self.adds:
            learned = self.learned.price(scene.learned, rollout, margins, risk_limit)
            return prices + self.limits.period * learned
        return prices

    def clearance(self, scene: Layers, points: Tensor) -> Tensor:
        return frames.distances(scene.surroundings.coarse, points).amin(dim=0) - self.shape.inner

    def unseen(self, scene: Layers, rollout: Rollout) -> Tensor:
        poses, motions = rollout.poses()[:, 0], rollout.motions[:, 0]
        speeds = self.survey.grid.intrusion(scene.surroundings.seen, poses, motions)
        return speeds / self.caution.creep_speed

    def speed_limit(self, scene: Layers) -> Tensor:
        """It should be at rest by the time that someone who steps out could reach its side."""
        limits, top = self.limits, self.limits.motion.stride / self.limits.period
        if not self.caution.step_out_speed:
            return torch.full((1,), top)
        seconds = (scene.surroundings.hiding - self.shape.inner) / self.caution.step_out_speed
        braking = top / (limits.motion.braking * limits.period)
        speed = braking * (seconds - _NOTICE_SECONDS - limits.latency - limits.period)
        return speed.clamp(min(_SLOWEST_LIMIT, top), top)

    def obstacles(self, scene: Layers) -> Tensor:
        return torch.cat(scene.surroundings.movers[:3], dim=1)

    def for_policy(self, scene: Layers) -> Scene:
        return scene.learned
