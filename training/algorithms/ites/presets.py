"""ITES's presets, and the paper's ablations and hierarchical baselines as changes to them.

As in the paper's Table 4, each preset has one form for a robot on wheels, and one for a maze:
for a robot that can fall, and has no scan.
"""

from dataclasses import replace
from typing import Any

from models_export.safety.settings import ShieldSettings
from sim.planar.world import hall_scale
from sim.task import Task
from training.algorithms.ites.adjacency import AdjacencySettings
from training.algorithms.ites.settings import (
    ExplorationSettings,
    ITESSettings,
    SafetySettings,
)
from training.models.cost_model import CostModelSettings
from training.models.map_model import MAP_MODEL
from training.models.world_model import WorldModelSettings
from training.rl.actor_critic import ActorCriticSettings
from training.rl.lagrangian import LagrangianSettings

_ROBOT_SECONDS = 51_200
"""The simulated seconds of training in the default preset, for tasks other than mazes."""

_MAZE = ITESSettings(
    total_steps=960_000,
    warm_start_steps=32_000,
    random_hold=1,
    subgoal_period=10,
    subgoal_range=5.0,
    hindsight=0.7,
    practice=0.5,
    fall_penalty=3.0,
    low_feelers=(1.5,),
    high_feelers=(2.0,),
    low=ActorCriticSettings(
        hidden=(128, 128),
        discount=0.97,
        reward_scale=3.0,
        updates_per_decision=1 / 16,
        exploration_noise=0.15,
        replay_size=400_000,
    ),
    high=ActorCriticSettings(
        hidden=(128, 128),
        discount=0.996,
        reward_scale=0.005,
        updates_per_decision=1 / 64,
        exploration_noise=0.3,
        actor_lr=3e-4,
        soft_update_rate=0.03,
        saturation_weight=0.02,
        replay_size=60_000,
    ),
    safety=SafetySettings(
        subgoal_weight=0.1,
        imagination_weight=0.02,
        imagination_batch=32,
        imagination_period=8,
        edge_softness=0.3,
        cost_penalty=50.0,
    ),
    lagrangian=LagrangianSettings(cost_scale=0.02),
    guard=ExplorationSettings(period=5, penalty=50.0),
    shield=ShieldSettings(margin=0.2, lookahead_seconds=1.0),
    adjacency=AdjacencySettings(weight=1.0, cell=1.0),
    world_model=WorldModelSettings(hidden=(128, 128), pretrain_epochs=10.0, epochs=0.25),
    cost_model=MAP_MODEL,
)

# Table 4's SafetyGym column. The authors' code gives what the table leaves out.
_PAPER_LOW = ActorCriticSettings(
    hidden=(300, 300),
    discount=0.95,
    reward_scale=20.0,  # Progress / (1 - discount) has the paper's action values, up to an offset.
    updates_per_decision=1.0,
    exploration_noise=1.0,
    target_noise=0.2,
    target_noise_clip=0.5,
    actor_lr=1e-4,
    critic_lr=1e-3,
    critic_weight_decay=1e-4,
    actor_delay=1,
    saturation_weight=0.0,
    soft_update_rate=0.005,
    batch_size=128,
    replay_size=200_000,
)

_PAPER = ITESSettings(
    total_steps=8_000_000,
    environments=20,  # The world model trains after every 20 episodes.
    warm_start_steps=30_000,
    final_rate=1.0,
    subgoal_period=10,
    subgoal_range=5.0,
    relabel=False,
    low=_PAPER_LOW,
    high=replace(
        _PAPER_LOW,
        discount=0.99 ** (1 / 10),
        reward_scale=100.0,
        updates_per_decision=0.2,
        exploration_noise=1.0 / 5,
        target_noise=0.2 / 5,
        target_noise_clip=0.5 / 5,
    ),
    safety=SafetySettings(
        subgoal_weight=10.0,
        subgoal_points=1,
        imagination_weight=0.001,
        imagination_steps=10,
        edge_softness=0.0,
        cost_penalty=0.0,
    ),
    guard=ExplorationSettings(active=False),
    adjacency=AdjacencySettings(
        weight=20.0,
        span=10,
        cell=1.0,
        hidden=(128, 128, 128),
        embedding=32,
        lr=2e-4,
        batch_size=64,
        fit_every=50_000,
        epochs=25,
        max_updates=1_000_000,
    ),
    world_model=WorldModelSettings(
        members=8, elites=6, hidden=(200,) * 4, lr=1e-3, pretrain_epochs=100.0, epochs=1.0
    ),
    cost_model=CostModelSettings(
        hidden=(300, 300),
        lr=1e-3,
        weight_decay=1e-4,
        batch_size=512,
        replay_size=1_000_000,
        pretrain_epochs=100.0,
        updates_per_decision=1.0,
        occlusion=0.0,
        unsafe_pairs=250,
        safe_ratio=1,
        near_share=0.0,
        pair_span=500,
    ),
)

