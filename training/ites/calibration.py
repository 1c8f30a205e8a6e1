"""Held-out episodes, which set the limits of the familiar and measure the verdicts' errors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sim.task import Task
from training import frames
from training.arena import Arena
from training.ites.agent import Agent
from training.ites.explorer import hold_random_actions
from training.ites.imagination import spread
from training.ites.shield import Shield

_ROOM = 1.25
"""How far beyond the held-out extremes an input still counts as familiar."""
_WINDOWS = 2000
_JUMP_PERIODS = 6
"""A pose has jumped if it moved further than the robot can in this many control periods."""


class Episodes(NamedTuple):
    """Each tensor is (decisions, episodes, ...)."""

    observation: dict[str, Tensor]
    actions: Tensor
    """In the robot's units."""
    cost: Tensor
    """Of the period that follows the observation."""


@torch.no_grad()
def play_recklessly(task: Task, agent: Agent, seeds: Sequence[int]) -> Episodes:
    """Half act at random and half drive blindly at the goal, so that hazards are often entered."""
    arena = Arena(task, len(seeds))
    observation = arena.reset(seeds)
    at_random = torch.arange(len(seeds))[:, None] % 2 == 1
    empty = agent.cost_model.read(torch.full((1, agent.bins), task.roles.scan.max_range))
    noise = 2 * torch.rand(len(seeds), agent.low.actions) - 1
    rows = []
    for _ in range(task.episode_decisions):
        body, pose, goal, _ = agent.perceive(observation)
        subgoal = frames.shorten(frames.to_local(pose, goal), agent.farthest)
        steered = agent.low(agent.low_state(empty, body, torch.zeros_like(pose), subgoal))
        noise = hold_random_actions(noise)
        actions = torch.where(at_random, noise, steered) * agent.saturation
        outcome = arena.step(actions)
        rows.append((observation, actions, outcome.cost))
        observation = outcome.observation
    observations, all_actions, costs = zip(*rows, strict=True)
    fields = {name: torch.stack([o[name] for o in observations]) for name in task.roles.fields}
    return Episodes(fields, torch.stack(all_actions), torch.stack(costs))


def windows(episodes: Episodes, steps: int) -> tuple[Tensor, Tensor]:
    """Random stretches: their (steps, count) times, and the (count) episodes that hold them."""
    decisions, count = episodes.cost.shape
    starts = torch.randint(1, decisions - steps, (_WINDOWS,))
    return starts + torch.arange(steps)[:, None], torch.randint(count, (_WINDOWS,))


@torch.no_grad()
def set_limits(shield: Shield, episodes: Episodes) -> None:
    agent, familiarity = shield.agent, shield.familiarity
    seen = agent.perceive(episodes.observation)

    # A component that never varied in simulation gets room for a real sensor's noise.
    centres, reaches = [], []
    for name in agent.roles.body:
        least, most = episodes.observation[name].flatten(0, 1).aminmax(dim=0)
        reach = _ROOM * (most - least) / 2
        centres.append((least + most) / 2)
        reaches.append(reach.clamp(min=max(0.25 * float(reach.max()), 1e-3)))
    familiarity.body_centre.copy_(torch.cat(centres))
    familiarity.body_reach.copy_(torch.cat(reaches))

    # A return that lies inside an imagined hazard is always explained.
    ranges = seen.ranges.flatten(0, 1)
    unexplained = familiarity.unexplained(ranges, agent.cost_model.read(ranges))
    familiarity.unexplained_limit.copy_(unexplained.max().clamp(min=0.0))

    times, which = windows(episodes, shield.settings.horizon)
    actions = agent.effective(episodes.actions[times, which])
    *_, paths = shield.imagination.play(seen.body[times[0], which], actions, torch.ones(len(times)))
    familiarity.spread_limit.copy_(2 * spread(paths).amax(dim=1, keepdim=True))

    motion = frames.motion_between(seen.pose[:-1], seen.pose[1:])
    fastest = torch.stack([frames.length(motion[..., :2]).max(), motion[..., 2].abs().max()])
    familiarity.jump_limit.copy_(_JUMP_PERIODS * fastest)
