"""A training run: its folder, its loop, its curves and its migrations."""
