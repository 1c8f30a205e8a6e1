"""An ITES agent inside a calibrated shield, ready for export."""

from functools import partial

from runtime.metadata import Metadata
from sim.task import Task
from training.ites import calibration
from training.ites.agent import Agent
from training.ites.graph import Graph
from training.ites.parts import parts
from training.servable import LIMIT_SEEDS, Models, Servable


def servable(task: Task, agent: Agent) -> Servable:
    robot, shield = task.robot_with(task.roles.fields), agent.settings.shield
    graph, play = Graph(agent), partial(calibration.play_recklessly, task, agent)
    calibration.set_limits(graph.shield, play(LIMIT_SEEDS))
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
