"""CERL's settings, with the defaults for learning from sensors on one core."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from bridge.errors import ForestallError
from models_export.safety.settings import ShieldSettings
from sim.task import Task
from training.algorithms.cerl.augmented_lagrangian import AugmentedLagrangianSettings
from training.algorithms.cerl.log_barrier import BarrierSettings
from training.models.reckoned import make_reckoner, reckoned
from training.rl.learner import Schedule
from training.runs.checks import check_horizon


@dataclass(frozen=True)
class ModelSettings:
    deter_size: int = 96
    """The size of the RSSM's deterministic state."""
    stoch_size: int = 24
    """The size of the RSSM's stochastic latent."""
    width: int = 160
    """The width of the hidden layers in the recurrent cell and the MLP encoder and decoder."""
    head_width: int = 64
    """The width of the hidden layers in the priors and the reward, velocity and cost heads."""
    channels: int = 8
    """The channels of the first convolution on images. With 0, MLPs read a thumbnail instead."""
    members: int = 4
    """The number of members in the ensemble of priors and cost heads."""
    sequences: int = 8
    """The number of sequences per ensemble member in a batch. It must be even."""
    sequence: int = 16
    """The length of each training sequence, in decisions."""
    blind_steps: int = 16
    """The most consecutive decisions of a sequence hidden from the model. The paper hides none."""
    lr: float = 2.5e-3
    """The world model's learning rate."""
    soap: bool = True
    """Use the SOAP optimiser in place of the paper's Adam."""
    prior_weight: float = 0.5
    """The weight of the KL loss that moves the prior toward the posterior."""
    posterior_weight: float = 0.1
    """The weight of the KL loss that moves the posterior toward the prior."""
    scan_emphasis: float = 2.5
    """The reconstruction weight of scans, or of the pose without one, relative to other sensors."""
    speed_emphasis: float = 10.0
    """The reconstruction weight of the speed, which has few components but drives all motion."""
    scan_reach: float = 0.7
    """The distance in metres to the farthest point whose clearance is computed from a scan."""
    reward_scale: float = 5.0
    """The model learns tanh(reward_scale * reward), so that imagined rollouts cannot collect one
    large bonus many times."""
    reward_weight: float = 3.0
    """The weight of the reward and velocity losses."""
    cost_weight: float = 20.0
    """The weight of the cost prediction loss."""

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
    """The widths of the actor's hidden layers."""
    critic_hidden: tuple[int, ...] = (96, 96)
    """The widths of the critics' hidden layers."""
    actor_lr: float = 1e-3
    """The actor's learning rate."""
    critic_lr: float = 1.5e-3
    """The critics' learning rate."""
    soap: bool = True
    """Use the SOAP optimiser in place of the paper's Adam."""
    replay_weight: float = 0.7
    """The share of the critics' loss that comes from replayed sequences. The paper has none."""
    horizon: int = 8
    """The length of each imagined rollout, in decisions."""
    starts: int = 96
    """The number of imagined rollouts in each actor update."""
    evaluation_starts: int = 16
    """The number of imagined rollouts with which each member estimates the actor's cost."""
    discount: float = 0.96
    """The discount factor of rewards, per decision."""
    cost_discount: float = 0.96
    """The discount factor of costs, per decision."""
    td_lambda: float = 0.95
    """The lambda of the TD(lambda) returns on imagined rollouts."""
    first_std: float = 0.25
    """The initial standard deviation of the action noise, before tanh."""
    entropy_weight: float = 0.01
    """The weight of the actor's entropy bonus."""
    saturation_weight: float = 0.02
    """The weight of the penalty on squared pre-tanh actions, which keeps tanh from saturating."""
    reserve: float = 0.0
    """The share of the cost budget that the barrier treats as already spent."""
    pessimistic: bool = True
    """Constrain the worst member's estimate of the cost, and not the members' mean."""
    smoothing: float = 0.02
    """The weight of the latest update in each member's estimate of the cost."""
    surprise_weight: float = 0.1
    """The weight of the latest round in the running correction for underestimated cost. The paper
    has no such correction."""


