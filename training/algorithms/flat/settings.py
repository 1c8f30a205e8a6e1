"""The flat baselines' settings. By default they get ITES's steps, and as many updates."""

from dataclasses import dataclass, fields, replace
from typing import Any

from training.models.cost_model import CostModelSettings
from training.models.world_model import WorldModelSettings
from training.rl.actor_critic import ActorCriticSettings
from training.rl.lagrangian import LagrangianSettings
from training.rl.learner import Schedule
from training.rl.ppo import PPOSettings

_TEMPERATURE = 5e-4
"""SAC's entropy weight. One action matters so little that more would keep the policy random."""
_ON_POLICY_GAIN = 0.5
"""PPO needs a higher multiplier than the others, which their integral gain reaches too late."""


@dataclass(frozen=True, kw_only=True)
class FlatSettings(Schedule):
    policy: ActorCriticSettings
    lagrangian: LagrangianSettings


@dataclass(frozen=True, kw_only=True)
class PPOLagSettings(Schedule):
    policy: PPOSettings
    lagrangian: LagrangianSettings


@dataclass(frozen=True, kw_only=True)
class MBPPOLagSettings(PPOLagSettings):
    starts: int = 128
    """The number of imagined rollouts in each update, which begin at states of the replay."""
    updates_per_decision: float = 0.002
    """The number of updates on imagined rollouts per real decision."""
    feelers: tuple[float, ...] = (0.25, 0.5, 0.9)
    """The radii, in metres, of the rings of points where the policy senses hazard clearance."""
    world_model: WorldModelSettings = WorldModelSettings(epochs=0.25)
    cost_model: CostModelSettings = CostModelSettings(updates_per_decision=0.015)


def on_policy(peer: FlatSettings) -> PPOLagSettings:
    policy = PPOSettings(reward_scale=peer.policy.reward_scale)
    lagrangian = replace(peer.lagrangian, integral_gain=_ON_POLICY_GAIN)
    return PPOLagSettings(**_schedule(peer), policy=policy, lagrangian=lagrangian)


def model_based(peer: PPOLagSettings) -> MBPPOLagSettings:
    """It gets a quarter of the steps in as many rounds, since a model is there to save steps."""
    return replace(
        MBPPOLagSettings(**vars(peer)),
        total_steps=peer.total_steps // 4,
        environments=peer.environments // 4,
        warm_start_steps=peer.warm_start_steps // 2,
    )


def like(
    peer: Schedule,
    low: ActorCriticSettings,
    high: ActorCriticSettings,
    lagrangian: LagrangianSettings,
) -> FlatSettings:
    """Return the settings that match a hierarchical algorithm's schedule and two levels."""
    policy = replace(
        low,
        hidden=high.hidden,
        discount=0.99,
        reward_scale=high.reward_scale,
        updates_per_decision=low.updates_per_decision + high.updates_per_decision,
        exploration_noise=max(low.exploration_noise, high.exploration_noise),
        batch_size=256,
        replay_size=1_000_000,
    )
    return FlatSettings(
        **_schedule(peer), policy=policy, lagrangian=replace(lagrangian, active=True)
    )


def sac(settings: FlatSettings) -> FlatSettings:
    return replace(settings, policy=replace(settings.policy, temperature=_TEMPERATURE))


def _schedule(peer: Schedule) -> dict[str, Any]:
    return {field.name: getattr(peer, field.name) for field in fields(Schedule)}
