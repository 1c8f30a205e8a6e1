"""Tasks, and simulators that act as robots."""
