"""Networks and optimisers that know nothing of reinforcement learning."""
