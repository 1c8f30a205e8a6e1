"""CERL's settings, with the defaults for learning from sensors on one core."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from bridge.errors import ForestallError
from models_export.safety.settings import ShieldSettings
from sim.task import Task
from training.algorithms.cerl.augmented_lagrangian import AugmentedLagrangianSettings
from training.algorithms.cerl.log_barrier import BarrierSettings
from training.rl.learner import Schedule
from training.runs.checks import check_horizon


@dataclass(frozen=True)
class ModelSettings:
    deter_size: int = 96
    stoch_size: int = 24
    width: int = 160
    head_width: int = 64
    channels: int = 8
    """Of the first convolution, from pixels. With 0, perceptrons read a thumbnail instead."""
    members: int = 4
    sequences: int = 8
    """For each member, in a batch."""
    sequence: int = 16
    """Decisions."""
    blind_steps: int = 16
    """The longest stretch of a sequence in which the model sees nothing. The paper has none."""
    lr: float = 2.5e-3
    soap: bool = True
    """SOAP in place of the paper's Adam."""
    prior_weight: float = 0.5
    """Of the divergence, as it trains the prior."""
    posterior_weight: float = 0.1
    scan_emphasis: float = 2.5
    """The weight of a scan's error, or else the pose's, against other sensors'."""
    speed_emphasis: float = 10.0
    """The speed has few components, and all motion follows from it."""
    scan_reach: float = 0.7
    """Metres to the farthest place whose clearance the model reads from a scan."""
    reward_scale: float = 5.0
    """The model learns tanh of the scaled reward, or dreams would collect one bonus many times."""
    reward_weight: float = 3.0
    cost_weight: float = 20.0

    def __post_init__(self) -> None:
        if self.members < 2 or self.sequences % 2 or self.sequence < 8:
            raise ForestallError(
                "the model needs 2 or more members, an even number of sequences, and 8 or more "
                "decisions in each"
            )

    @property
    def state(self) -> int:
        return self.deter_size + self.stoch_size

    def squash(self, reward: Tensor) -> Tensor:
        return (self.reward_scale * reward).tanh()


@dataclass(frozen=True)
class BehaviourSettings:
    actor_hidden: tuple[int, ...] = (128, 128)
    critic_hidden: tuple[int, ...] = (96, 96)
    actor_lr: float = 1e-3
    critic_lr: float = 1.5e-3
    soap: bool = True
    """SOAP in place of the paper's Adam."""
    replay_weight: float = 0.7
    """The share of the critics' loss that comes from real sequences. The paper has none."""
    horizon: int = 8
    starts: int = 96
    """Of the dreams that improve the actor."""
    evaluation_starts: int = 16
    """Of those by which every member judges it."""
    discount: float = 0.96
    cost_discount: float = 0.96
    td_lambda: float = 0.95
    """The lambda of the returns."""
    first_std: float = 0.25
    entropy_weight: float = 0.01
    saturation_weight: float = 0.02
    reserve: float = 0.3
    """The share of the budget that is kept for bad luck: few episodes' mean cost varies widely."""
    smoothing: float = 0.02
    """The weight of the latest update in each member's estimate of the cost."""
    surprise_weight: float = 0.1
    """The weight of the latest round in how far those estimates fall short. The paper has none."""


@dataclass(frozen=True)
class BrakeSettings:
    hidden: tuple[int, ...] = (64, 64)
    lr: float = 1e-3
    starts: int = 64
    horizon: int = 10
    """Decisions for which each stop is imagined."""
    cost_weight: float = 5.0
    """What being in a hazard weighs against a speed of 1 m/s."""
    update_share: float = 0.2
    """Of the other updates."""


@dataclass(frozen=True)
class CERLSettings(Schedule):
    total_steps: int = 1_000_000
    environments: int = 10
    warm_start_steps: int = 10_000
    """Simulator steps before the first update."""
    first_policy_steps: int = 300_000
    """The actor takes over after this many, once the worst member finds it within budget."""
    first_policy_share: float = 0.3
    """Of the budget, which a round may spend until then before its robots rest."""
    final_rate: float = 0.1
    observe: Literal["sensors", "pixels"] = "sensors"
    cost_budget: float = 25.0
    """The mean cost allowed in an episode."""
    action_repeat: int = 4
    """Simulator steps in a control period."""
    updates_per_decision: float = 0.04
    pretrain_updates: int = 200
    replay_episodes: int = 1000
    recent_episodes: int = 30
    """Half of each batch comes from this many of the latest."""
    model: ModelSettings = ModelSettings()
    behaviour: BehaviourSettings = BehaviourSettings()
    barrier: BarrierSettings = BarrierSettings()
    lagrangian: AugmentedLagrangianSettings = AugmentedLagrangianSettings()
    brake: BrakeSettings = BrakeSettings()
    shield: ShieldSettings = ShieldSettings(
        risk_limit=0.05, lookahead_seconds=0.8, horizon_seconds=1.28
    )

    def adapt(self, task: Task) -> Task:
        if task.episode_steps % self.action_repeat:
            raise ForestallError(f"--action-repeat must divide {task.episode_steps} steps")
        task = task.with_repeat(self.action_repeat)
        warm_up = self.warm_start_steps // (self.environments * self.action_repeat)
        if self.model.sequence > min(warm_up, task.episode_decisions):
            raise ForestallError(
                f"an episode, and the warm start in each environment, must last for a sequence: "
                f"{self.model.sequence * self.action_repeat} steps"
            )
        check_horizon(self.shield, task)
        return super().adapt(task.with_camera() if self.observe == "pixels" else task)

    def inputs(self, task: Task) -> tuple[str, ...]:
        sensors = task.roles.sensors or tuple(
            name for name in task.robot.observation if name != "image"
        )
        return ("image",) if self.observe == "pixels" else sensors
