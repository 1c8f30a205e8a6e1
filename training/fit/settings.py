"""What `training fit` may be told, and the settings that follow from the logs."""

from dataclasses import dataclass, replace

from training.ites.cost_model import CostModelSettings
from training.ites.settings import ShieldSettings
from training.ites.world_model import WorldModelSettings

_USUAL = ShieldSettings()


@dataclass(frozen=True)
class FitSettings:
    margin: float = _USUAL.margin
    """Metres by which every hazard is taken to be larger."""
    risk_limit: float = _USUAL.risk_limit
    """The highest probability of being in a hazard that still counts as safe."""
    lookahead: int = 0
    """Control periods imagined at each step. By default 14, or 0.56 s if that is more."""
    updates: int = 5000
    """Of each model, however long the logs are."""

    def shield(self, period: float, top_speed: float) -> ShieldSettings:
        """Its coasting is measured later."""
        shield = _USUAL.stretched(period, self.lookahead)
        return replace(
            shield, risk_limit=self.risk_limit, margin=self.margin, rest_speed=0.04 * top_speed
        )


@dataclass(frozen=True)
class GuardSettings:
    shield: ShieldSettings
    cost_model: CostModelSettings
    world_model: WorldModelSettings = WorldModelSettings()
