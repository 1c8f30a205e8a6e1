"""ITES's settings, with the defaults for a robot that has a scan."""

import math
from dataclasses import dataclass, replace

from bridge.errors import ForestallError
from sim.task import Task
from training.actor_critic import ActorCriticSettings
from training.checks import check_horizon
from training.ites.adjacency import AdjacencySettings
from training.ites.cost_model import CostModelSettings
from training.ites.world_model import WorldModelSettings
from training.lagrangian import LagrangianSettings
from training.learner import Schedule

_SHORTEST_LOOK = 0.56
"""Seconds."""
_LONGEST = 200


@dataclass(frozen=True)
class SafetySettings:
    subgoal_weight: float = 0.1
    """Of the subgoal safety loss in the high level's loss (Eq. 9)."""
    subgoal_points: int = 4
    """Scored on the way to a subgoal. The paper scores the subgoal alone."""
    imagination_weight: float = 0.05
    """Of the imagination loss in the low level's loss (Eq. 11)."""
    imagination_steps: int = 10
    """Each update imagines between one and this many decisions."""
    imagination_batch: int = 128
    imagination_period: int = 1
    """Only one in this many actor updates imagines, with that many times the weight."""
    blur: float = 0.02
    """Metres by which both losses soften the edge of a hazard."""
    cost_penalty: float = 0.12
    """Taken from the high level's reward for each unit of cost. The paper has none."""


@dataclass(frozen=True)
class ShieldSettings:
    risk_limit: float = 0.1
    """The highest probability of being in a hazard that still counts as safe."""
    margin: float = 0.0
    """Metres by which every hazard is taken to be larger."""
    lookahead: int = 14
    """Control periods imagined at each step. The stop plan is one shorter."""
    swerve: int = 3
    """Control periods for which one way to stop goes on before it brakes."""
    reaction: int = 8
    """Control periods for which the filter takes another controller's action to last."""
    coasting: float = 12.0
    """Control periods for which the speed left after the stop plan is assumed to last."""
    rest_speed: float = 0.06
    """Below this many m/s the stop plan gives the rest action."""
    turns: tuple[float, ...] = (8, 16, 26, 38, 52, 70, 95, 130)
    """Degrees from a risky subgoal, to either side, at which alternatives are tried."""
    loyalty: float = 60.0
    """Degrees added to detours on the other side than the last one, so as not to dither."""
    horizon: int = 32
    """Control periods that a check imagines."""
    max_delay: float = 0.2
    """The longest action delay to make up for, in seconds."""

    def stretched(self, period: float, lookahead: int = 0) -> "ShieldSettings":
        """With each count of periods in step with a lookahead, by default of 0.56 s or more."""
        steps = lookahead or max(self.lookahead, math.ceil(_SHORTEST_LOOK / period - 1e-6))
        if not 5 <= steps <= _LONGEST // 2:
            raise ForestallError(
                f"the lookahead must be 5 to {_LONGEST // 2} control periods, and not {steps}"
            )
        share = steps / self.lookahead
        return replace(
            self,
            lookahead=steps,
            swerve=int(share * self.swerve),
            reaction=round(share * self.reaction),
            coasting=share * self.coasting,
            horizon=min(round(share * self.horizon), _LONGEST),
        )

    def __post_init__(self) -> None:
        if not 3 * self.swerve <= self.lookahead <= self.horizon <= _LONGEST:
            raise ForestallError(
                f"the shield needs 3 * swerve <= lookahead <= horizon <= {_LONGEST}"
            )
        if not self.reaction < self.lookahead:
            raise ForestallError("the shield's reaction must be shorter than its lookahead")
        if max((self.loyalty, *self.turns)) >= 180:
            raise ForestallError("the shield's loyalty and turns must be below 180 degrees")


@dataclass(frozen=True)
class GuardSettings:
    active: bool = True
    """Let the shield guard the agent while it learns."""
    model_error: float = 0.15
    """It starts after the first round in which neither model's held-out error is above this."""
    period: int = 3
    """Decisions between its checks."""
    penalty: float = 0.25
    """Taken from the high level's reward for each subgoal that it has to replace."""


@dataclass(frozen=True)
class ITESSettings(Schedule):
    subgoal_period: int = 5
    """Decisions between subgoals: the paper's k."""
    subgoal_range: float = 1.0
    """Metres that a high-level action reaches along each axis."""
    relabel: bool = True
    """Give each replayed step of the low level a fresh random subgoal."""
    hindsight: float = 0.0
    """The share of the high level's replay that gets another goal, where the task allows it."""
    fall_penalty: float = 0.0
    """Metres of progress that the low level loses by a fall, and by tilt as its square."""
    low_feelers: tuple[float, ...] = (0.3,)
    """Radii of the rings of points at which the low level senses the cost model's clearance."""
    high_feelers: tuple[float, ...] = (0.3, 0.6, 0.95)
    low: ActorCriticSettings = ActorCriticSettings(
        hidden=(64, 64),
        discount=0.95,
        reward_scale=10.0,
        updates_per_decision=1 / 64,
        exploration_noise=0.07,
    )
    high: ActorCriticSettings = ActorCriticSettings(
        hidden=(128, 128),
        discount=0.97,
        reward_scale=3.0,
        updates_per_decision=1 / 64,
        exploration_noise=0.3,
        actor_rate=3e-4,
        saturation_weight=0.1,
        replay_size=200_000,
    )
    safety: SafetySettings = SafetySettings()
    lagrangian: LagrangianSettings = LagrangianSettings()
    """Of the high level."""
    guard: GuardSettings = GuardSettings()
    shield: ShieldSettings = ShieldSettings()
    adjacency: AdjacencySettings = AdjacencySettings()
    world_model: WorldModelSettings = WorldModelSettings()
    cost_model: CostModelSettings = CostModelSettings()

    def adapt(self, task: Task) -> Task:
        check_horizon(self.shield.horizon, task)
        return super().adapt(task)
