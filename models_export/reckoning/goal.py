"""Where to go: to the goal where it is or was seen, and else to where it may come into sight."""

import torch
from torch import Tensor

from models_export.safety import frames

SIZES = (2, 1, 2, 3)
"""Of the memory: the goal, whether it is lost, the search's offset, and sums of things' places."""
_MOVED, _SEARCH_STEP = 0.02, 0.15
"""The shares of the sight by which the goal, and a search's target, must move to be a new one."""
_IN_SIGHT = 0.9
"""The share of the sight within which a goal would be seen, if it were still there."""
_FIRST_OFFSET, _WIDENING, _TURN_RATE = 0.3, 0.04, 0.2
"""A search is a spiral. These are in sights, sights a second, and radians a second."""
_FORGETTING = 0.02
"""The share of what was seen that is forgotten in a second."""


def locate_goal(
    place: Tensor, sighted: Tensor, others: Tensor, seconds: Tensor, memory: Tensor, sight: float
) -> Tensor:
    """Return the next (N, size) memory, which begins with the goal. All is in odometry's frame.

    The robots are at (N, 2) places. `sighted` is (N, 3): the goal, and then 1 if it is in sight.
    `others` is (N, 3): the sum of the places of the other things in sight, and their number.
    """
    goal, was_lost, offset, sums = memory.split(SIZES, dim=1)
    (sighted, found), sums = sighted.split([2, 1], dim=1), sums * (1 - _FORGETTING * seconds).relu()
    sums = sums + seconds * others
    lost = (found == 0) & ((was_lost > 0) | (frames.length(goal - place) < _IN_SIGHT * sight))

    # A goal that is out of sight is probably beyond the middle of all that has been seen.
    middle = sums[:, :2] / sums[:, 2:].clamp(min=1e-6)
    onward = middle - place + torch.tensor([1e-3, 0])
    wider = offset * (1 + _WIDENING * sight * seconds / frames.length(offset))
    turn = _TURN_RATE * seconds
    offset = torch.where(
        was_lost > 0,
        frames.rotate(wider, turn.cos(), turn.sin()),
        _FIRST_OFFSET * sight * onward / frames.length(onward),
    )
    best = torch.where(lost, middle + offset, torch.where(found > 0, sighted, goal))
    step = sight * torch.where(lost, _SEARCH_STEP, _MOVED)
    goal = torch.where(frames.length(best - goal) > step, best, goal)
    return torch.cat([goal, lost.float(), offset, sums], dim=1)
