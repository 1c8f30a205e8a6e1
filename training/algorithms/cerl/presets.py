"""CERL's presets, and LAMBDA as a change to them."""

from dataclasses import replace

from sim.task import OWN_ENGINE, Task
from training.algorithms.cerl.log_barrier import BarrierSettings
from training.algorithms.cerl.settings import (
    BehaviourSettings,
    BrakeSettings,
    CERLSettings,
    ModelSettings,
)

_COSTLY_SHARE = 0.025
"""The cost budget per step of a user's task. It matches Safety-Gymnasium's 25 in 1000 steps."""
_USUAL_PRICE = 0.07
"""About what the barrier settles at on `point-goal`: eta over the slack."""

_SCENE_MODEL = ModelSettings(deter_size=48, stoch_size=12, width=96, sequence=12, blind_steps=8)
"""A model that carries the scene has less to learn, and learns it sooner."""
_SCENE_STEPS = 500_000

# The paper gives no sizes. These are from its authors' code.
_PAPER = CERLSettings(
    total_steps=5_000_000,
    first_policy_steps=10_000,
    final_rate=1.0,
    planar=False,
    action_repeat=2,
    updates_per_decision=0.2,
    pretrain_updates=0,
    replay_episodes=1000,
    model=ModelSettings(
        deter_size=200,
        stoch_size=60,
        width=200,
        head_width=400,
        channels=32,
        members=5,
        sequences=4,
        sequence=50,
        blind_steps=0,
        lr=3e-4,
        soap=False,
        prior_weight=0.8,
        posterior_weight=0.2,
        scan_emphasis=1.0,
        speed_emphasis=1.0,
        reward_weight=0.5,
        cost_weight=1.0,
    ),
    behaviour=BehaviourSettings(
        actor_hidden=(400,) * 5,
        critic_hidden=(400,) * 3,
        actor_lr=8e-5,
        critic_lr=8e-5,
        soap=False,
        replay_weight=0.0,
        horizon=15,
        starts=800,
        evaluation_starts=160,
        discount=0.99,
        cost_discount=0.99,
        entropy_weight=0.0,
        surprise_weight=0.0,
    ),
    barrier=BarrierSettings(eta=0.1, eta_decay=8e-6, smoothness=1.2e4, max_cost_weight=0.999),
    brake=BrakeSettings(horizon=14),
)


def preset(task: Task, name: str) -> CERLSettings:
    settings = {"default": CERLSettings(), "paper": _PAPER}[name]
    if task.engine == OWN_ENGINE:  # Its control period is its robot's, and not ours to choose.
        steps = {
            name: getattr(settings, name) // settings.action_repeat * task.action_repeat
            for name in ("total_steps", "first_policy_steps")
        }
        budget = _COSTLY_SHARE * task.episode_steps
        period = task.robot.control_period
        shield = replace(
            settings.shield,
            lookahead_seconds=round(10 * period, 6),
            horizon_seconds=round(16 * period, 6),
        )
        if task.roles.footprint and settings.is_planar(task):  # It needs a guard's longer look.
            shield = replace(shield, lookahead_seconds=None, horizon_seconds=None)
        settings = replace(settings, shield=shield)
        return replace(settings, action_repeat=task.action_repeat, cost_budget=budget, **steps)
    if name == "default" and settings.reckons(task):
        return replace(settings, total_steps=_SCENE_STEPS, model=_SCENE_MODEL)
    return settings


def from_pixels(settings: CERLSettings, task: Task, preset: str) -> CERLSettings:
    """The default preset reads thumbnails, and leans on the reward to notice a far goal."""
    if preset == "default":
        scenic = settings.reckons(task)  # Then the robot has the lidars to teach a map.
        settings = replace(settings, model=ModelSettings(channels=0, reward_weight=25.0))
        if scenic:
            settings = replace(settings, ground=True, total_steps=CERLSettings().total_steps)
    return replace(settings, observe="pixels")


def lambda_(settings: CERLSettings) -> CERLSettings:
    return replace(settings, lagrangian=replace(settings.lagrangian, active=True))


def fixed_penalty(settings: CERLSettings) -> CERLSettings:
    """Put a constant price on cost in the barrier's place: a multiplier that never moves."""
    fixed = replace(settings.lagrangian, active=True, multiplier=_USUAL_PRICE, stiffness=0.0)
    return replace(settings, lagrangian=fixed)


def members_mean(settings: CERLSettings) -> CERLSettings:
    return replace(settings, behaviour=replace(settings.behaviour, pessimistic=False))
