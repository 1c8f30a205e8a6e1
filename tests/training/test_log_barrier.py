"""The constrained optimisers, on problems whose optima are known."""

import pytest
import torch
from torch import nn

from training.algorithms.cerl.augmented_lagrangian import (
    AugmentedLagrangian,
    AugmentedLagrangianSettings,
)
from training.algorithms.cerl.log_barrier import BarrierSettings, LogBarrier
from training.nn.networks import Optimizer

# What to maximise, what to keep below zero, a bound on its curvature, and the optimum.
PROBLEMS = {
    "a slope on a disc": (lambda x: 3 * x[0] + 4 * x[1], lambda x: x @ x - 1, 2.0, (0.6, 0.8)),
    "a peak behind a wall": (
        lambda x: -(x[0] - 2).square() - (x[1] - 1).square(),
        lambda x: x[0] + x[1] - 1,
        0.01,
        (1.0, 0.0),
    ),
    "a peak inside": (lambda x: -(x - 0.3).square().sum(), lambda x: x @ x - 1, 2.0, (0.3, 0.3)),
}


def solve(optimiser, problem, start=(0.0, 0.0), steps=500, lr=0.05, noise=0.0, bound=True):
    """The last iterate, and the constraint at each."""
    objective, constraint, *_ = PROBLEMS[problem]
    x, levels = nn.Parameter(torch.tensor(start, dtype=torch.float64)), []
    optimizer = Optimizer([x], lr)
    solver = optimiser(optimizer)
    for step in range(steps):
        optimizer.scale_lr(1 - step / steps)
        gain = objective(x) + noise * torch.randn(2, dtype=torch.float64) @ x
        solver.step(gain, constraint(x), -constraint(x).item(), 0 * x.sum(), bound=bound)
        levels.append(constraint(x).item())
    return x.detach().float(), torch.tensor(levels, dtype=torch.float64)


def barrier(problem, **changes):
    settings = {"eta": 1.0, "eta_decay": 0.01} | changes
    return lambda optimizer: LogBarrier(
        optimizer, BarrierSettings(smoothness=PROBLEMS[problem][2], **settings)
    )


@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_iterate_is_feasible_and_the_last_is_optimal(problem):
    x, levels = solve(barrier(problem), problem)
    assert levels.max() < 0
    torch.testing.assert_close(x, torch.tensor(PROBLEMS[problem][3]), atol=0.02, rtol=0)


@pytest.mark.parametrize("problem", list(PROBLEMS)[:2])
def test_no_rate_and_no_noise_in_the_objective_uses_more_than_half_the_slack(problem):
    _, levels = solve(barrier(problem, eta=1e-3), problem, steps=30, lr=100.0, noise=3.0)
    assert levels.max() > -0.01
    assert (levels[1:] <= levels[:-1] / 2 + 1e-12).all()


def test_from_outside_it_recovers_and_then_stays_inside():
    problem = "a slope on a disc"
    x, levels = solve(barrier(problem), problem, start=(2.0, 2.0))
    inside = int((levels < 0).nonzero()[0])
    assert 0 < inside < 150
    assert levels[inside:].max() < 0
    torch.testing.assert_close(x, torch.tensor([0.6, 0.8]), atol=0.02, rtol=0)


def test_in_search_of_a_start_the_price_of_cost_rises_only_by_degrees():
    problem, start = "a slope on a disc", (2.0, 2.0)
    _, levels = solve(barrier(problem, recovery_rate=0.01), problem, start, bound=False)
    assert levels[5] > levels[0] > 0 > levels[-1]


def test_upkeep_counts_in_full_even_without_slack():
    x = nn.Parameter(torch.ones(2))
    solver = LogBarrier(Optimizer([x], 0.1), BarrierSettings())
    solver.step(x[1], x[0], -1.0, 0.001 * x[1], bound=True)
    assert x.tolist() == pytest.approx([0.9, 0.9], abs=1e-3)


def test_the_augmented_lagrangian_finds_the_optimum_but_strays_on_the_way():
    settings = AugmentedLagrangianSettings(stiffness=0.02)
    problem = "a peak behind a wall"
    x, levels = solve(
        lambda optimizer: AugmentedLagrangian(optimizer, settings), problem, steps=900
    )
    assert levels.max() > 0.5
    torch.testing.assert_close(x, torch.tensor([1.0, 0.0]), atol=0.02, rtol=0)
