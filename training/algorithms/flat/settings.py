"""The flat baselines' settings. By default they get ITES's steps, and as many updates."""

from dataclasses import dataclass, fields, replace

from training.rl.actor_critic import ActorCriticSettings
from training.rl.lagrangian import LagrangianSettings
from training.rl.learner import Schedule

_TEMPERATURE = 5e-4
"""SAC's entropy weight. One action matters so little that more would keep the policy random."""


@dataclass(frozen=True, kw_only=True)
class FlatSettings(Schedule):
    policy: ActorCriticSettings
    lagrangian: LagrangianSettings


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
    schedule = {field.name: getattr(peer, field.name) for field in fields(Schedule)}
    return FlatSettings(**schedule, policy=policy, lagrangian=replace(lagrangian, active=True))


def sac(settings: FlatSettings) -> FlatSettings:
    return replace(settings, policy=replace(settings.policy, temperature=_TEMPERATURE))
