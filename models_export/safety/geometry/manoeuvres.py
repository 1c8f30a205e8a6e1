"""What a base might do to get round something, as shares of its speed and of its turn rate."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

Leg = tuple[float, float, float]
"""A speed, a turn rate, and the share of the lookahead that they last. The last leg goes on."""

_SIDES = (1, -1)


class Manoeuvres(NamedTuple):
    """Each is (T, N, 1)."""

    speeds: Tensor
    turns: Tensor


def manoeuvres(steps: int) -> Manoeuvres:
    """Return them all. Those that are also worth beginning a little later come first."""
    swerves = [
        [(speed, side * turn, share), (speed, 0, 1)]
        for speed, share, turn, side in product((1, 0.55), (0.25, 0.5), (0.2, 0.45, 1), _SIDES)
    ]
    straight = [[(speed, 0, 1)] for speed in (1, 0.75, 0.55, 0.3, 0.12, 0)]
    lane_changes = [
        [(speed, side * turn, share), (speed, -side * turn, share), (speed, 0, 1)]
        for speed, share, turn, side in product((1, 0.55), (0.2, 0.4), (0.5, 1), _SIDES)
    ]
    arcs = [
        [(speed, side * turn, 1)] for speed, turn, side in product((0.7, 0.3), (0.3, 0.8), _SIDES)
    ]
    spins = [
        [(0, side * turn, share), (0.6, 0, 1)]
        for (turn, share), side in product(
            ((0.3, 0.15), (1, 0.15), (1, 0.3), (1, 0.5), (1, 1)), _SIDES
        )
    ]
    # For a robot that has no room to turn where it is.
    shunts = [
        [(speed, side * turn, 0.3), (0.2, side, 0.3), (0.4, 0, 1)]
        for speed, turn, side in product((-0.3, 0.3), (0, 0.5), _SIDES)
    ]
    every: list = [*straight, *swerves, *lane_changes, *arcs, *spins, *shunts]
    table = torch.stack([_spelled_out(one, steps) for one in every], dim=1)
    return Manoeuvres(*table.split(1, dim=-1))


def _spelled_out(legs: Sequence[Leg], steps: int) -> Tensor:
    rows = [
        (speed, turn) for speed, turn, share in legs for _ in range(max(1, round(share * steps)))
    ]
    return torch.tensor(rows[:steps], dtype=torch.float32)
