"""The planar models of CERL's shield, and how they learn from its episodes. The actor uses none."""

from collections.abc import Mapping

import torch
from torch import Tensor

from models_export.safety import frames
from sim.task import Task
from training.algorithms.cerl.settings import CERLSettings, ModelSettings
from training.models.cost_model import CostModelSettings
from training.models.planar import PlanarModels
from training.models.planar_learner import PlanarLearner, Trail, stack_observations
from training.models.world_model import WorldModelSettings

_WORLD_MODEL = WorldModelSettings(pretrain_epochs=200.0, epochs=0.3)
_COST_MODEL = CostModelSettings(updates_per_decision=0.02)
_AGREEING, _TOLERANCE = 0.7, 0.05
"""The actor is taken to head for the goal if this share of its progress is paid at one rate, within
that tolerance. The rest may have a bonus, or a goal that is out of sight."""


class ShieldModels(PlanarModels):
    seeks_goal: Tensor
    """Whether the reward is for the robot's own progress to the goal, as a pushed box's is not."""

    def __init__(self, task: Task, settings: CERLSettings) -> None:
        scale = settings.model.scan_reach / ModelSettings().scan_reach
        super().__init__(task, _WORLD_MODEL, _COST_MODEL, reach=scale)
        self.register_buffer("seeks_goal", torch.tensor(False))


class ShieldLearner(PlanarLearner):
    models: ShieldModels
    rate = _COST_MODEL.updates_per_decision

    def __init__(self, models: ShieldModels, task: Task) -> None:
        super().__init__(models, task.solid, _WORLD_MODEL, _COST_MODEL)

    def add_round(self, first: Mapping[str, Tensor], trail: Trail) -> None:
        super().add_round(first, trail)
        if self.models.parser.sees_things:
            seen, rewards = stack_observations(first, trail), [one.reward for _, one in trail]
            goals, places = seen["goal"][:-1], seen["pose"][..., :2]
            progress = frames.magnitude(goals - places[:-1]) - frames.magnitude(goals - places[1:])
            rates = (torch.stack(rewards) / progress).nan_to_num()
            usual = rates[progress.abs() > progress.abs().mean()].median()
            agreeing = progress.abs()[(rates - usual).abs() < _TOLERANCE * usual]
            self.models.seeks_goal.copy_(agreeing.sum() > _AGREEING * progress.abs().sum())
