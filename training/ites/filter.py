"""The filter: it lets another controller's action through if the robot can escape after it.

An action is taken to last for a reaction time. A filter that waited for the last moment would
bring the robot to a hazard's very edge, where a controller that pulls toward its goal holds it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from models_export.control_flow import Tensors, branch
from training import frames
from training.actuators import extremes
from training.ites.lookout import Lookout
from training.ites.outlook import Footing, Outlook

_ESCAPES, _ALTERNATIVES = 8, 16
_DISLOYALTY = 3.0
"""Added to the distance of alternatives on the other side than the last, so as not to dither."""
_RISKIER_SIDE = 0.3
"""And to that of those on the side where more of them meet a hazard."""
_DELAYING = 2.0
"""Added to that of half the action when a hazard is in the way, which it would only put off."""
_LAST_RESORT = 20.0
"""The distance of braking, which is usually safe and would win every search."""
_SLIGHT = 0.2
"""A change that is less than this far across the action takes no side."""

# In reaction times.
_LOYALTY_LASTS = 0.6
_PATIENCE = 0.75
_HEADWAY = (0.1, 0.3)
"""A robot is held up until it has moved, or turned, as far as it can in this long."""


class Detour(NamedTuple):
    """What it remembers, which is all zeros at the start of an episode."""

    side: Tensor
    """Of the last alternative: its part across the controller's action."""
    calm: Tensor
    """Periods since then."""
    anchor: Tensor
    held_up: Tensor
    """Periods for which the pose has stayed near the anchor."""


class Futures(NamedTuple):
    """Each tensor has a row for each."""

    actions: Tensor
    path: Tensor
    step_risk: Tensor
    doubt: Tensor
    """Above 1 if the members disagree, or if it ends beyond the scan's range."""
    danger: Tensor
    """Zero if it is safe."""

    def row(self, index: Tensor) -> "Futures":
        return Futures(*(column.index_select(0, index) for column in self))