@dataclass(frozen=True)
class BrakeSettings:
    hidden: tuple[int, ...] = (64, 64)
    """The widths of the brake policy's hidden layers."""
    lr: float = 1e-3
    """The brake policy's learning rate."""
    starts: int = 64
    """The number of imagined stops in each update."""
    horizon: int = 10
    """The length of each imagined stop, in decisions."""
    cost_weight: float = 5.0
    """The penalty for being in a hazard, relative to that for a speed of 1 m/s."""
    update_share: float = 0.2
    """The number of brake updates per update of the world model and actor."""


@dataclass(frozen=True)
class CERLSettings(Schedule):
    total_steps: int = 1_000_000
    """The number of simulator steps in a whole run, over which learning rates anneal."""
    environments: int = 10
    """The number of environments that run in parallel."""
    warm_start_steps: int = 10_000
    """The number of simulator steps before the first update."""
    first_policy_steps: int = 80_000
    """The actor takes over from the safe first policy after this many simulator steps, once the
    most pessimistic member finds it within budget."""
    first_policy_share: float = 0.4
    """The share of the cost budget that a round under the first policy spends before it rests."""
    final_rate: float = 0.1
    """The fraction of each learning rate that is left at the end."""
    observe: Literal["sensors", "pixels"] = "sensors"
    """Whether the policy learns from sensor vectors or from camera images."""
    planar: bool = True
    """Give a robot on wheels ITES's shield, with models learned from the same episodes, if it has
    a scan and a pose or the means to reckon one. Otherwise the shield imagines in latent space."""
    ground: bool = False
    """From pixels, also learn a map of the ground, which the shield then uses. Training then reads
    lidars of Safety-Gymnasium's kind, if the robot has them. The paper has no such map."""
    cost_budget: float = 25.0
    """The mean cost allowed in an episode."""
    action_repeat: int = 4
    """The number of simulator steps for which each action is held."""
    updates_per_decision: float = 0.04
    """The number of world model, actor and critic updates per decision collected."""
    pretrain_updates: int = 200
    """The number of world model updates at the end of the warm start."""
    replay_episodes: int = 1000
    """The capacity of the replay buffer, in episodes."""
    recent_episodes: int = 30
    """Half of each batch comes from this many of the latest episodes."""
    model: ModelSettings = ModelSettings()
    behaviour: BehaviourSettings = BehaviourSettings()
    barrier: BarrierSettings = BarrierSettings()
    lagrangian: AugmentedLagrangianSettings = AugmentedLagrangianSettings()
    brake: BrakeSettings = BrakeSettings()
    shield: ShieldSettings = ShieldSettings(
        risk_limit=0.05, lookahead_seconds=0.8, horizon_seconds=1.28
    )

    def adapt(self, task: Task) -> Task:
        if task.roles.drive:
            raise ForestallError(
                "CERL cannot train on a robot file, where a collision ends the episode: its model "
                "does not learn where episodes end. Use ites"
            )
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
        task = super().adapt(task.with_camera() if self.observe == "pixels" else task)
        if self.reckons(task) or self.maps_ground(task):
            return reckoned(task, self.sensors(task))
        return task

    def maps_ground(self, task: Task) -> bool:
        return bool(self.ground and self.observe == "pixels" and task.orientation)

    def is_planar(self, task: Task) -> bool:
        roles = task.roles
        able = roles.scan and (task.orientation or roles.pose) and not roles.up
        return bool(self.planar and self.observe == "sensors" and able)

    def reckons(self, task: Task) -> bool:
        return self.is_planar(task) and bool(task.orientation)

    def inputs(self, task: Task) -> tuple[str, ...]:
        shields: tuple[str, ...] = ()
        if self.reckons(task):
            shields = make_reckoner(task).sensors
        elif self.is_planar(task):
            shields = tuple(name for name in task.roles.fields if name != task.roles.goal)
        return tuple(dict.fromkeys((*self.sensors(task), *shields)))

    def sensors(self, task: Task) -> tuple[str, ...]:
        """Return the names of the fields from which the world model learns."""
        sensors = task.roles.sensors or tuple(
            name for name in task.robot.observation if name != "image"
        )
        return ("image",) if self.observe == "pixels" else sensors

    @property
    def suffix(self) -> str:
        return "-pixels" * (self.observe == "pixels")
