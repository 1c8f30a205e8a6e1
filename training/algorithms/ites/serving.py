"""An ITES agent inside the safety layer, ready for export."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from models_export.reckoning.graph import ReckoningGraph
from models_export.safety import frames
from models_export.safety.graph import SafeGraph
from sim.task import Task
from training.algorithms.ites.agent import Agent
from training.algorithms.ites.parts import parts
from training.algorithms.ites.policy import HierarchicalPolicy, LowLevelBrake
from training.export.servable import LIMIT_SEEDS, Models, Servable
from training.models.calibration import build_graph, calibrate
from training.models.geometry import declared_motion, geometric_graph
from training.models.hazards import LearnedHazards
from training.models.reckoned import make_reckoner
from training.rl.episodes import Episodes, Player, hold_random_actions, play


def servable(task: Task, agent: Agent) -> Servable:
    if agent.parser.sees_things:
        return _from_sensors(task, agent)
    robot, settings = task.robot_with(task.roles.fields), agent.settings.shield
    playing = partial(play_recklessly, task, agent)
    if task.roles.drive:
        motion = declared_motion(robot, agent, settings)
        policy = HierarchicalPolicy(agent, motion[1].lookahead, searches_subgoals=False)
        eyes = LearnedHazards(agent, task.solid)
        return _servable(
            geometric_graph(robot, agent, motion, settings.max_delay, eyes, policy), agent, playing
        )
    episodes, walks = playing(LIMIT_SEEDS), task.roles.up is not None
    # A brake that was learned in imagination would find a gait that only the model can walk.
    brake = LowLevelBrake(agent, episodes) if walks else None
    calibrated = calibrate(agent, settings, robot.control_period, episodes, task.solid, brake)
    policy = HierarchicalPolicy(agent, calibrated.limits.lookahead, searches_subgoals=walks)
    graph = build_graph(robot, agent, calibrated, episodes, settings.max_delay, policy)
    return _servable(graph, agent, playing)


def _from_sensors(task: Task, agent: Agent) -> Servable:
    reckoner, settings = make_reckoner(task), agent.settings.shield
    episodes = (playing := partial(play_recklessly, task, agent))(LIMIT_SEEDS)
    fitted = calibrate(
        agent, settings, agent.period, episodes, task.solid, rings=reckoner.kinds[1:]
    )
    policy = HierarchicalPolicy(agent, fitted.limits.lookahead, searches_subgoals=False)
    inner = build_graph(task.robot, agent, fitted, episodes, settings.max_delay, policy)
    graph = ReckoningGraph(task.robot_with(reckoner.sensors), reckoner, inner)
    return Servable(graph, graph.metadata(), Models(playing, inner.tested_horizons))


def _servable(graph: SafeGraph, agent: Agent, playing: Callable) -> Servable:
    models = Models(playing, graph.tested_horizons, partial(parts, agent))
    return Servable(graph, graph.metadata(), models)


def play_recklessly(task: Task, agent: Agent, seeds: Sequence[int]) -> Episodes:
    """Half act at random and half drive straight at the goal, so that hazards are often entered."""

    def player(robots: int) -> Player:
        at_random = torch.arange(robots)[:, None] % 2 == 1
        noise = 2 * torch.rand(robots, agent.low.actions) - 1

        def act(observation: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            body, pose, goal, view = agent.parser(observation)
            subgoal = frames.shorten(frames.to_local(pose, goal), agent.farthest)
            clearances = agent.clearances(agent.cost_model.read(view), torch.zeros_like(pose))
            steered = agent.low(agent.low_state(body, clearances, subgoal))
            noise.copy_(hold_random_actions(noise, agent.settings.random_hold))
            return agent.denormalize_action(torch.where(at_random, noise, steered)), torch.empty(
                robots, 0
            )

        return act

    fields = task.robot.observation if agent.parser.sees_things else task.roles.fields
    return play(task, seeds, tuple(fields), player)
