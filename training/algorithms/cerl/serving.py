"""A CERL agent inside the safety layer, ready for export."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from bridge.errors import ForestallError
from models_export.safety import frames, imagination
from models_export.safety.graph import SafeGraph
from models_export.safety.limits import Experience, measure_limits, measure_motion
from sim.task import Task
from training.algorithms.cerl.agent import Agent
from training.algorithms.cerl.filtering_actor import FilteringActor
from training.algorithms.cerl.latent import GroundHazards, LatentDynamics, LatentHazards
from training.algorithms.cerl.swerves import ActorPolicy, Swerves
from training.export.servable import LIMIT_SEEDS, Models, Servable
from training.export.shielding import shielded
from training.rl.episodes import Episodes, Player, hold_random_actions, play

_ROOM = 1.5
"""How far beyond the held-out extremes a reading still counts as familiar."""


def servable(task: Task, agent: Agent) -> Servable:
    if not agent.planar:
        return _in_latent_space(task, agent)
    inputs, settings = agent.settings.inputs(task), agent.settings.shield
    fields = tuple(task.robot.observation) if agent.planar.parser.sees_things else inputs

    def playing(seeds: Sequence[int]) -> Episodes:
        return play_recklessly(task, agent, seeds, fields)._replace(states=None)

    return shielded(task, inputs, agent.planar, settings, lambda _: FilteringActor(agent), playing)


@torch.no_grad()
def _in_latent_space(task: Task, agent: Agent) -> Servable:
    robot, settings = task.robot_with(agent.model.codec.fields), agent.settings.shield
    if settings.margin:
        raise ForestallError("CERL's model knows no metres; lower --shield.risk-limit instead")
    period, episodes = robot.control_period, play_recklessly(task, agent, LIMIT_SEEDS)
    assert episodes.states is not None
    # Each is the state after the observation of its row.
    states, horizon = (
        episodes.states[1:],
        settings.horizon_steps(period, settings.lookahead_steps(period)),
    )
    top_speed = float(frames.length(agent.model.velocity(states)).quantile(0.999))
    dynamics = LatentDynamics(agent, period, top_speed)
    dynamics.loss_limit.copy_(_ROOM * _worst_reconstruction(agent, episodes, states))

    times, which = episodes.windows(horizon)
    actions = agent.normalize_action(episodes.actions[times, which])
    experience = Experience(states[times[0], which], actions)
    motion = measure_motion(dynamics, agent.rest, experience)
    limits = measure_limits(
        dynamics, settings, period, motion, imagination.play(dynamics, experience.states, actions)
    )
    ground = agent.model.ground
    models = (
        dynamics,
        GroundHazards(ground) if ground else LatentHazards(agent),
        Swerves(agent, limits),
    )
    graph = SafeGraph(robot, agent, models, limits, settings.max_delay, ActorPolicy(agent))
    graph.perceive.calibrate(episodes.observation, episodes.live)

    def playing(seeds: Sequence[int]) -> Episodes:
        played = play_recklessly(task, agent, seeds)
        assert played.states is not None
        counts = torch.arange(len(played.states))[:, None, None].expand(-1, played.cost.shape[1], 1)
        memories = torch.cat([played.states, counts], dim=-1).double()
        after = sum(graph.step_sizes)
        return played._replace(
            states=pad(memories, (sum(graph.sizes) - after - dynamics.memory_size, after))
        )

    return Servable(graph, graph.metadata(), Models(playing, graph.tested_horizons))


def play_recklessly(
    task: Task, agent: Agent, seeds: Sequence[int], fields: Sequence[str] = ()
) -> Episodes:
    """The actor, with bursts of random actions, so that hazards are often entered."""
    model = agent.model

    def player(robots: int) -> Player:
        state, action = agent.blank(robots)
        noise = 2 * torch.rand(robots, 1 + len(agent.rest)) - 1

        def act(observation: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            nonlocal state, action, noise
            before, state = state, model.observe(state, action, model.read(observation, state))
            noise = hold_random_actions(noise, agent.settings.random_hold)
            action = torch.where(noise[:, :1] > 0.2, noise[:, 1:], agent.actor(state))
            return agent.denormalize_action(action), before

        return act

    return play(task, seeds, fields or model.codec.fields, player)


def _worst_reconstruction(agent: Agent, episodes: Episodes, states: Tensor) -> Tensor:
    codec, losses = agent.model.codec, []
    for time, after in enumerate(states):
        reading = codec.read({name: rows[time] for name, rows in episodes.observation.items()})
        losses.append(codec.reconstruction_loss(after, codec.target(reading)) * episodes.live[time])
    return torch.stack(losses).max()
