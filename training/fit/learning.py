"""How a guard learns from logs: where its actuators saturate, how it moves, and what is unsafe."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from bridge.spec import RobotSpec
from models_export.safety import frames
from sim.task import Description
from training.fit import data
from training.fit.settings import FitSettings
from training.logs.track import Track
from training.models.cost_model import CostModelLearner, CostModelSettings
from training.models.map_model import MAP_MODEL
from training.models.observations import ObservationParser
from training.models.planar import PlanarModels
from training.models.world_model import WorldModelLearner, WorldModelSettings
from training.rl.episodes import Episodes
from training.rl.replay import Batch

_ANNEALING = (1.0, 1.0, 0.5, 0.15, 0.03)
_SAMPLE = 20_000
_SOLID_ERROR = 2.0
"""Hazards count as solid unless the model errs less than this many times as much in them."""


def learn(
    robot: RobotSpec,
    blocks: Sequence[Track],
    hazards: Sequence[Track] | None,
    settings: FitSettings,
) -> PlanarModels:
    """Learn motion from the blocks, unless a drive is declared, and costs from `hazards`."""
    parser, period = ObservationParser(Description(robot, saturation=())), robot.control_period
    steps, lookahead = data.free_steps(blocks, parser), settings.lookahead_steps(period)
    sample = torch.randperm(len(steps["body"]))[:_SAMPLE]
    some = {name: rows[sample] for name, rows in steps.items()}
    top_speed = float(frames.length(some["body"][:, parser.velocity]).quantile(0.995))
    cost_model = replace(
        CostModelSettings() if parser.roles.scan else MAP_MODEL, pair_span=lookahead + 1
    )
    reach = max(1.2 * top_speed * lookahead * period, 0.5)
    # A cost model that is to learn must not take its hazards from the footprint.
    unknown = replace(robot, roles=replace(parser.roles, drive=None))
    description = Description(unknown, find_saturation(robot, some))
    models = PlanarModels(description, WorldModelSettings(), cost_model, reach)

    actions = models.normalize_action(some["action"])
    models.least_known.copy_(actions.quantile(0.002, dim=0).minimum(models.rest))
    models.most_known.copy_(actions.quantile(0.998, dim=0).maximum(models.rest))
    models.body_scale.fit(steps["body"])
    if not parser.roles.drive:
        steps |= {"action": models.normalize_action(steps["action"])}
        _learn_motion(models, steps, settings.updates)
    if hazards:
        _learn_hazards(models, hazards, cost_model, settings.updates)
    return models.requires_grad_(False)


def hazards_are_solid(models: PlanarModels, episodes: Episodes) -> bool:
    """Whether the robot's motion departs from the model's when it meets a hazard."""
    bodies, costly = models.parser.body(episodes.observation), episodes.cost[:-1] > 0
    actions, live = models.normalize_action(episodes.actions[:-1]), episodes.live[1:]

    def error(which: Tensor) -> Tensor:
        before = bodies[:-1][which]
        after, _ = models.world_model(before, before.new_zeros(len(before), 3), actions[which])
        return frames.length((after - bodies[1:][which])[:, models.parser.velocity]).mean()

    return not error(live & costly) < _SOLID_ERROR * error(live & ~costly)


def find_saturation(robot: RobotSpec, steps: Batch) -> tuple[float, ...]:
    """For each actuator, the clipping with which a linear model best predicts the body.

    A network that had to find a saturation at 5% of the range would blur it.
    """
    low, high = map(torch.as_tensor, robot.action.bounds)
    actions, body = (steps["action"] - (low + high) / 2).double(), steps["body"].double()
    change = steps["next_body"] - body
    change = change / change.std(dim=0).clamp(min=1e-3 * float(change.std(dim=0).max()))

    def loss(limits: Tensor) -> float:
        inputs = torch.cat([body, (actions / limits).clamp(-1, 1), body[:, :1] ** 0], dim=1)
        gram = inputs.T @ inputs + 1e-6 * torch.eye(inputs.shape[1])
        return float((inputs @ torch.linalg.solve(gram, inputs.T @ change) - change).square().sum())

    limits = (high - low) / 2
    for actuator in torch.eye(len(limits)):
        tried = [limits * 2 ** (-actuator * eighths / 8) for eighths in range(64)]
        losses = torch.tensor([loss(one) for one in tried])
        # Clipping must clearly help, since it hides from the model whatever lies beyond.
        if losses.min() < 0.9 * losses[0]:
            limits = tried[int(losses.argmin())]
    return tuple(limits.tolist())


def _learn_motion(guard: PlanarModels, steps: Batch, updates: int) -> None:
    settings = WorldModelSettings()
    rows = (1 - settings.holdout) * len(steps["body"])
    epochs = updates / len(_ANNEALING) * settings.batch_size / rows
    learner = WorldModelLearner(
        guard.world_model, replace(settings, pretrain_epochs=epochs, epochs=epochs)
    )
    for stage, factor in enumerate(_ANNEALING):
        learner.optimizer.scale_lr(factor)
        learner.fit(steps, pretrain=stage == 0)


def _learn_hazards(
    guard: PlanarModels, blocks: Sequence[Track], settings: CostModelSettings, updates: int
) -> None:
    learner, parser = CostModelLearner(guard.cost_model, settings), guard.parser
    for index in torch.randperm(len(blocks)):  # The replay may not hold them all.
        seen, unsafe = data.observed(blocks[index]), torch.as_tensor(blocks[index].cost > 0)
        learner.add_episode(parser.pose(seen), parser.view(seen), unsafe)
    guard.cost_model.settle()
    for factor in _ANNEALING:
        learner.optimizer.scale_lr(factor)
        for _ in range(updates // len(_ANNEALING)):
            learner.update()
