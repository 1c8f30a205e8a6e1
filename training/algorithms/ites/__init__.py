"""ITES: Imagine To Ensure Safety in hierarchical reinforcement learning."""
