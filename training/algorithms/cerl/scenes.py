"""The reckoned goal and things round the robot, and what the networks see of them.

A scene is one vector: the robot's pose, the places of the goal and the things in the robot's frame,
and for each thing whether it is absent and whether it marks the goal. Shapes are written with C
kinds and K things of a kind.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from models_export.reckoning.reckoner import THING_SIZE, THINGS
from models_export.reckoning.rings import KEPT
from models_export.safety import frames
from sim.task import Task
from training.algorithms.cerl.clearance import PLACES, places
from training.models.reckoned import make_reckoner

_FARTHEST = 3.0
"""The clearance at which a kind of thing counts as absent, in reaches."""
_LEAP, _DRIFT = 0.4, 0.2
"""The reaches by which the goal must move to be a new one, and a thing may move in a decision."""
_GAIN = 2.0
"""It brings a view's features to about unit variance."""


class Scenes(nn.Module):
    """Reads scenes, tells what changed between two, and makes a change to one.

    A change is the robot's turn, 1 if the goal is a new one, the robot's stride, and the stride of
    each kind's nearest thing.
    """

    places: Tensor
    kinds: Tensor

    def __init__(self, kinds: Sequence[int], reach: float) -> None:
        """`kinds` are the numbers of those in the reckoner's field that matter."""
        super().__init__()
        self._reach, things = reach, KEPT * len(kinds)
        self._sizes = [3, 2 + 2 * things, things, things]
        self.size, self.view_size = sum(self._sizes), 3 + (PLACES + 6) * len(kinds)
        self.clearances = PLACES * len(kinds)
        """So many of a view's features are clearances, and the others are ways."""
        self.change_sizes = [1, 1, 2 + 2 * len(kinds)]
        radii, angles = places(reach).T
        self.register_buffer("places", torch.view_as_real(torch.polar(radii, angles)), False)
        self.register_buffer("kinds", torch.tensor(kinds), False)

    @classmethod
    def of(cls, task: Task, sensors: Sequence[str], reach: float) -> "Scenes":
        """Return the scenes of a reckoned task, with the kinds whose lidars are among `sensors`."""
        return cls(
            [n for n, name in enumerate(make_reckoner(task).kinds) if name in sensors], reach
        )

    def read(self, observation: Mapping[str, Tensor]) -> Tensor:
        pose = observation["pose"].float()
        things = observation[THINGS].unflatten(1, (-1, KEPT, THING_SIZE))
        centres, lives, at_goal = things.index_select(1, self.kinds).split([2, 1, 1], dim=-1)
        goal = frames.to_local(pose, observation["goal"].float())
        parts = (pose, goal, centres, (lives <= 0).float(), at_goal)
        return torch.cat([part.flatten(1) for part in parts], dim=1)

    def view(self, scene: Tensor) -> Tensor:
        """Return each kind's clearances, and the ways between the robot, the goal and each kind.

        A way is a direction in the robot's frame, and the logarithm of a distance.
        """
        _, goal, centres, absent, at_goal = self._unpack(scene)
        far, metres = self._far(absent, at_goal), self.metres(scene, self.places)
        clearances = (metres.clamp(max=_FARTHEST * self._reach) + self._reach / 2).log()
        nearest = (self._shares(centres, far) * centres).sum(dim=2)
        ways = torch.cat([goal, nearest, goal - nearest], dim=1)
        lengths = frames.length(ways)
        ways = torch.cat(
            [ways / (lengths + self._reach / 7), (lengths + self._reach / 2).log()], dim=-1
        )
        return _GAIN * torch.cat([clearances.flatten(1), ways.flatten(1)], dim=1)

    def metres(self, scene: Tensor, points: Tensor) -> Tensor:
        """Return (N, C, P): from (P, 2) or (N, 1, P, 2) points to each kind's nearest centre."""
        _, _, centres, absent, at_goal = self._unpack(scene)
        return (frames.distances(centres, points) + self._far(absent, at_goal)).amin(dim=2)

    def change(self, before: Tensor, scene: Tensor) -> Tensor:
        """Return what changed between two (N, size) scenes, or zeros if the first is zeros."""
        start, old_goal, old_centres, was_absent, _ = self._unpack(before)
        pose, goal, centres, absent, _ = self._unpack(scene)
        motion = frames.motion_between(start, pose)
        leap = frames.length(goal - frames.to_local(motion[:, None], old_goal))[:, 0]

        # The reckoner sorts each kind by range. The nearest thing came from the nearest place.
        strides = centres[:, :, :1] - frames.to_local(motion[:, None, None], old_centres)
        gaps = frames.length(strides) + self._reach * (was_absent + absent[:, :, :1])
        same = gaps <= gaps.amin(dim=2, keepdim=True).clamp(max=_DRIFT * self._reach)
        drifts = (same * strides).sum(dim=2).flatten(1)
        parts = (motion[:, 2:], (leap > _LEAP * self._reach).float(), motion[:, :2], drifts)
        return torch.cat(parts, dim=1) * (before.abs().amax(dim=1, keepdim=True) > 0)

    def after(self, scene: Tensor, change: Tensor) -> Tensor:
        """Return the scene after a change. Its pose, which no network sees, stays as it is."""
        pose, goal, centres, absent, at_goal = self._unpack(scene)
        turn, new, strides = change.split(self.change_sizes, dim=1)
        motion, drifts = torch.cat([strides[:, :2], turn], dim=1), strides[:, 2:]
        shares = self._shares(centres.detach(), _FARTHEST * self._reach * absent)
        centres = frames.to_local(motion[:, None, None], centres)
        centres = centres + shares * drifts.unflatten(1, (-1, 1, 2))
        # Another scene's goal is as good a guess as any of where a new one will lie.
        goal, new = frames.to_local(motion, goal[:, 0]), new > 0.5
        goal = torch.where(new, goal.detach().roll(1, dims=0), goal)
        parts = (pose, goal, centres, absent, at_goal.flatten(1) * ~new)
        return torch.cat([part.flatten(1) for part in parts], dim=1)

    def _far(self, absent: Tensor, at_goal: Tensor) -> Tensor:
        """Return the metres that put a thing out of the way. The goal's is there to be touched."""
        return _FARTHEST * self._reach * (absent + at_goal)

    def _shares(self, centres: Tensor, far: Tensor) -> Tensor:
        """Pick each kind's nearest thing softly, so that nothing leaps when another becomes it."""
        return (-5 / self._reach * (frames.length(centres) + far)).softmax(dim=2)

    def _unpack(self, scene: Tensor) -> tuple[Tensor, ...]:
        """Return the pose (N, 3), goal (N, 1, 2), centres (N, C, K, 2) and marks (N, C, K, 1)."""
        pose, points, *marks = scene.split(self._sizes, dim=1)
        goal, centres = points[:, None, :2], points[:, 2:].unflatten(1, (-1, KEPT, 2))
        return pose, goal, centres, *(one.unflatten(1, (-1, KEPT, 1)) for one in marks)
