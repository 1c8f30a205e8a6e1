"""An ITES agent inside the safety layer, ready for export."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from models_export.safety import frames
from sim.task import Task
from training.algorithms.ites.agent import Agent
from training.algorithms.ites.parts import parts
from training.algorithms.ites.policy import HierarchicalPolicy, LowLevelBrake
from training.export.servable import Servable
from training.export.shielding import shielded
from training.rl.episodes import Episodes, Player, hold_random_actions, play


def servable(task: Task, agent: Agent) -> Servable:
    walks = task.roles.up is not None
    ready = shielded(
        task,
        agent.settings.inputs(task),
        agent,
        agent.settings.shield,
        lambda limits: HierarchicalPolicy(agent, limits.lookahead, searches_subgoals=walks),
        partial(play_recklessly, task, agent),
        # A brake that was learned in imagination would find a gait that only the model can walk.
        partial(LowLevelBrake, agent) if walks else None,
    )
    if agent.parser.sees_things or not ready.models:
        return ready
    return replace(ready, models=replace(ready.models, parts=partial(parts, agent)))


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
