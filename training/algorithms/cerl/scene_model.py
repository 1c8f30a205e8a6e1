"""A world model that learns how a scene changes, and leaves its geometry to arithmetic.

A small RSSM is slow to learn that everything round a robot turns and passes together. So this one
infers only the body and the change. The scene is carried beside it, and every network sees that.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from models_export.reckoning.reckoner import THINGS
from sim.task import Task
from training.algorithms.cerl.codecs import Vectors, field_weights, is_scan
from training.algorithms.cerl.ensemble import EVERY
from training.algorithms.cerl.scenes import Scenes
from training.algorithms.cerl.settings import ModelSettings
from training.algorithms.cerl.world_model import WorldModel


class Changes(Vectors):
    """Its reading is the body's sensors, the change and the scene. It models the first two."""

    def __init__(
        self, task: Task, body: tuple[str, ...], scenes: Scenes, settings: ModelSettings
    ) -> None:
        turn, new, strides = scenes.change_sizes
        motion = settings.speed_emphasis
        change = [[motion] * turn, [1.0] * new, [motion] * strides]
        super().__init__(
            [*(field_weights(task, name, settings) for name in body), *change], settings
        )
        self.fields, self._change = (*body, "pose", "goal", THINGS), sum(scenes.change_sizes)

    def change(self, state: Tensor) -> Tensor:
        """Return the change that led to an RSSM's state, in metres and radians."""
        gain = self.scale.gain * self.emphasis
        features = self.decode(state) * torch.where(gain > 0, 1 / gain, 0.0) + self.scale.mean
        return features[:, -self._change :]

    def _features(self, reading: Tensor) -> Tensor:
        return reading[:, : len(self.emphasis)]


class SceneModel(WorldModel):
    """Its context is the view of the scene, and then the scene itself."""

    codec: Changes

    def __init__(self, task: Task, sensors: tuple[str, ...], settings: ModelSettings) -> None:
        """`task` is a reckoned one, and `sensors` are the fields of it that matter."""
        scenes = Scenes.of(task, sensors, settings.scan_reach)
        body = tuple(name for name in sensors if not is_scan(task, name))
        codec = Changes(task, body, scenes, settings)
        super().__init__(task, codec, settings, scenes.view_size, scenes.size)
        self.scenes, self._body = scenes, body

    def read(self, observation: Mapping[str, Tensor], before: Tensor) -> Tensor:
        scene = self.scenes.read(observation)
        body = (observation[name].flatten(1).float() for name in self._body)
        return torch.cat([*body, self.scenes.change(self._scene(before), scene), scene], dim=1)

    def context(self, reading: Tensor) -> Tensor:
        scene = self._scene(reading)
        return torch.cat([self.scenes.view(scene), scene], dim=1)

    def imagine(
        self, state: Tensor, action: Tensor, which: slice = EVERY, noise: Tensor | None = None
    ) -> Tensor:
        latent = self.rssm.imagine(state, action, which, noise)
        change = self.codec.change(latent.flatten(0, 1))
        scene = self.scenes.after(self._scene(state.flatten(0, 1)), change)
        return torch.cat([latent, self.context(scene).unflatten(0, latent.shape[:2])], dim=-1)

    def _scene(self, rows: Tensor) -> Tensor:
        return rows[:, -self.scenes.size :]
