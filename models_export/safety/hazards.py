"""What the safety layer asks of a hazard model. interfaces.py explains the shapes."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models_export.onnx.control_flow import blurred, override
from models_export.safety import frames
from models_export.safety.interfaces import Fields, Rollout, Scene


class Sighting(NamedTuple):
    """When and where one robot's view was taken. Of several lidars it is the oldest's."""

    motion: Tensor
    """(1, 3): from where the last step's view was taken."""
    seconds: Tensor
    """(1,): since then. It is 0 if a slow sensor has given the same view again."""
    ahead: Tensor
    """(1, 3): the motion from the view until the next action begins."""
    age: Tensor
    """(1,): the seconds of that motion."""
    late: Tensor
    """False if there is no such motion."""
    leads: Mapping[str, Tensor]
    """For each field, the seconds by which it is newer than the view."""


class View(NamedTuple):
    """What a hazard model makes of one step's fields, as it will be when the next action begins."""

    scene: Scene
    sighted: Scene
    """What a policy knows from training: the present scan alone."""
    novelty: Tensor
    """(1,). Above 1 the model has seen nothing like it."""
    memory: Tensor
    dark: Tensor | None = None
    """Whether a sensor has died, if the model keeps watch itself."""


def excess_log_odds(log_odds: Tensor, risk_limit: float) -> Tensor:
    """Return the log-odds above those of the limit, which still rank where a risk has saturated."""
    return (blurred(log_odds) - math.log(risk_limit / (1 - risk_limit))).relu()


class Hazards(nn.Module):
    """Where it is unsafe. A simple model needs only `read`, `seen_from` and `log_odds`."""

    sight: float
    """Metres within which the model can tell."""
    solid: bool
    """Whether a hazard stops the robot, and is not a region that it can cross."""
    memory_size: int = 0
    rings: tuple[str, ...] = ()
    """The rings that it relies on besides the scan. They are watched for faults too."""
    reckoned: bool = False
    """Whether its view has been brought to the pose's moment, however late each scan is."""
    negligible_share: float = 1.0
    """The share of the risk limit up to which a future is safe. Between the two it is unknown."""
    ventures: bool = False
    """Whether there are places that the robot may enter, but then with the verdict unknown."""
    mapped: bool = False
    """Whether it places far hazards exactly too. Routes then go far, and begin as soon as the
    straight way is blocked."""
    radius: float = 0.0
    """Metres to the robot's farthest part, if the model knows its shape. Such a model has `price`
    judge the proposer's course, ventures into unseen space, and lists `obstacles`."""

    def read(self, fields: Fields) -> tuple[Scene, Tensor]:
        """Return the robots' scene, and its (robots,) novelty."""
        raise NotImplementedError

    def seen_from(self, pose: Tensor, scene: Scene) -> Scene:
        """Return the scene in the frame of (robots, 3) poses."""
        raise NotImplementedError

    def log_odds(self, scene: Scene, rollout: Rollout, margins: Tensor) -> Tensor:
        """Return (T, N): that the worst member is within (T, N or 1) metres of a hazard."""
        raise NotImplementedError

    def perceive(self, fields: Fields, sighting: Sighting, memory: Tensor) -> View:
        """Take in one robot's fields. A memory of zeros holds nothing."""
        scene, novelty = self.read(fields)
        (scene,) = override(
            sighting.late, lambda: (self.seen_from(sighting.ahead, scene),), (scene,)
        )
        return View(scene, scene, novelty, memory)

    def price(self, scene: Scene, rollout: Rollout, margins: Tensor, risk_limit: float) -> Tensor:
        """Return (T, N) prices by which to rank many rollouts, 0 where no hazard is near."""
        return excess_log_odds(self.log_odds(scene, rollout, margins), risk_limit)

    def clearance(self, scene: Scene, points: Tensor) -> Tensor | None:
        """Return (K,) metres that a robot at (K, 2) points has to spare, if it turns as it likes.

        Without it, routes are found by `price`.
        """
        return None

    def unseen(self, scene: Scene, rollout: Rollout) -> Tensor:
        """Return (T, N), which is above 1 where the robot may not go since it cannot see.

        If it `ventures`, it may go where this is above 0 and up to 1.
        """
        return frames.magnitude(rollout.paths[:, 0]) / self.sight

    def speed_limit(self, scene: Scene) -> Tensor | None:
        """Return the (1,) m/s that the surroundings allow, if they set a limit."""
        return None

    def obstacles(self, scene: Scene) -> Tensor:
        """Return (K, 5): the x, y, vx, vy and radius of what moves. A radius of 0 is padding."""
        return torch.zeros(1, 5)

    def for_policy(self, scene: Scene) -> Scene:
        """Return the part of a scene by which the file's own policy steers."""
        return scene
