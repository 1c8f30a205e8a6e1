"""How planar models learn from whole rounds of another policy's episodes."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from models_export.safety import frames
from training.models.cost_model import CostModelLearner, CostModelSettings
from training.models.planar import PlanarModels
from training.models.world_model import WorldModelLearner, WorldModelSettings
from training.rl.replay import Replay
from training.rl.vec_env import Outcome

Trail = Sequence[tuple[Tensor, Outcome]]
"""For each decision of a round, the (robots, A) normalised actions and what followed them."""

_STEPS = 300_000
_STILL = 1e-4
"""Metres, or radians, in a decision."""


class PlanarLearner(nn.Module):
    def __init__(
        self, models: PlanarModels, solid: bool, motion: WorldModelSettings, cost: CostModelSettings
    ) -> None:
        super().__init__()
        self.models, self._solid, body = models, solid, models.parser.body_size
        self.world_model = WorldModelLearner(models.world_model, motion)
        self.cost_model = CostModelLearner(models.cost_model, cost)
        sizes = {"body": body, "action": len(models.rest), "motion": 3, "next_body": body}
        self.steps = Replay(_STEPS, sizes)

    def add_round(self, first: Mapping[str, Tensor], trail: Trail) -> None:
        parser, actions = self.models.parser, torch.stack([action for action, _ in trail])
        seen = stack_observations(first, trail)
        cost, unsafe, live = (
            torch.stack([getattr(one, name) for _, one in trail])
            for name in ("cost", "unsafe", "live")
        )
        bodies, poses, views = parser.body(seen), parser.pose(seen), parser.view(seen)
        for robot, on in enumerate(live.T):
            self.cost_model.add_episode(
                poses[1:][on, robot], views[1:][on, robot], unsafe[on, robot]
            )

        motions = frames.motion_between(poses[:-1], poses[1:])
        # Parked robots would fill the replay with one state.
        moving = (actions != self.models.rest).any(dim=-1) | (motions.abs() > _STILL).any(dim=-1)
        free = live & moving & ~parser.is_near(views[:-1]) & ~(self._solid & (cost > 0))
        columns = {
            "body": bodies[:-1],
            "action": actions,
            "motion": motions,
            "next_body": bodies[1:],
        }
        self.steps.add(**{name: rows[free] for name, rows in columns.items()})

    def fit(self, *, pretrain: bool) -> Tensor:
        """Fit the motion and return its held-out error. Only pretraining fits hazards too."""
        steps = self.steps.everything()
        if pretrain:
            self.models.body_scale.fit(steps["body"])
            self.cost_model.pretrain()
        return self.world_model.fit(steps, pretrain=pretrain).motion_error

    def update(self) -> None:
        if len(self.cost_model.pairs):
            self.cost_model.update()


def stack_observations(first: Mapping[str, Tensor], trail: Trail) -> dict[str, Tensor]:
    """Return each field as (decisions + 1, robots, ...)."""
    observations = [first, *(outcome.observation for _, outcome in trail)]
    return {name: torch.stack([one[name] for one in observations]) for name in first}
