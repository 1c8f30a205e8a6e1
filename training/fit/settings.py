"""What `training fit` may be told."""

from dataclasses import dataclass

from models_export.safety.settings import ShieldSettings


@dataclass(frozen=True)
class FitSettings(ShieldSettings):
    updates: int = 5000
    """Gradient steps for each model, however long the logs are."""
