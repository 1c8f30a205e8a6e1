"""What the world model reads of a reckoned goal and things, which move smoothly as bins do not."""

from collections.abc import Mapping

import torch
from torch import Tensor

from models_export.reckoning.reckoner import THING_SIZE, THINGS
from models_export.reckoning.rings import KEPT
from models_export.safety import frames
from sim.task import Task
from training.algorithms.cerl.clearance import places
from training.algorithms.cerl.codecs import Vectors, field_weights, is_scan
from training.algorithms.cerl.settings import ModelSettings
from training.models.reckoned import make_reckoner

_GOAL_EMPHASIS = 4.0
"""Against a clearance's. The goal has only three features, and they decide the reward."""
_FARTHEST = 3.0
"""The clearance at which a kind of thing counts as absent, in reaches."""


class Things(Vectors):
    """Reads the body, the way to the goal, and each kind's clearances and its way to the goal.

    A way is a direction in the robot's frame, and the logarithm of a distance.
    """

    places: Tensor
    kinds: Tensor

    def __init__(self, task: Task, sensors: tuple[str, ...], settings: ModelSettings) -> None:
        """`task` is a reckoned one, and `sensors` are the fields of it that matter."""
        body = tuple(name for name in sensors if not is_scan(task, name))
        kinds = make_reckoner(task).kinds
        rings = [name for name in kinds if name in sensors]
        way = [[settings.scan_emphasis] * 2, [settings.scan_emphasis]]
        super().__init__(
            [
                *(field_weights(task, name, settings) for name in (*body, *rings)),
                *([_GOAL_EMPHASIS * weight for weight in group] for group in way),
                *(way * 2 * len(rings)),
            ],
            settings,
        )
        self.fields, self._body = (*body, "pose", "goal", THINGS), body
        self._reach, (radii, angles) = settings.scan_reach, places(settings.scan_reach).T
        self.register_buffer(
            "places", torch.view_as_real(radii * (1j * angles).exp()).clone(), False
        )
        self.register_buffer("kinds", torch.tensor([kinds.index(name) for name in rings]), False)

    def read(self, observation: Mapping[str, Tensor]) -> Tensor:
        goal = frames.to_local(observation["pose"].float(), observation["goal"].float())[:, None]
        things = (
            observation[THINGS].unflatten(1, (-1, KEPT, THING_SIZE)).index_select(1, self.kinds)
        )
        centres, lives, at_goal = things.split([2, 1, 1], dim=-1)
        # The thing that marks the goal is there to be touched.
        absent = _FARTHEST * self._reach * ((lives <= 0) | (at_goal > 0))
        metres = (frames.distances(centres, self.places) + absent).amin(dim=2)
        clearances = (metres.clamp(max=_FARTHEST * self._reach) + self._reach / 2).log()

        # A soft minimum, so that nothing leaps when another thing becomes the nearest.
        shares = (-3 / self._reach * (frames.length(centres) + 3 * absent)).softmax(dim=2)
        nearest = (shares * centres).sum(dim=2)
        ways = torch.cat([goal, nearest, goal - nearest], dim=1)
        lengths = frames.length(ways)
        ways = torch.cat(
            [ways / (lengths + self._reach / 7), (lengths + self._reach / 2).log()], -1
        )
        body = (observation[name].flatten(1).float() for name in self._body)
        return torch.cat([*body, clearances.flatten(1), ways.flatten(1)], dim=1)
