"""Held-out episodes, which set the limits of the familiar and measure the verdicts' errors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sim.task import Task
from training import frames
from training.episodes import Episodes, Player, hold_random_actions, play
from training.ites.agent import Agent
from training.ites.familiarity import JUMP_PERIODS
from training.ites.imagination import Imagination, spread
from training.ites.lookout import Lookout
from training.ites.models import Models

_ROOM = 1.25
"""How far beyond the held-out extremes an input still counts as familiar."""
_LONGEST_COAST = 200
"""Control periods."""


def play_recklessly(task: Task, agent: Agent, seeds: Sequence[int]) -> Episodes:
    """Half act at random and half drive straight at the goal, so that hazards are often entered."""

    def player(robots: int) -> Player:
        at_random = torch.arange(robots)[:, None] % 2 == 1
        noise = 2 * torch.rand(robots, agent.low.actions) - 1

        def act(observation: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            body, pose, goal, view = agent.senses(observation)
            subgoal = frames.shorten(frames.to_local(pose, goal), agent.farthest)
            touch = agent.touch(agent.cost_model.read(view), torch.zeros_like(pose))
            steered = agent.low(agent.low_state(body, touch, subgoal))
            noise.copy_(hold_random_actions(noise, agent.settings.random_hold))
            return agent.command(torch.where(at_random, noise, steered)), torch.empty(robots, 0)

        return act

    return play(task, seeds, task.roles.fields, player)


@torch.no_grad()
def set_limits(lookout: Lookout, episodes: Episodes) -> None:
    models, familiarity, senses = lookout.models, lookout.familiarity, lookout.models.senses
    seen = episodes.observation
    body, pose = senses.body(seen), senses.pose(seen)

    # A component that never varied in simulation gets room for a real sensor's noise.
    centres, reaches, upright = [], [], senses.upright(body)
    for name in senses.roles.body:
        least, most = seen[name][upright].aminmax(dim=0)
        reach = _ROOM * (most - least) / 2
        centres.append((least + most) / 2)
        reaches.append(reach.clamp(min=max(0.25 * float(reach.max()), 1e-3)))
    familiarity.body_centre.copy_(torch.cat(centres))
    familiarity.body_reach.copy_(torch.cat(reaches))

    # A view that departs by nothing from what the model knows is always familiar.
    model = models.cost_model
    for view in senses.view(seen).flatten(0, 1).split(4096):
        unexplained = model.unexplained(view, model.read(view), familiarity.sight)
        familiarity.unexplained_limit.clamp_(min=unexplained.max())

    times, which = episodes.windows(lookout.settings.horizon)
    standing = upright[times[0], which]  # The models never learned from a fallen robot.
    times, which = times[:, standing], which[standing]
    actions = models.effective(episodes.actions[times, which])
    *_, paths = lookout.imagination.play(body[times[0], which], actions, torch.ones(len(times)))
    familiarity.spread_limit.copy_(2 * spread(paths).amax(dim=1, keepdim=True))

    motion = frames.motion_between(pose[:-1], pose[1:])
    fastest = torch.stack([frames.length(motion[..., :2]).max(), motion[..., 2].abs().max()])
    familiarity.jump_limit.copy_(JUMP_PERIODS * fastest)


@torch.no_grad()
def coasting(models: Models, bodies: Tensor) -> float:
    """For how many periods' worth of its speed a fast robot rolls on, given the rest action."""
    speeds = frames.length(bodies[:, models.senses.velocity])[:, 0]
    fast = bodies[speeds.topk(min(len(bodies), 200)).indices]
    resting = models.rest.expand(_LONGEST_COAST, len(fast), -1)
    paths = Imagination(models).play(fast, resting, torch.ones(_LONGEST_COAST))[2].mean(dim=1)
    strides = frames.length(paths.diff(dim=0, prepend=torch.zeros_like(paths[:1])))[..., 0]
    # What a model creeps once it is nearly still is its own error.
    rolling = (strides > 0.03 * strides[0]).cumprod(dim=0)
    return round(float(((strides * rolling).sum(dim=0) / strides[0]).median()), 1)