# Table 4's SafeAntMaze column.
_PAPER_MAZE = replace(
    _PAPER,
    total_steps=4_000_000,
    warm_start_steps=10_000,
    random_hold=1,
    subgoal_period=20,
    subgoal_range=10.0,
    low_feelers=_MAZE.low_feelers,
    high_feelers=_MAZE.high_feelers,
    low=replace(
        _PAPER_LOW, exploration_noise=1 / 30, target_noise=0.2 / 30, target_noise_clip=0.5 / 30
    ),
    high=replace(
        _PAPER_LOW,
        discount=0.99 ** (1 / 20),
        reward_scale=0.1,
        updates_per_decision=0.1,
        exploration_noise=1 / 10,
        target_noise=0.2 / 10,
        target_noise_clip=0.5 / 10,
    ),
    safety=replace(
        _PAPER.safety, subgoal_weight=800.0, imagination_weight=6.0, imagination_steps=20
    ),
    lagrangian=LagrangianSettings(budget=40.0, cost_scale=1.0),
    shield=_MAZE.shield,
    adjacency=replace(_PAPER.adjacency, span=20),
    world_model=replace(_PAPER.world_model, pretrain_epochs=20.0),
    cost_model=replace(_PAPER.cost_model, batch_size=128, pretrain_epochs=20.0),
)


def preset(task: Task, name: str) -> ITESSettings:
    if not task.roles.scan and task.roles.up:
        return {"default": _MAZE, "paper": _PAPER_MAZE}[name]
    default = ITESSettings(
        total_steps=round(_ROBOT_SECONDS / task.step_seconds),
        cost_model=CostModelSettings() if task.roles.scan else MAP_MODEL,
        # On wheels it lowers the cost only at weights that halve the return.
        safety=SafetySettings(imagination_weight=0.0),
    )
    if task.roles.drive:
        default = _for_robot_file(default, task)
    return {"default": _for_sparse_reward(default) if task.sparse else default, "paper": _PAPER}[
        name
    ]


def from_sensors(settings: ITESSettings, task: Task, preset: str) -> ITESSettings:
    """Things are then placed exactly, so the high level need only act where the way is blocked.

    The time that it saves goes to the low level, on which the return depends most.
    """
    settings = replace(settings, observe="sensors")
    if preset == "paper":
        return settings
    return replace(
        settings,
        total_steps=1_280_000,
        detour_margin=0.05,
        low=replace(settings.low, updates_per_decision=1 / 16),
        high=replace(settings.high, updates_per_decision=1 / 96),
    )


def _for_robot_file(settings: ITESSettings, task: Task) -> ITESSettings:
    """Its hazards are known, and a collision ends the episode, so the cost comes only once."""
    scale = hall_scale(task.robot)
    return replace(
        settings,
        total_steps=768_000,
        warm_start_steps=32_000,
        subgoal_range=scale * settings.subgoal_range,
        low_feelers=(0.4 * scale,),
        high_feelers=tuple(scale * radius for radius in (0.4, 0.8, 1.3)),
        safety=replace(settings.safety, cost_penalty=1.0),
        guard=replace(settings.guard, model_error=1.0, penalty=0.1),
        cost_model=replace(settings.cost_model, pretrain_epochs=0.0, updates_per_decision=1e-4),
    )


def _for_sparse_reward(settings: ITESSettings) -> ITESSettings:
    """Scale rewards up and penalties down, or a sparse reward would leave the robot timid."""
    return replace(
        settings,
        high=replace(settings.high, reward_scale=2 * settings.high.reward_scale),
        safety=replace(settings.safety, cost_penalty=settings.safety.cost_penalty / 2),
        guard=replace(settings.guard, penalty=settings.guard.penalty / 3),
    )


def hrac_safe_subgoals(settings: ITESSettings) -> ITESSettings:
    """Keep only the high level's safety terms."""
    return _without(settings, "imagination_weight")


def hrac_safe_controller(settings: ITESSettings) -> ITESSettings:
    """Keep only the low level's safety term."""
    weight = settings.safety.imagination_weight or SafetySettings().imagination_weight
    settings = replace(settings, safety=replace(settings.safety, imagination_weight=weight))
    return _without(settings, "subgoal_weight", "cost_penalty")


def hrac(settings: ITESSettings) -> ITESSettings:
    """Remove every safety term, and leave the rest of training the same."""
    return hrac_safe_subgoals(hrac_safe_controller(settings))


def hrac_lag(settings: ITESSettings) -> ITESSettings:
    return replace(hrac(settings), lagrangian=replace(settings.lagrangian, active=True))


def _without(settings: ITESSettings, *terms: str) -> ITESSettings:
    zeros: dict[str, Any] = dict.fromkeys(terms, 0.0)
    safety = replace(settings.safety, **zeros)
    guard = replace(settings.guard, active=False)
    return replace(settings, safety=safety, guard=guard, detour_margin=0.0)
