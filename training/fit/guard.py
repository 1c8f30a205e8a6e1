"""A guard: ITES's models with a brake of their own, and the filter as its whole policy file."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from bridge.step import Shield as Mode
from models_export.control_flow import Tensors, branch
from runtime.signature import SHIELD_CODES, Query
from sim.task import Description
from training.fit.settings import GuardSettings
from training.ites.filter import Filter
from training.ites.lookout import Lookout
from training.ites.models import Models
from training.ites.outlook import Outlook, check, find_footing, outputs, proposed_paths
from training.networks import mlp

_ON, _FILTER = SHIELD_CODES[Mode.ON], int(Query.FILTER)
_STRAY = 0.2
"""How far beyond the logged actions one is still familiar, where they span -1 to 1."""


class Guard(Models):
    least_logged: Tensor
    most_logged: Tensor
    """Of each action. The models know nothing beyond."""

    def __init__(self, description: Description, settings: GuardSettings, reach: float) -> None:
        super().__init__(description, settings, reach)
        for name in ("least_logged", "most_logged"):
            self.register_buffer(name, self.rest.clone())
        self.braking = mlp([self.senses.body_size, 32, 32, len(self.rest)])

    def brake(self, body: Tensor) -> Tensor:
        least, most = self.least_logged, self.most_logged
        return least + (most - least) * self.braking(self.body_scale(body)).sigmoid()

    def known(self, actions: Tensor) -> Tensor:
        return actions.clamp(self.least_logged, self.most_logged)


class GuardGraph(nn.Module):
    def __init__(self, guard: Guard) -> None:
        super().__init__()
        self.guard, self.lookout = guard, Lookout(guard)
        self.filter = Filter(self.lookout)

    def forward(self, feed: Mapping[str, Tensor]) -> Tensors:
        lookout, filtering, state = self.lookout, feed["query"] == _FILTER, feed["state"]
        steps = torch.where(filtering, 1, feed["proposed_steps"])
        actions = self.guard.effective(feed["proposed_actions"])
        asked = torch.arange(len(actions))[:, None] < steps
        stray = torch.where(asked, (actions - self.guard.known(actions)).abs(), 0.0).max() / _STRAY
        footing = find_footing(lookout, feed)
        footing = footing._replace(novelty=torch.maximum(footing.novelty, stray))

        def check_actions() -> Tensors:
            paths = proposed_paths(lookout, footing.body, feed)
            return (*check(lookout, footing.scene, paths, paths.mean(dim=1)[:, 0], steps), state)

        *outlook, next_state = branch(
            filtering,
            lambda: self.filter(footing, feed["proposed_actions"][0], state, feed["shield"] == _ON),
            check_actions,
        )
        never = torch.zeros((), dtype=torch.bool)
        return outputs(lookout, footing, Outlook(*outlook), never, next_state)
