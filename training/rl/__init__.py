"""The parts of reinforcement learning that several algorithms share."""
