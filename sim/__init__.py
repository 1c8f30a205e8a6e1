"""Tasks, and simulators that act as robots."""

from sim.adapters.own_task import describe
from sim.task import Task

__all__ = ["Task", "describe"]
