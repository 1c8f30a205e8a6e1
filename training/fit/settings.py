"""What `training fit` may be told, and the settings that follow from the logs."""

import math
from dataclasses import dataclass

from bridge.errors import ForestallError
from training.ites.cost_model import CostModelSettings
from training.ites.settings import ShieldSettings
from training.ites.world_model import WorldModelSettings

_USUAL = ShieldSettings()
_SHORTEST_LOOK = 0.56
"""Seconds."""
_LONGEST = 200


@dataclass(frozen=True)
class FitSettings:
    margin: float = 0.02
    """Metres by which every hazard is taken to be larger."""
    risk_limit: float = _USUAL.risk_limit
    """The highest probability of being in a hazard that still counts as safe."""
    lookahead: int = 0
    """Control periods imagined at each step. By default 14, or 0.56 s if that is more."""
    updates: int = 5000
    """Of each model, however long the logs are."""

    def shield(self, period: float, top_speed: float) -> ShieldSettings:
        """Its coasting is measured later."""
        steps = self.lookahead or max(_USUAL.lookahead, math.ceil(_SHORTEST_LOOK / period - 1e-6))
        if not 4 <= steps <= _LONGEST // 2:
            raise ForestallError(f"--lookahead must be from 4 to {_LONGEST // 2}, and not {steps}")
        share = steps / _USUAL.lookahead
        return ShieldSettings(
            risk_limit=self.risk_limit,
            margin=self.margin,
            lookahead=steps,
            swerve=1,
            reaction=round(share * _USUAL.reaction),
            rest_speed=0.04 * top_speed,
            horizon=min(round(share * _USUAL.horizon), _LONGEST),
        )


@dataclass(frozen=True)
class GuardSettings:
    shield: ShieldSettings
    cost_model: CostModelSettings
    world_model: WorldModelSettings = WorldModelSettings()
