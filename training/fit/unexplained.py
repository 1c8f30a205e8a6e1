"""Costs that geometry does not explain, which are left for a cost model to learn."""

import sys
from collections.abc import Sequence

import numpy as np
import torch

from models_export.safety.geometry.lidar import make_lidars
from models_export.safety.geometry.shape import Shape
from training.fit import data
from training.logs.track import Track

_EXPLAINED = 0.1
"""A cost is a contact if a return lies within so many metres of the footprint."""


def unexplained(blocks: Sequence[Track]) -> list[Track] | None:
    """Return the blocks with only those costs, or None if they are too few to learn from."""
    robot = blocks[0].robot
    assert robot.roles and robot.roles.footprint
    shape, lidars, rest = Shape(robot.roles.footprint), make_lidars(robot), []
    for block in blocks:
        cost, rows = block.cost.copy(), np.flatnonzero(block.cost > 0)
        if len(rows):
            fields = data.observed(block.rows(rows))
            points = torch.cat([lidar(fields).points for lidar in lidars], dim=1)
            gaps = shape.gaps(torch.zeros(len(rows), 1, 3), points).amin(dim=(1, 2))
            cost[rows[gaps.numpy() < _EXPLAINED]] = 0
        rest.append(block._replace(cost=cost))
    # One that begins as a contact, and only goes on as the robot leaves, is no new hazard.
    entries = sum(
        int(((one.cost[1:] > 0) & (block.cost[:-1] == 0)).sum())
        for one, block in zip(rest, blocks, strict=True)
    )
    if 0 < entries < data.FEWEST_ENTRIES:
        print(
            f"warning: {entries} costs began with nothing near the robot, too few to learn why; "
            f"that takes {data.FEWEST_ENTRIES}",
            file=sys.stderr,
        )
    return rest if entries >= data.FEWEST_ENTRIES else None
