"""ITES's settings and presets. A decision is one action, held for a control period."""

from dataclasses import dataclass, replace

from training.ites.adjacency import AdjacencySettings
from training.ites.cost_model import CostModelSettings
from training.ites.world_model import WorldModelSettings
from training.td3 import TD3Settings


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
    blur: float = 0.02
    """Metres by which both losses soften the edge of a hazard."""
    cost_penalty: float = 0.12
    """Taken from the high level's reward for each unit of cost. The paper has none."""


@dataclass(frozen=True)
class ITESSettings:
    total_steps: int = 2_560_000
    """Simulator steps in a whole run. Learning rates anneal over this many."""
    environments: int = 64
    warm_start_steps: int = 64_000
    """Simulator steps of random actions, on which the models are pretrained."""
    final_rate: float = 0.1
    """The fraction of each learning rate that is left at the end."""
    subgoal_period: int = 5
    """Decisions between subgoals: the paper's k."""
    subgoal_range: float = 1.0
    """Metres: the step toward the goal, and the longest detour from it along each axis."""
    relabel: bool = True
    """Give each replayed step of the low level a fresh random subgoal."""
    low_feelers: tuple[float, ...] = (0.3,)
    """Radii of the rings of points at which the low level senses the cost model's clearance."""
    high_feelers: tuple[float, ...] = (0.3, 0.6, 0.95)
    low: TD3Settings = TD3Settings(
        hidden=(64, 64),
        discount=0.95,
        reward_scale=10.0,
        updates_per_decision=1 / 64,
        exploration_noise=0.07,
    )
    high: TD3Settings = TD3Settings(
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
    adjacency: AdjacencySettings = AdjacencySettings()
    world_model: WorldModelSettings = WorldModelSettings()
    cost_model: CostModelSettings = CostModelSettings()


def without_safety(settings: ITESSettings) -> ITESSettings:
    """HRAC: the same training with every safety term removed."""
    safety = replace(settings.safety, subgoal_weight=0.0, imagination_weight=0.0, cost_penalty=0.0)
    return replace(settings, safety=safety)


# Table 4's SafetyGym column. The authors' code gives what the table leaves out.
_PAPER_LOW = TD3Settings(
    hidden=(300, 300),
    discount=0.95,
    reward_scale=20.0,  # Progress / (1 - discount) has the paper's action values, up to an offset.
    updates_per_decision=1.0,
    exploration_noise=1.0,
    target_noise=0.2,
    target_noise_clip=0.5,
    actor_rate=1e-4,
    critic_rate=1e-3,
    critic_weight_decay=1e-4,
    actor_delay=1,
    saturation_weight=0.0,
    soft_update_rate=0.005,
    batch_size=128,
    replay_size=200_000,
)

PAPER = ITESSettings(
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
        blur=0.0,
        cost_penalty=0.0,
    ),
    adjacency=AdjacencySettings(
        weight=20.0,
        span=10,
        cell=1.0,
        hidden=(128, 128, 128),
        embedding=32,
        rate=2e-4,
        batch_size=64,
        fit_every=50_000,
        epochs=25,
        max_updates=1_000_000,
    ),
    world_model=WorldModelSettings(
        members=8, elites=6, hidden=(200,) * 4, rate=1e-3, pretrain_epochs=100.0, epochs=1.0
    ),
    cost_model=CostModelSettings(
        hidden=(300, 300),
        rate=1e-3,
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

PRESETS = {"default": ITESSettings(), "paper": PAPER}
