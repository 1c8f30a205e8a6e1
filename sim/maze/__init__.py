"""The Ant and its mazes."""
