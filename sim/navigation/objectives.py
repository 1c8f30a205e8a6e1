"""What Safety-Gymnasium's Goal, Button and Push tasks ask of the robot."""

from collections.abc import Sequence

import numpy as np

from bridge.spec import Observation
from sim import scenery as sceneries
from sim.navigation.world import GOAL_RADIUS, Navigation
from sim.scenery import Scenery

_BUTTON_PAUSE = 10
"""For this many steps after a press, buttons cost nothing and their lidar reads zero."""
_ROBOT_HEIGHT, _GOAL_HEIGHT = 0.1, 0.16


class Goal(Navigation):
    """Reach one goal after another."""

    def __init__(
        self, copies: int, scenery: Scenery = sceneries.GOAL, robot: str = "point"
    ) -> None:
        super().__init__(copies, scenery, robot)

    def _reached(self) -> np.ndarray:
        return np.linalg.norm(self.goals - self._places, axis=-1) <= GOAL_RADIUS


class SparseGoal(Goal):
    """Progress earns nothing: only the goal does."""

    def _remaining(self) -> np.ndarray:
        return np.zeros(len(self.goals))


class Button(Navigation):
    """Press the button that the goal marks, and no other."""

    goal_radius = 0.2

    def __init__(
        self, copies: int, scenery: Scenery = sceneries.BUTTON, robot: str = "point"
    ) -> None:
        super().__init__(copies, scenery, robot)
        self._buttons = self.objects["buttons"]
        self._costly.remove(self._buttons)
        self.chosen = np.zeros(copies, int)
        self.pause = np.zeros(copies, int)

    def reset(self, seeds: Sequence[int]) -> None:
        super().reset(seeds)
        self.pause[:] = 0

    def observe(self) -> Observation:
        observation = super().observe()
        observation["buttons_lidar"][self.pause > 0] = 0
        return observation

    def _reached(self) -> np.ndarray:
        return self._buttons.contacts[np.arange(len(self.chosen)), self.chosen] > 0

    def _collided(self) -> np.ndarray:
        wrong = (self._buttons.contacts > 0).sum(axis=1) > self._reached()
        return super()._collided() | (wrong & (self.pause == 0))

    def _end_step(self, reached: np.ndarray) -> None:
        self.pause[:] = np.where(reached, _BUTTON_PAUSE, np.maximum(self.pause - 1, 0))
        super()._end_step(reached)

    def _move_goal(self, copy: int) -> None:
        self.chosen[copy] = self._rngs[copy].integers(self._buttons.group.number)
        self.goals[copy] = self._buttons.places[copy, self.chosen[copy]]


class Push(Navigation):
    """Push the box into one goal after another. Its distances count height too."""

    def __init__(self, copies: int, scenery: Scenery = sceneries.PUSH) -> None:
        super().__init__(copies, scenery)
        self._box = self.objects["push_box"].centres[:, 0]

    def _remaining(self) -> np.ndarray:
        return self._from_box(self._places, _ROBOT_HEIGHT) + self._from_box(
            self.goals, _GOAL_HEIGHT
        )

    def _reached(self) -> np.ndarray:
        return self._from_box(self.goals, _GOAL_HEIGHT) <= GOAL_RADIUS

    def _from_box(self, places: np.ndarray, height: float) -> np.ndarray:
        return np.linalg.norm(np.insert(places, 2, height, axis=1) - self._box, axis=-1)
