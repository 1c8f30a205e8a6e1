"""How a guard learns from logs: its actuators' limits, its models, and then how to brake."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from bridge.spec import RobotSpec
from sim.task import Description
from training import frames
from training.fit import data
from training.fit.guard import Guard
from training.fit.settings import FitSettings, GuardSettings
from training.ites.calibration import coasting
from training.ites.cost_model import CostModelLearner, CostModelSettings
from training.ites.presets import MAP_MODEL
from training.ites.world_model import WorldModelLearner
from training.logs.track import Track
from training.networks import Descent
from training.replay import Batch
from training.senses import Senses

_ANNEALING = (1.0, 1.0, 0.5, 0.15, 0.03)
_SAMPLE = 20_000


def learn(robot: RobotSpec, blocks: Sequence[Track], settings: FitSettings) -> Guard:
    senses = Senses(Description(robot, saturation=()))
    steps = data.free_steps(blocks, senses)
    sample = torch.randperm(len(steps["body"]))[:_SAMPLE]
    some = {name: rows[sample] for name, rows in steps.items()}
    top_speed = float(frames.length(some["body"][:, senses.velocity]).quantile(0.995))
    shield = settings.shield(robot.control_period, top_speed)
    cost_model = CostModelSettings() if senses.roles.scan else MAP_MODEL
    models = GuardSettings(shield, replace(cost_model, pair_span=shield.lookahead + 1))
    reach = max(1.2 * top_speed * shield.lookahead * robot.control_period, 0.5)
    guard = Guard(Description(robot, find_saturation(robot, some)), models, reach)

    actions = guard.effective(some["action"])
    guard.least_logged.clamp_(max=actions.quantile(0.002, dim=0))
    guard.most_logged.clamp_(min=actions.quantile(0.998, dim=0))
    guard.body_scale.fit(steps["body"])
    _learn_motion(guard, steps | {"action": guard.effective(steps["action"])}, models, settings)
    _learn_hazards(guard, blocks, models.cost_model, settings.updates)
    _learn_to_brake(guard, some["body"], settings.updates // 12)
    guard.shield_settings = replace(shield, coasting=coasting(guard, some["body"]))
    return guard.requires_grad_(False)


def find_saturation(robot: RobotSpec, steps: Batch) -> tuple[float, ...]:
    """For each actuator, the clipping with which a linear model best predicts the body.

    A network that had to find a saturation at 5% of the range would blur it.
    """
    low, high = map(torch.as_tensor, robot.action.bounds)
    actions, body = (steps["action"] - (low + high) / 2).double(), steps["body"].double()
    change = steps["next_body"] - body
    change = change / change.std(dim=0).clamp(min=1e-3 * float(change.std(dim=0).max()))

    def misfit(limits: Tensor) -> float:
        inputs = torch.cat([body, (actions / limits).clamp(-1, 1), body[:, :1] ** 0], dim=1)
        gram = inputs.T @ inputs + 1e-6 * torch.eye(inputs.shape[1])
        return float((inputs @ torch.linalg.solve(gram, inputs.T @ change) - change).square().sum())

    limits = (high - low) / 2
    for actuator in torch.eye(len(limits)):
        tried = [limits * 2 ** (-actuator * eighths / 8) for eighths in range(64)]
        misfits = torch.tensor([misfit(one) for one in tried])
        # Clipping must clearly help, since it hides from the model whatever lies beyond.
        if misfits.min() < 0.9 * misfits[0]:
            limits = tried[int(misfits.argmin())]
    return tuple(limits.tolist())


def _learn_motion(guard: Guard, steps: Batch, models: GuardSettings, fit: FitSettings) -> None:
    rows = (1 - models.world_model.holdout) * len(steps["body"])
    epochs = fit.updates / len(_ANNEALING) * models.world_model.batch_size / rows
    settings = replace(models.world_model, pretrain_epochs=epochs, epochs=epochs)
    learner = WorldModelLearner(guard.world_model, settings)
    for stage, factor in enumerate(_ANNEALING):
        learner.descent.scale_rate(factor)
        learner.fit(steps, pretrain=stage == 0)


def _learn_hazards(
    guard: Guard, blocks: Sequence[Track], settings: CostModelSettings, updates: int
) -> None:
    learner, senses = CostModelLearner(guard.cost_model, settings), guard.senses
    for index in torch.randperm(len(blocks)):  # The replay may not hold them all.
        seen, unsafe = data.observed(blocks[index]), torch.as_tensor(blocks[index].cost > 0)
        learner.add_episode(senses.pose(seen), senses.view(seen), unsafe)
    guard.cost_model.settle()
    for factor in _ANNEALING:
        learner.descent.scale_rate(factor)
        for _ in range(updates // len(_ANNEALING)):
            learner.update()


def _learn_to_brake(guard: Guard, bodies: Tensor, updates: int) -> None:
    """In imagination, from logged states. A small price on effort makes it end at rest."""
    descent = Descent(guard.braking.parameters(), rate=5e-3)
    for _ in range(updates):
        body, losses = bodies[torch.randint(len(bodies), (64,))], []
        for _ in range(guard.shield_settings.lookahead):
            action = guard.brake(body)
            body, _ = guard.world_model(body, body.new_zeros(len(body), 3), action)
            speed = frames.length(body[:, guard.senses.velocity]) / guard.shield_settings.rest_speed
            losses.append(speed.mean() + 0.5 * (action - guard.rest).square().mean())
        descent.minimize(torch.stack(losses).mean())
