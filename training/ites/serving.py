"""An ITES agent inside a calibrated shield, ready for export."""

from dataclasses import replace
from functools import partial

from runtime.metadata import Metadata
from sim.task import OWN_ENGINE, Task
from training.ites import calibration
from training.ites.agent import Agent
from training.ites.graph import Graph
from training.ites.parts import parts
from training.servable import LIMIT_SEEDS, Models, Servable


def servable(task: Task, agent: Agent) -> Servable:
    robot, shield = task.robot_with(task.roles.fields), agent.settings.shield
    play = partial(calibration.play_recklessly, task, agent)
    episodes = play(LIMIT_SEEDS)
    if task.engine == OWN_ENGINE:  # The setting was not made for it, and may be far too short.
        measured = calibration.coasting(
            agent, agent.senses.body(episodes.observation)[episodes.live]
        )
        agent.shield_settings = replace(shield, coasting=max(shield.coasting, measured))
    graph = Graph(agent)
    calibration.set_limits(graph.shield, episodes)
    metadata = Metadata(
        name="",
        robot=robot,
        abilities=("act", "filter", "subgoal", "path", "check_subgoal", "check_actions"),
        state_size=sum(graph.sizes),
        horizon=shield.horizon,
        max_delay=shield.max_delay,
        risk_limit=shield.risk_limit,
    )
    horizons = (shield.lookahead, shield.horizon)
    return Servable(graph, metadata, Models(play, horizons, partial(parts, agent)))
