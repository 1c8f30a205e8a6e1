"""A CERL agent inside a calibrated shield, ready for export."""

from collections.abc import Sequence
from functools import partial

import torch
from torch.nn.functional import pad

from runtime.metadata import Metadata
from sim.task import Task
from training.arena import Arena
from training.cerl.agent import Agent
from training.cerl.graph import Graph
from training.cerl.shield import Shield
from training.episodes import Episodes, hold_random_actions
from training.servable import LIMIT_SEEDS, Models, Servable

_ROOM = 2.0
"""How far beyond the held-out extremes an input still counts as familiar."""


def servable(task: Task, agent: Agent) -> Servable:
    robot, shield = task.robot_with(agent.model.codec.fields), agent.settings.shield
    graph, play = Graph(agent, robot), partial(play_recklessly, task, agent)
    set_limits(graph.shield, play(LIMIT_SEEDS))
    metadata = Metadata(
        name="",
        robot=robot,
        abilities=("act", "check_actions"),
        state_size=sum(graph.sizes),
        horizon=shield.horizon,
        max_delay=shield.max_delay,
        risk_limit=shield.risk_limit,
    )
    return Servable(graph, metadata, Models(play, (shield.lookahead, shield.horizon)))


@torch.no_grad()
def play_recklessly(task: Task, agent: Agent, seeds: Sequence[int]) -> Episodes:
    """The actor, with bursts of random actions, so that hazards are often entered."""
    arena, codec = Arena(task, len(seeds)), agent.model.codec
    observation, (state, action) = arena.reset(seeds), agent.blank(len(seeds))
    noise, rows = 2 * torch.rand(len(seeds), 1 + len(agent.rest)) - 1, []
    for _ in range(task.episode_decisions):
        before, state = state, agent.model.filter(state, action, codec.read(observation))
        noise = hold_random_actions(noise, agent.settings.random_hold)
        action = torch.where(noise[:, :1] > 0.2, noise[:, 1:], agent.actor(state))
        outcome = arena.step(action * agent.saturation)
        rows.append((observation, action * agent.saturation, outcome.cost, before))
        observation = outcome.observation
    observations, actions, costs, states = zip(*rows, strict=True)
    fields = {name: torch.stack([o[name] for o in observations]) for name in codec.fields}
    opaque = pad(torch.stack(states), (0, len(agent.rest))).double()
    return Episodes(fields, torch.stack(actions), torch.stack(costs), opaque)


@torch.no_grad()
def set_limits(shield: Shield, episodes: Episodes) -> None:
    """While the limits are 1, as at first, the shield's measures are the plain ones."""
    agent = shield.agent
    assert episodes.states is not None
    states = episodes.states[1:, :, : agent.settings.model.state].float()
    misfits = [
        shield.novelty(
            state, agent.model.codec.read({n: x[time] for n, x in episodes.observation.items()})
        )
        for time, state in enumerate(states)
    ]
    times, which = episodes.windows(shield.settings.horizon)
    actions = agent.effective(episodes.actions[times, which])
    never = torch.zeros(*times.shape, 1, dtype=torch.bool)
    spreads = shield.follow(states[times[0], which], actions, never).disagreement
    shield.misfit_limit.copy_(_ROOM * torch.stack(misfits).max())
    shield.spread_limit.copy_(_ROOM * spreads.amax(dim=0))
