"""Fitting the safety layer round planar models, from episodes that they have not learned from."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from bridge.chassis import Caution
from bridge.spec import RobotSpec
from models_export.safety import frames
from models_export.safety.graph import SafeGraph
from models_export.safety.imagination import play
from models_export.safety.interfaces import Rollout
from models_export.safety.limits import Experience, Limits, measure_limits, measure_motion
from models_export.safety.policy import Policy
from models_export.safety.sequences import ActionSequences
from models_export.safety.settings import ShieldSettings
from training.models.brake import learn_brake
from training.models.dynamics import EnsembleDynamics
from training.models.geometry import geometric_graph
from training.models.hazards import LearnedHazards
from training.models.moving import MovingHazards
from training.models.planar import PlanarModels
from training.models.things import ThingHazards
from training.rl.episodes import Episodes

_NEAR = 0.1
"""The share of the distance to the farthest subgoal within which a hazard is near."""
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
    rings: tuple[str, ...] = (),
) -> Calibrated:
    """Measure how the robot moves and how far the models err. Without a `brake`, learn one.

    `rings` are those, besides the scan, from which things are reckoned.
    """
    dynamics = EnsembleDynamics(models, brake)
    dynamics.calibrate(episodes.observation)
    if not brake:
        bodies = models.parser.body(episodes.observation)[episodes.live]
        bodies = bodies[torch.randperm(len(bodies))[:_BRAKE_STATES]]
        dynamics.braking = learn_brake(models, dynamics, bodies, settings.lookahead_steps(period))

    parser = models.parser
    bodies, poses = parser.body(episodes.observation), parser.pose(episodes.observation)

    def windows(steps: int) -> tuple[Tensor, Tensor, Experience]:
        times, which = episodes.windows(steps)
        standing = parser.upright(bodies[times[0], which])  # The models know no fallen robot.
        times, which = times[:, standing], which[standing]
        first = frames.motion_between(poses[times[0], which], poses[times[0] + 1, which])
        actions = models.normalize_action(episodes.actions[times, which])
        return times, which, Experience(bodies[times[0], which], actions, first)

    motion = measure_motion(dynamics, models.rest, windows(1)[2])
    if parser.roles.footprint:
        margin = max(settings.margin, (parser.roles.caution or Caution()).margin)
        settings = replace(settings.among_people(period, motion.braking * period), margin=margin)
    lookahead = settings.lookahead_steps(period, motion.braking * period)
    times, which, experience = windows(settings.horizon_steps(period, lookahead))
    rollout = play(dynamics, experience.states, experience.actions)
    if parser.roles.footprint:
        errors = _position_errors(poses, episodes, times, which, rollout)
    elif parser.sees_things:
        touching = parser.is_near(parser.view(episodes.observation))
        untouched = episodes._replace(live=episodes.live & ~touching)
        errors = _position_errors(poses, untouched, times, which, rollout)
    else:
        errors = _overestimates(models, episodes, times, which, rollout, solid)
    limits = measure_limits(dynamics, settings, period, motion, rollout, errors)
    hazards = LearnedHazards(models, solid, limits.reach)
    # A wall's nearest point slides along as the robot does, so solid things need real geometry.
    if parser.sectors and not (solid or parser.roles.footprint or parser.roles.up):
        hazards = MovingHazards(models, solid, limits)
    elif parser.sees_things:
        hazards = ThingHazards(models, solid, limits, rings)
    hazards.calibrate(episodes.observation)
    return Calibrated(dynamics, hazards, limits)


def build_graph(
    robot: RobotSpec,
    models: PlanarModels,
    calibrated: Calibrated,
    episodes: Episodes,
    max_delay: float,
    policy: Policy | None = None,
    learned: bool = True,
) -> SafeGraph:
    """A robot with a footprint need not have `learned` any hazards."""
    dynamics, hazards, limits = calibrated
    if robot.lidars:
        motion = (dynamics, limits)
        return geometric_graph(
            robot, models, motion, max_delay, hazards if learned else None, policy
        )
    known = (models.least_known, models.most_known)
    sequences = ActionSequences(limits, models.rest, *known, hazards.mapped)
    graph = SafeGraph(robot, models, (dynamics, hazards, sequences), limits, max_delay, policy)
    graph.perceive.calibrate(episodes.observation, episodes.live)
    return graph


def _position_errors(
    poses: Tensor, episodes: Episodes, times: Tensor, which: Tensor, rollout: Rollout
) -> Tensor:
    """Return the (T, N) metres from each imagined position to the real one, NaN after a cost."""
    real = frames.to_local(poses[times[0], which], poses[times + 1, which, :2])
    free = ((episodes.cost[times, which] == 0) & episodes.live[times, which]).cumprod(dim=0)
    return frames.magnitude(rollout.paths.mean(dim=1) - real).where(free.bool(), torch.nan)


def _overestimates(
    models: PlanarModels,
    episodes: Episodes,
    times: Tensor,
    which: Tensor,
    rollout: Rollout,
    solid: bool,
) -> Tensor:
    """Return (T, N): the clearance that was imagined from afar, less the one seen on arrival.

    It holds the errors of both models. It is NaN where no hazard was near, or one was in the way.
    """
    model, parser = models.cost_model, models.parser
    views = parser.view(episodes.observation)
    imagined = model.clearance(
        model.read(views[times[0], which]), rollout.paths.permute(2, 0, 1, 3)
    )
    here = torch.zeros(len(which), 1, 2)
    arrived = torch.cat([model.clearance(model.read(views[t + 1, which]), here).T for t in times])
    free = episodes.live[times + 1, which] & ~(solid & (episodes.cost[times, which] > 0))
    free &= parser.upright(parser.body(episodes.observation)[times + 1, which])
    near = arrived.abs() < _NEAR * models.farthest
    return (imagined.amin(dim=2).T - arrived).where(near & free.cumprod(dim=0).bool(), torch.nan)
