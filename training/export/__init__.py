"""From a run's weights to a calibrated and verified policy file."""
