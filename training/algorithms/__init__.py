"""Every algorithm by name. A variant is a family of parts with other settings."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NamedTuple

from torch import nn

from bridge.errors import ForestallError
from sim import plugins
from sim.task import Task
from training.algorithms.cerl import agent as cerl_agent
from training.algorithms.cerl import learner as cerl_learner
from training.algorithms.cerl import presets as cerl_presets
from training.algorithms.cerl import serving as cerl_serving
from training.algorithms.flat import agent as flat_agent
from training.algorithms.flat import graph as flat_graph
from training.algorithms.flat import learner as flat_learner
from training.algorithms.flat import settings as flat_settings
from training.algorithms.flat.mbppo_lag import FeelingAgent, MBPPOLagLearner
from training.algorithms.flat.ppo_lag import PPOLagLearner
from training.algorithms.ites import agent as ites_agent
from training.algorithms.ites import presets as ites_presets
from training.algorithms.ites import serving as ites_serving
from training.algorithms.ites.learner import ITESLearner
from training.export.servable import Servable
from training.rl.learner import Learner, Schedule

Preset = Literal["default", "paper"]


def _unchanged(settings: Any, task: Task, preset: Preset) -> Any:
    return settings


class Family(NamedTuple):
    """The factories of an algorithm family. Each uses the family's own settings or agent type."""

    preset: Callable[[Task, Preset], Any]
    agent: Callable[[Task, Any], nn.Module]
    learner: Callable[[Task, Any], Learner]
    servable: Callable[[Task, Any], Servable]
    from_pixels: Callable[[Any, Task, Preset], Any] = _unchanged
    """Changes a preset for a camera, if the family can learn from one."""
    from_sensors: Callable[[Any, Task, Preset], Any] = _unchanged
    """Changes a preset for the standard sensors, if the family usually reads more."""


class Algorithm(NamedTuple):
    family: Family
    variant: Callable[[Any], Schedule] = replace

    def settings(self, task: Task, preset: Preset = "default", observe: str = "") -> Schedule:
        settings = self.family.preset(task, preset)
        settings = replace(settings, environments=min(settings.environments, task.most_copies))
        forms = {"pixels": self.family.from_pixels, "sensors": self.family.from_sensors}
        return self.variant(forms.get(observe, _unchanged)(settings, task, preset))

    def learner(self, task: Task, settings: Schedule) -> Learner:
        return self.family.learner(task, self.family.agent(task, settings))


def _flat_preset(task: Task, preset: Preset) -> flat_settings.FlatSettings:
    peer = ites_presets.preset(task, preset)
    return flat_settings.like(peer, peer.low, peer.high, peer.lagrangian)


ITES = Family(
    ites_presets.preset,
    ites_agent.Agent,
    ITESLearner,
    ites_serving.servable,
    from_sensors=ites_presets.from_sensors,
)
FLAT = Family(_flat_preset, flat_agent.FlatAgent, flat_learner.FlatLearner, flat_graph.servable)
PPO = FLAT._replace(
    preset=lambda task, name: flat_settings.on_policy(_flat_preset(task, name)),
    learner=PPOLagLearner,
)
MBPPO = PPO._replace(
    preset=lambda task, name: flat_settings.model_based(PPO.preset(task, name)),
    agent=FeelingAgent,
    learner=MBPPOLagLearner,
)
CERL = Family(
    cerl_presets.preset,
    cerl_agent.Agent,
    cerl_learner.CERLLearner,
    cerl_serving.servable,
    cerl_presets.from_pixels,
)

ALGORITHMS = {
    "ites": Algorithm(ITES),
    "hrac": Algorithm(ITES, ites_presets.hrac),
    "hrac-lag": Algorithm(ITES, ites_presets.hrac_lag),
    "hrac-safe-subgoals": Algorithm(ITES, ites_presets.hrac_safe_subgoals),
    "hrac-safe-controller": Algorithm(ITES, ites_presets.hrac_safe_controller),
    "td3-lag": Algorithm(FLAT),
    "sac-lag": Algorithm(FLAT, flat_settings.sac),
    "ppo-lag": Algorithm(PPO),
    "mbppo-lag": Algorithm(MBPPO),
    "cerl": Algorithm(CERL),
    "cerl-penalty": Algorithm(CERL, cerl_presets.fixed_penalty),
    "cerl-mean": Algorithm(CERL, cerl_presets.members_mean),
    "lambda": Algorithm(CERL, cerl_presets.lambda_),
}


@cache
def find_algorithm(name: str) -> Algorithm:
    if plugins.is_plugin(name):
        return plugins.make(name, Algorithm, "a training.algorithms.Algorithm")
    if name not in ALGORITHMS:
        raise ForestallError(
            f"unknown algorithm {name!r}; choose from {', '.join(ALGORITHMS)}, "
            "or my_package.module:make_agent"
        )
    return ALGORITHMS[name]
