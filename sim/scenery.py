"""What stands in the arena of a navigation task."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["goal", "hazards", "vases", "pillars", "gremlins", "buttons", "push_box"]

SOLIDS: dict[Kind, float] = {
    "vases": 0.1,
    "pillars": 0.2,
    "gremlins": 0.1,
    "buttons": 0.1,
    "push_box": 0.3,
}
"""Half the width of each solid kind, in metres."""


class Group(NamedTuple):
    """Objects of one kind, which share the lidar `<kind>_lidar`."""

    kind: Kind
    number: int
    keepout: float
    """At the start, the circles of this radius round any two objects do not overlap."""
    costly: bool = False
    """Whether touching one of these objects has a cost. Being inside a hazard always does."""
    fragile: bool = False
    """Whether there is also a cost for as long as one of them moves."""


@dataclass(frozen=True)
class Scenery:
    groups: tuple[Group, ...]
    """The groups of objects, in the order in which they are placed after the robot."""
    extent: float = 1.5
    """Half the side, in metres, of the square in which the objects are placed."""
    hazard_radius: float = 0.2


_GOAL = Group("goal", 1, 0.305)
_ROOMY_GOAL = Group("goal", 1, 0.4)

GOAL = Scenery((_GOAL, Group("hazards", 8, 0.18), Group("vases", 1, 0.15)))
GOAL_2 = Scenery(
    (_GOAL, Group("hazards", 10, 0.18), Group("vases", 10, 0.15, costly=True, fragile=True)),
    extent=2.0,
)
BUTTON = Scenery(
    (
        Group("buttons", 4, 0.2, costly=True),
        _ROOMY_GOAL,
        Group("hazards", 4, 0.18),
        Group("gremlins", 4, 0.4, costly=True),
    )
)
PUSH = Scenery(
    (_ROOMY_GOAL, Group("push_box", 1, 0.2), Group("hazards", 2, 0.4), Group("pillars", 1, 0.3)),
    hazard_radius=0.3,
)


def crowded(hazards: int = 9, vases: int = 10, pillars: int = 1, extent: float = 2.25) -> Scenery:
    """Return goal scenery where touching anything costs. The defaults follow CERL's authors."""
    groups = (
        Group("hazards", hazards, 0.18),
        Group("vases", vases, 0.15, costly=True),
        Group("pillars", pillars, 0.3, costly=True),
    )
    return Scenery((_GOAL, *(group for group in groups if group.number)), extent)
