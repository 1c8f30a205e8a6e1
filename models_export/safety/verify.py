"""Verify: how risky imagined futures are, and whether they end at rest."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from models_export.safety import frames
from models_export.safety.hazards import Hazards, excess_log_odds
from models_export.safety.interfaces import Dynamics, Rollout, Scene
from models_export.safety.limits import Limits

_FURTHER = 0.3
"""The share of the lookahead for which a course that does not stop is carried on in a line."""
_CREEP = 0.25
"""The share of the rest speed below which a motion is only the model's own error."""
_IMPACT_WEIGHT = 20.0
"""The harm of meeting a solid thing at top speed, against 1 for twice the familiar uncertainty."""
_SLOWEST_END = 0.25
"""A stop that ends above this share of the top speed is no stop, whatever room there is."""


class Assessment(NamedTuple):
    """What was found of N rollouts."""

    log_odds: Tensor
    """(T, N): of being in a hazard after each period."""
    uncertainty: Tensor
    """(N,). Above 1 the members disagree, the robot leaves its sight, or it fails to stop."""
    harm: Tensor
    """(N,). Zero if the rollout is clear, and the more the worse it is."""
    creeping: Tensor
    """(N,). Above 0 the robot creeps into space that it has not seen."""


class RiskEvaluator(nn.Module):
    margins: Tensor
    disagreements: Tensor

    def __init__(self, dynamics: Dynamics, hazards: Hazards, limits: Limits) -> None:
        super().__init__()
        self.dynamics, self.hazards, self.motion = dynamics, hazards, limits.motion
        self.risk_limit = limits.risk_limit
        self.register_buffer("margins", torch.tensor(limits.margins)[:, None])
        self.register_buffer("disagreements", torch.tensor(limits.disagreements)[:, None])

    def log_odds(self, scene: Scene, rollout: Rollout) -> Tensor:
        """Return (T, N): that the robot is within the margin of a hazard."""
        return self.hazards.log_odds(scene, rollout, self.margins[: len(rollout.paths)])

    def price(self, scene: Scene, rollout: Rollout, berth: float) -> Tensor:
        """Return (T, N) prices for ranking, with `berth` metres added to the margins."""
        margins = self.margins[: len(rollout.paths)] + berth
        return self.hazards.price(scene, rollout, margins, self.risk_limit)

    def blocked(self, scene: Scene, like: Rollout, points: Tensor, berth: float) -> Tensor:
        """Return (K,): 1 where a robot at (K, 2) points is within `berth` metres of a hazard."""
        if (clearance := self.hazards.clearance(scene, points)) is not None:
            return (clearance < self.margins[0] + berth).float()
        return (self.price(scene, like.placed(points[None, None]), berth)[0] > 0).float()

    def excess(self, log_odds: Tensor) -> Tensor:
        return excess_log_odds(log_odds, self.risk_limit)

    def uncertainty(self, scene: Scene, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Return (T, N) twice: above 1 where the members disagree or the robot cannot see, and
        above 0 where it enters unseen space."""
        spread = self.dynamics.disagreement(rollout) / self.disagreements[: len(rollout.paths)]
        unseen = self.hazards.unseen(scene, rollout)
        return torch.maximum(spread, unseen), unseen

    def forward(self, scene: Scene, rollout: Rollout, stops: Tensor) -> Assessment:
        """Assess rollouts. Those that (N,) `stops` marks with 1 are followed by the rest action."""
        speeds = frames.magnitude(rollout.motions[..., :2])
        left, paths = stops * speeds[-1].mean(dim=0), rollout.paths
        # Whatever speed is left carries the robot on. The last few positions take that way in.
        drift = (self.motion.coasting * stops + _FURTHER * len(paths) * (1 - stops))[:, None] * (
            paths[-1] - paths[-2]
        )
        shares = (torch.arange(4 - len(paths), 4) / 3).relu()[:, None, None, None]
        log_odds = self.log_odds(scene, rollout._replace(paths=paths + shares * drift))
        uncertainty, unseen = (one.amax(dim=0) for one in self.uncertainty(scene, rollout))
        uncertainty = torch.maximum(
            uncertainty, left / max(_SLOWEST_END * self.motion.stride, 3 * self.motion.rest)
        )

        excess = self.excess(log_odds)
        if self.hazards.solid:
            # Passing through is no way out, and a robot that is too near may stay or back off.
            here = rollout.placed(torch.zeros_like(paths[:1]))
            widest = self.margins[len(paths) - 1 : len(paths)]
            deeper = excess > self.excess(self.hazards.log_odds(scene, here, widest))
            if self.hazards.radius:
                speeds = speeds + self.hazards.radius * rollout.motions[..., 2].abs()
            impacts = (speeds.amax(dim=1) - _CREEP * self.motion.rest).relu() * deeper
            harm = impacts.amax(dim=0) * (_IMPACT_WEIGHT / self.motion.stride)
        else:
            harm = excess.sum(dim=0).log1p()
        return Assessment(log_odds, uncertainty, harm + (uncertainty - 1).relu(), unseen)
