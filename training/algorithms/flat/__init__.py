"""The flat Lagrangian baselines: one policy, with no subgoals and no shield."""
