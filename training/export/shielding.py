"""The safety layer round any policy whose agent has planar models."""

from collections.abc import Callable, Sequence

from torch import Tensor

from models_export.reckoning.graph import ReckoningGraph
from models_export.safety.limits import Limits
from models_export.safety.policy import Policy
from models_export.safety.settings import ShieldSettings
from sim.task import Task
from training.export.servable import LIMIT_SEEDS, Models, Servable
from training.models.calibration import build_graph, calibrate
from training.models.geometry import declared_motion, geometric_graph
from training.models.hazards import LearnedHazards
from training.models.planar import PlanarModels
from training.models.reckoned import make_reckoner
from training.rl.episodes import Episodes


def shielded(
    task: Task,
    fields: Sequence[str],
    models: PlanarModels,
    settings: ShieldSettings,
    policy: Callable[[Limits], Policy],
    playing: Callable[[Sequence[int]], Episodes],
    brake: Callable[[Episodes], Callable[[Tensor], Tensor]] | None = None,
) -> Servable:
    """The file will ask for the `fields`. `playing` is as `Models.play`.

    Without a way to make a `brake`, one is learned.
    """
    robot = task.robot_with(fields)
    if task.roles.drive:
        motion, eyes = declared_motion(robot, models, settings), LearnedHazards(models, task.solid)
        layer = geometric_graph(robot, models, motion, settings.max_delay, eyes, policy(motion[1]))
        return Servable(layer, layer.metadata(), Models(playing, layer.tested_horizons))

    reckoner = make_reckoner(task) if models.parser.sees_things else None
    episodes, rings = playing(LIMIT_SEEDS), reckoner.kinds[1:] if reckoner else ()
    braking = brake(episodes) if brake else None
    fitted = calibrate(models, settings, models.period, episodes, task.solid, braking, rings)
    inner = task.robot if reckoner else robot
    layer = build_graph(inner, models, fitted, episodes, settings.max_delay, policy(fitted.limits))
    graph = ReckoningGraph(robot, reckoner, layer) if reckoner else layer
    return Servable(graph, graph.metadata(), Models(playing, layer.tested_horizons))
