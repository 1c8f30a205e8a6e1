"""Safe reinforcement learning algorithms and their runs."""
