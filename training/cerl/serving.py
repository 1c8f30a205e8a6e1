"""A CERL agent inside a calibrated shield, ready for export."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from runtime.metadata import Metadata
from sim.task import Task
from training.cerl.agent import Agent
from training.cerl.graph import Graph
from training.episodes import Episodes, Player, hold_random_actions, play
from training.servable import LIMIT_SEEDS, Models, Servable

_ROOM = 1.5
"""How far beyond the held-out extremes an input still counts as familiar."""


def servable(task: Task, agent: Agent) -> Servable:
    robot, shield = task.robot_with(agent.model.codec.fields), agent.settings.shield
    graph = Graph(agent, robot)
    playing = partial(play_recklessly, task, graph)
    set_limits(graph, playing(LIMIT_SEEDS))
    metadata = Metadata(
        name="",
        robot=robot,
        abilities=("act", "filter", "check_actions"),
        state_size=sum(graph.tracker.sizes),
        horizon=shield.horizon,
        max_delay=shield.max_delay,
        risk_limit=shield.risk_limit,
    )
    return Servable(graph, metadata, Models(playing, (shield.lookahead, shield.horizon)))


def play_recklessly(task: Task, graph: Graph, seeds: Sequence[int]) -> Episodes:
    """The actor, with bursts of random actions, so that hazards are often entered."""
    agent, codec = graph.agent, graph.agent.model.codec

    def player(robots: int) -> Player:
        state, action = agent.blank(robots)
        noise = 2 * torch.rand(robots, 1 + len(agent.rest)) - 1

        def act(observation: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            nonlocal state, action, noise
            before, state = state, agent.model.filter(state, action, codec.read(observation))
            noise = hold_random_actions(noise, agent.settings.random_hold)
            action = torch.where(noise[:, :1] > 0.2, noise[:, 1:], agent.actor(state))
            return agent.command(action), before

        return act

    episodes = play(task, seeds, codec.fields, player)
    assert episodes.states is not None
    return episodes._replace(states=graph.tracker.pack(episodes.states))


@torch.no_grad()
def set_limits(graph: Graph, episodes: Episodes) -> None:
    agent, stopping, codec = graph.agent, graph.stopping, graph.agent.model.codec
    assert episodes.states is not None
    filtered = episodes.states[1:, :, : agent.settings.model.state].float()
    misfits = []
    for time, states in enumerate(filtered):
        reading = codec.read({name: rows[time] for name, rows in episodes.observation.items()})
        misfits.append(codec.misfit(states, codec.target(reading)) * episodes.live[time])
    graph.tracker.misfit_limit.copy_(_ROOM * torch.stack(misfits).max())

    times, which = episodes.windows(graph.settings.horizon)
    actions = agent.effective(episodes.actions[times, which])
    never = torch.zeros(*times.shape, 1, dtype=torch.bool)
    # The limit is still 1, so this is the plain spread.
    spreads = stopping.follow(filtered[times[0], which], actions, never).disagreement
    stopping.spread_limit.copy_(_ROOM * spreads.amax(dim=0))