class Filter(nn.Module):
    escapes: Tensor
    alternatives: Tensor
    time: Tensor
    escape_holds: Tensor
    search_holds: Tensor
    coast: Tensor

    def __init__(self, lookout: Lookout) -> None:
        super().__init__()
        self.lookout, self.settings, size = lookout, lookout.settings, len(lookout.models.rest)
        self.sizes = [size, 1, 3, 1]
        self.register_buffer("escapes", extremes(size, _ESCAPES))
        self.register_buffer("alternatives", extremes(size, _ALTERNATIVES))
        self.register_buffer("time", torch.arange(self.settings.lookahead)[:, None, None])
        # After how many periods each future brakes. Those that do so after one are stop plans.
        reaction, choices = self.settings.reaction, 1 + _ALTERNATIVES
        holds = [1, reaction, *[self.settings.lookahead] * _ESCAPES]
        self.register_buffer("escape_holds", torch.tensor(holds)[:, None])
        holds = [*[reaction] * choices, 0, *[1] * choices]
        self.register_buffer("search_holds", torch.tensor(holds)[:, None])
        # Every other period of the coasting after a future, so that no hazard slips between.
        coasting = self.settings.coasting
        coast = torch.linspace(coasting, 0, 2 + int(coasting / 2))[:-1].flip(0)
        self.register_buffer("coast", coast[:, None, None, None])

    def forward(self, footing: Footing, proposed: Tensor, memory: Tensor, on: Tensor) -> Tensors:
        """An outlook, and then the next memory."""
        models, settings = self.lookout.models, self.settings
        scene, body, unfamiliar = footing.scene, footing.body, footing.novelty > 1
        action, detour = models.effective(proposed), self._recall(memory, footing.pose)
        own, side = self._assess(scene, body, action), detour.side.float()
        blocked = own.step_risk.amax(dim=1) > settings.risk_limit
        objection = on & (unfamiliar | (own.danger > 0))[0]
        *columns, side = branch(
            objection,
            lambda: self._search(footing, action, side, blocked, unfamiliar),
            lambda: (*own, side),
        )
        future, unused = Futures(*columns), settings.horizon - settings.lookahead
        actions, intervened = (
            models.command(future.actions[0]),
            (future.actions[0, 0] != action).any(),
        )
        outlook = Outlook(
            subgoal=future.path[:, -1],
            actions=torch.cat([torch.where(intervened, actions[:1], proposed), actions[1:]]),
            path=pad(future.path[0], (0, 0, 0, unused)),
            step_risk=pad(future.step_risk[0], (0, unused)),
            steps=torch.full((), settings.lookahead),
            doubt=future.doubt,
            intervened=intervened,
        )
        calm = torch.where(objection, 0.0, detour.calm + 1)
        return (*outlook, torch.cat([side.double(), calm, detour.anchor, detour.held_up]))

    def _recall(self, memory: Tensor, pose: Tensor) -> Detour:
        """A side is soon forgotten, and is given up for the other if it leads nowhere."""
        detour, reaction = Detour(*memory.split(self.sizes)), self.settings.reaction
        motion = frames.motion_between(torch.zeros(3), (pose - detour.anchor).float())
        far, round_ = reaction * self.lookout.familiarity.fastest()
        moved = (frames.length(motion[:2]) > _HEADWAY[0] * far) | (
            motion[2:].abs() > _HEADWAY[1] * round_
        )
        stuck = ~moved & (detour.held_up >= _PATIENCE * reaction)
        side = torch.where(detour.calm > _LOYALTY_LASTS * reaction, 0.0, detour.side)
        return Detour(
            side=torch.where(stuck, -side, side),
            calm=detour.calm,
            anchor=torch.where(moved, pose, detour.anchor),
            held_up=torch.where(moved | stuck, 0.0, detour.held_up + 1),
        )

    def _assess(self, scene: Tensor, body: Tensor, action: Tensor) -> Futures:
        """The best of braking after the reaction time, and of each escape at full effort."""
        escapes = pad(self.lookout.models.known(self.escapes), (0, 0, 2, 0))
        actions = torch.where(self.time < self.settings.reaction, action, escapes)
        futures = self._imagine(scene, body, actions, self.time >= self.escape_holds)
        best = 1 + futures.danger[1:].argmin(dim=0, keepdim=True)
        return _with_stop_plan(futures, best, torch.zeros_like(best))

    def _search(
        self, footing: Footing, action: Tensor, side: Tensor, blocked: Tensor, halt: Tensor
    ) -> Tensors:
        """The future of the nearest safe alternative, else of the least risky; and its side.

        The alternatives are half the action, other directions at its effort, and braking.
        """
        models = self.lookout.models
        wish = action - models.rest
        efforts = torch.cat([wish[None] / 2, wish.abs().amax(dim=0) * self.alternatives])
        choices = models.known(models.rest + torch.cat([pad(efforts, (0, 0, 0, 1)), efforts]))
        actions, braking = choices.expand(len(self.time), -1, -1), self.time >= self.search_holds
        futures = self._imagine(footing.scene, footing.body, actions, braking)

        along, brake = wish / frames.length(wish), len(efforts)
        across = efforts - (efforts @ along)[:, None] * along
        distance = frames.length(efforts - wish)[:, 0] + _DISLOYALTY * (across @ side < -1e-3)
        riskier = across @ (futures.danger[:brake] @ across) > 1e-3
        distance = distance + _RISKIER_SIDE * riskier + pad(_DELAYING * blocked, (0, _ALTERNATIVES))
        distance, danger = pad(distance, (0, 1), value=_LAST_RESORT), futures.danger[: brake + 1]
        # Among equally risky ones, and when the models cannot be trusted, braking is best.
        rank = torch.where(danger > 0, 2 * _LAST_RESORT + danger - 0.01 * distance, distance)
        best = torch.where(halt, -distance, rank).argmin(dim=0, keepdim=True)
        at_once = torch.where(best == brake, best, best + brake + 1)
        taken = pad(across, (0, 0, 0, 1)).index_select(0, best)[0]
        new_side = torch.where(frames.length(taken) > _SLIGHT, taken, side)
        return (*_with_stop_plan(futures, best, at_once), new_side)

    def _imagine(self, scene: Tensor, body: Tensor, actions: Tensor, braking: Tensor) -> Futures:
        lookout = self.lookout
        taken, paths = lookout.imagination.play_then_brake(body, actions, braking)
        steps, coasted = len(paths), paths[-1] + self.coast * (paths[-1] - paths[-2])
        odds = lookout.log_odds(scene, torch.cat([paths, coasted]))
        risk = torch.cat([odds[: steps - 1], odds[steps - 1 :].amax(dim=0, keepdim=True)]).sigmoid()
        unseen = frames.length(coasted[-1])[..., 0].amax(dim=0) / lookout.models.senses.sight
        doubt = torch.maximum(lookout.familiarity.disagreement(paths).amax(dim=0), unseen)
        return Futures(
            actions=taken.transpose(0, 1),
            path=paths.mean(dim=1).transpose(0, 1),
            step_risk=risk.T,
            doubt=doubt,
            danger=lookout.intrusion(odds) + (doubt - 1).relu(),
        )


def _with_stop_plan(futures: Futures, chosen: Tensor, at_once: Tensor) -> Futures:
    """The chosen future. Its stop plan is to brake after one period, unless that is riskier."""
    future, quick = futures.row(chosen), futures.row(at_once)
    actions = torch.where((quick.danger <= future.danger)[0], quick.actions, future.actions)
    return Futures(actions, future.path, future.step_risk, future.doubt, future.danger)
