"""Held-out episodes, which set the limits of the familiar and measure the verdicts' errors."""

from collections.abc import Sequence

import torch

from sim.task import Task
from training import frames
from training.arena import Arena
from training.episodes import Episodes, hold_random_actions
from training.ites.agent import Agent
from training.ites.imagination import spread
from training.ites.shield import Shield

_ROOM = 1.25
"""How far beyond the held-out extremes an input still counts as familiar."""
_JUMP_PERIODS = 6
"""A pose has jumped if it moved further than the robot can in this many control periods."""


@torch.no_grad()
def play_recklessly(task: Task, agent: Agent, seeds: Sequence[int]) -> Episodes:
    """Half act at random and half drive straight at the goal, so that hazards are often entered."""
    arena = Arena(task, len(seeds))
    observation = arena.reset(seeds)
    at_random = torch.arange(len(seeds))[:, None] % 2 == 1
    noise = 2 * torch.rand(len(seeds), agent.low.actions) - 1
    rows = []
    for _ in range(task.episode_decisions):
        body, pose, goal, view = agent.senses(observation)
        scene = agent.cost_model.read(view)
        subgoal = frames.shorten(frames.to_local(pose, goal), agent.farthest)
        touch = agent.touch(scene, torch.zeros_like(pose))
        steered = agent.low(agent.low_state(body, touch, subgoal))
        noise = hold_random_actions(noise, agent.settings.random_hold)
        actions = torch.where(at_random, noise, steered) * agent.saturation
        outcome = arena.step(actions)
        rows.append((observation, actions, outcome.cost))
        observation = outcome.observation
    observations, all_actions, costs = zip(*rows, strict=True)
    fields = {name: torch.stack([o[name] for o in observations]) for name in task.roles.fields}
    return Episodes(fields, torch.stack(all_actions), torch.stack(costs))


@torch.no_grad()
def set_limits(shield: Shield, episodes: Episodes) -> None:
    agent, familiarity = shield.agent, shield.familiarity
    seen = agent.senses(episodes.observation)

    # A component that never varied in simulation gets room for a real sensor's noise.
    centres, reaches, upright = [], [], agent.senses.upright(seen.body)
    for name in agent.senses.roles.body:
        least, most = episodes.observation[name][upright].aminmax(dim=0)
        reach = _ROOM * (most - least) / 2
        centres.append((least + most) / 2)
        reaches.append(reach.clamp(min=max(0.25 * float(reach.max()), 1e-3)))
    familiarity.body_centre.copy_(torch.cat(centres))
    familiarity.body_reach.copy_(torch.cat(reaches))

    # A view that departs by nothing from what the model knows is always familiar.
    view, model = seen.view.flatten(0, 1), agent.cost_model
    unexplained = model.unexplained(view, model.read(view), familiarity.sight)
    familiarity.unexplained_limit.copy_(unexplained.max().clamp(min=0.0))

    times, which = episodes.windows(shield.settings.horizon)
    standing = upright[times[0], which]  # The models never learned from a fallen robot.
    times, which = times[:, standing], which[standing]
    actions = agent.effective(episodes.actions[times, which])
    *_, paths = shield.imagination.play(seen.body[times[0], which], actions, torch.ones(len(times)))
    familiarity.spread_limit.copy_(2 * spread(paths).amax(dim=1, keepdim=True))

    motion = frames.motion_between(seen.pose[:-1], seen.pose[1:])
    fastest = torch.stack([frames.length(motion[..., :2]).max(), motion[..., 2].abs().max()])
    familiarity.jump_limit.copy_(_JUMP_PERIODS * fastest)
