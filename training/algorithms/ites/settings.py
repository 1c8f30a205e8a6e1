"""ITES's settings, with the defaults for a robot that has a scan."""

from dataclasses import dataclass
from typing import Literal

from models_export.safety.settings import ShieldSettings
from sim.task import Task
from training.algorithms.ites.adjacency import AdjacencySettings
from training.models.cost_model import CostModelSettings
from training.models.reckoned import make_reckoner, reckoned
from training.models.world_model import WorldModelSettings
from training.rl.actor_critic import ActorCriticSettings
from training.rl.lagrangian import LagrangianSettings
from training.rl.learner import Schedule
from training.runs.checks import check_horizon


@dataclass(frozen=True)
class SafetySettings:
    subgoal_weight: float = 0.1
    """The weight of the subgoal safety loss in the high level's loss (Eq. 9)."""
    subgoal_points: int = 4
    """The number of points scored on the way to a subgoal. The paper scores only the subgoal."""
    imagination_weight: float = 0.05
    """The weight of the imagination loss in the low level's loss (Eq. 11)."""
    imagination_steps: int = 10
    """Each update imagines between one and this many decisions."""
    imagination_batch: int = 128
    """The most states of a batch from which rollouts are imagined."""
    imagination_period: int = 1
    """Only one in this many actor updates imagines, with that many times the weight."""
    edge_softness: float = 0.02
    """The distance in metres by which both safety losses soften the edge of a hazard."""
    cost_penalty: float = 0.12
    """The penalty on the high level's reward for each unit of cost. The paper has none."""


@dataclass(frozen=True)
class ExplorationSettings:
    active: bool = True
    """Let the shield guard the agent while it learns."""
    model_error: float = 0.15
    """The shield starts after the first round in which neither model's held-out error is higher."""
    period: int = 3
    """The number of decisions between the shield's checks."""
    penalty: float = 0.25
    """The penalty on the high level's reward for each subgoal that the shield replaces."""


@dataclass(frozen=True)
class ITESSettings(Schedule):
    observe: Literal["pose", "sensors"] = "pose"
    """Whether the policy is told its pose and goal, or reckons both from the standard sensors.
    With `sensors` it also sees every kind of object."""
    subgoal_period: int = 5
    """The number of decisions between subgoals, which is the paper's k."""
    subgoal_range: float = 1.0
    """The distance in metres that a high-level action reaches along each axis."""
    detour_margin: float = 0.0
    """With a scan, the high level makes no detour while the straight way has this many metres to
    spare. At 0 it always may."""
    relabel: bool = True
    """Give each replayed step of the low level a fresh random subgoal."""
    hindsight: float = 0.0
    """The share of the high level's replay that gets another goal, where the task allows it."""
    practice: float = 0.0
    """The share of episodes in which the robot heads for a place that it has visited, and not for
    the task's goal, where the task allows it."""
    fall_penalty: float = 0.0
    """The low level's penalty for a fall, in metres of progress. It scales with squared tilt."""
    low_feelers: tuple[float, ...] = (0.3,)
    """The radii, in metres, of the rings of points where the low level senses hazard clearance."""
    high_feelers: tuple[float, ...] = (0.3, 0.6, 0.95)
    """The radii, in metres, of the rings of points where the high level senses hazard clearance."""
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
        actor_lr=3e-4,
        saturation_weight=0.1,
        replay_size=200_000,
    )
    safety: SafetySettings = SafetySettings()
    lagrangian: LagrangianSettings = LagrangianSettings()
    """An optional cost budget for the high level, held by a Lagrange multiplier."""
    guard: ExplorationSettings = ExplorationSettings()
    shield: ShieldSettings = ShieldSettings()
    adjacency: AdjacencySettings = AdjacencySettings()
    world_model: WorldModelSettings = WorldModelSettings()
    cost_model: CostModelSettings = CostModelSettings()

    def adapt(self, task: Task) -> Task:
        check_horizon(self.shield, task)
        task = super().adapt(task)
        return reckoned(task) if self.observe == "sensors" else task

    def inputs(self, task: Task) -> tuple[str, ...]:
        return make_reckoner(task).sensors if self.observe == "sensors" else super().inputs(task)

    @property
    def suffix(self) -> str:
        return "-sensors" * (self.observe == "sensors")
