"""Every algorithm by name. A variant is a family of parts with other settings."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from torch import nn

from bridge.errors import ForestallError
from sim.task import Task
from training.flat import agent as flat_agent
from training.flat import graph as flat_graph
from training.flat import learner as flat_learner
from training.flat import settings as flat
from training.ites import agent as ites_agent
from training.ites import learner as ites_learner
from training.ites import presets as ites
from training.ites import serving as ites_serving
from training.learner import Learner, Schedule
from training.servable import Servable

Preset = Literal["default", "paper"]


class Family(NamedTuple):
    """Each takes the family's own kind of settings or agent."""

    preset: Callable[[Task, Preset], Any]
    agent: Callable[[Task, Any], nn.Module]
    learner: Callable[[Task, Any], Learner]
    servable: Callable[[Task, Any], Servable]


class Algorithm(NamedTuple):
    family: Family
    variant: Callable[[Any], Schedule] = replace

    def settings(self, task: Task, preset: Preset = "default") -> Schedule:
        return self.variant(self.family.preset(task, preset))

    def learner(self, task: Task, settings: Schedule) -> Learner:
        return self.family.learner(task, self.family.agent(task, settings))


_ITES = Family(ites.preset, ites_agent.Agent, ites_learner.ITESLearner, ites_serving.servable)
_FLAT = Family(flat.preset, flat_agent.FlatAgent, flat_learner.FlatLearner, flat_graph.servable)

ALGORITHMS = {
    "ites": Algorithm(_ITES),
    "hrac": Algorithm(_ITES, ites.hrac),
    "hrac-lag": Algorithm(_ITES, ites.hrac_lag),
    "hrac-safe-subgoals": Algorithm(_ITES, ites.hrac_safe_subgoals),
    "hrac-safe-controller": Algorithm(_ITES, ites.hrac_safe_controller),
    "td3-lag": Algorithm(_FLAT),
    "sac-lag": Algorithm(_FLAT, flat.sac),
}


def find_algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise ForestallError(f"unknown algorithm {name!r}; choose from {', '.join(ALGORITHMS)}")
    return ALGORITHMS[name]
