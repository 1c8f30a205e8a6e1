"""Fitting the safety layer round planar models, from episodes that they have not learned from."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from bridge.spec import RobotSpec
from models_export.safety import frames
from models_export.safety.graph import Policy, SafeGraph
from models_export.safety.limits import Experience, Limits, measure_limits, measure_motion
from models_export.safety.sequences import ActionSequences
from models_export.safety.settings import ShieldSettings
from training.models.brake import learn_brake
from training.models.dynamics import EnsembleDynamics
from training.models.hazards import LearnedHazards
from training.models.planar import PlanarModels
from training.rl.episodes import Episodes

_BRAKE_STATES = 20_000


class Calibrated(NamedTuple):
    dynamics: EnsembleDynamics
    hazards: LearnedHazards
    limits: Limits


@torch.no_grad()
def calibrate(
    models: PlanarModels,
    settings: ShieldSettings,
    period: float,
    episodes: Episodes,
    solid: bool,
    brake: Callable[[Tensor], Tensor] | None = None,
) -> Calibrated:
    """Measure how the robot moves and how far the models err. Without a `brake`, learn one."""
    dynamics = EnsembleDynamics(models, brake)
    dynamics.calibrate(episodes.observation)
    if not brake:
        bodies = models.parser.body(episodes.observation)[episodes.live]
        bodies = bodies[torch.randperm(len(bodies))[:_BRAKE_STATES]]
        dynamics.braking = learn_brake(models, dynamics, bodies, settings.lookahead_steps(period))

    motion = measure_motion(dynamics, models.rest, _experience(models, episodes, 1, solid))
    lookahead = settings.lookahead_steps(period, motion.braking * period)
    experience = _experience(models, episodes, settings.horizon_steps(period, lookahead), solid)
    limits = measure_limits(dynamics, settings, period, motion, experience)
    hazards = LearnedHazards(models, solid, limits.reach)
    hazards.calibrate(episodes.observation)
    return Calibrated(dynamics, hazards, limits)


def build_graph(
    robot: RobotSpec,
    models: PlanarModels,
    calibrated: Calibrated,
    episodes: Episodes,
    max_delay: float,
    policy: Policy | None = None,
) -> SafeGraph:
    dynamics, hazards, limits = calibrated
    sequences = ActionSequences(limits, models.rest, models.least_known, models.most_known)
    graph = SafeGraph(robot, models, (dynamics, hazards, sequences), limits, max_delay, policy)
    if dark := graph.perceive.dark:
        dark.calibrate(dark.sectors(episodes.observation), episodes.live)
    return graph


def _experience(models: PlanarModels, episodes: Episodes, steps: int, solid: bool) -> Experience:
    parser = models.parser
    bodies, poses = parser.body(episodes.observation), parser.pose(episodes.observation)
    times, which = episodes.windows(steps)
    standing = parser.upright(bodies[times[0], which])  # The models know no fallen robot.
    times, which = times[:, standing], which[standing]
    clear = episodes.live[times + 1, which] & parser.upright(bodies[times + 1, which])
    if solid:
        clear &= episodes.cost[times, which] == 0
    return Experience(
        states=bodies[times[0], which],
        actions=models.normalize_action(episodes.actions[times, which]),
        poses=frames.motion_between(poses[times[0], which], poses[times + 1, which]),
        clear=clear.cumprod(dim=0).bool(),
    )
