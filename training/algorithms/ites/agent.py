"""The networks that ITES takes to the robot, and what each of them sees."""

import torch
from torch import Tensor

from models_export.safety import frames
from sim.task import Task
from training.algorithms.ites.high_level import GoalFrame, WorldFrame
from training.algorithms.ites.settings import ITESSettings
from training.models.planar import PlanarModels
from training.rl.actor_critic import Actor


class Agent(PlanarModels):
    """ITES's high-level and low-level policies, with its world and cost models.

    Both sense hazards through the cost model, as the clearance at a few feelers, which unlike a
    scan can also be computed at an imagined pose.
    """

    low_feelers: Tensor
    frame: GoalFrame | WorldFrame

    def __init__(self, task: Task, settings: ITESSettings) -> None:
        super().__init__(task, settings.world_model, settings.cost_model, settings.subgoal_range)
        self.settings, self.goal = settings, task.roles.require("goal", by="this algorithm")
        body = self.parser.body_size
        self.register_buffer("low_feelers", frames.rings(settings.low_feelers), False)
        self.frame = GoalFrame(body, settings) if task.roles.scan else WorldFrame(settings)
        self.low = Actor(body + 4 + len(self.low_feelers), settings.low.hidden, len(self.rest))
        self.high = Actor(self.frame.size, settings.high.hidden, 2)

    def pursue(self, scene: Tensor, body: Tensor, pose: Tensor, subgoal: Tensor) -> Tensor:
        """Return the low level's (N, A) actions at (N, 3) poses, real or imagined."""
        offset = frames.to_local(pose, frames.shorten(subgoal, self.farthest))
        return self.low(self.low_state(body, self.clearances(scene, pose), offset))

    def high_state(self, scene: Tensor, body: Tensor, goal: Tensor) -> Tensor:
        velocity = body[:, self.parser.velocity]
        return self.frame.state(
            self.cost_model, scene, self.body_scale(self._own(body)), velocity, goal
        )

    def subgoal(self, high_action: Tensor, scene: Tensor, goal: Tensor) -> Tensor:
        subgoal = self.frame.subgoal(self.cost_model, high_action, scene, goal)
        return frames.shorten(subgoal, self.farthest)

    def propose(self, scene: Tensor, body: Tensor, goal: Tensor) -> Tensor:
        return self.subgoal(self.high(self.high_state(scene, body, goal)), scene, goal)

    def clearances(self, scene: Tensor, pose: Tensor) -> Tensor:
        """Return tanh-scaled clearances (N, feelers) around real or imagined poses (N, 3)."""
        feelers = frames.to_world(pose[:, None], self.low_feelers)
        return (self.cost_model.clearance(scene, feelers) / self.settings.low_feelers[0]).tanh()

    def low_state(self, body: Tensor, clearances: Tensor, offset: Tensor) -> Tensor:
        """Build the low level's input, given the subgoal's offset (N, 2) in the robot's frame."""
        offset, body = offset / self.settings.subgoal_range, self._own(body)
        # The second view of the offset resolves the last few centimetres, for stopping.
        near = frames.shorten(5 * offset, 1.0)
        return torch.cat([self.body_scale(body), offset, near, clearances], dim=-1)

    def _own(self, state: Tensor) -> Tensor:
        """A declared drive's state goes on, after the body's, with what it has measured."""
        size = self.parser.body_size
        return state if state.shape[-1] == size else state[..., :size]
