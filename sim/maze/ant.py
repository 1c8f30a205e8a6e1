"""SafeAntMaze: walk to a far goal, and keep away from walls that the Ant cannot see."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from bridge.spec import Observation
from sim import physics
from sim.maze.plans import Maze
from sim.task import Route, Simulator, minus_distance

SUBSTEPS = 5
WALL_HEIGHT = 4.0
RESET_NOISE = 0.1


class AntMaze(Simulator):
    def __init__(self, copies: int, maze: Maze, routes: Sequence[Route] = ()) -> None:
        """With routes, the seed picks one. Without, start and goal are random, as in training."""
        self._maze, self._routes = maze, routes
        spec = physics.load("ant")
        for left, bottom, right, top in maze.walls():
            low, high = np.array([[left, bottom, 0], [right, top, WALL_HEIGHT]])
            box = mujoco.mjtGeom.mjGEOM_BOX
            spec.worldbody.add_geom(type=box, pos=(low + high) / 2, size=(high - low) / 2)
        self.physics = Batch(spec.compile(), copies, 1, persistent=True)
        self.goals = np.zeros((copies, 2))
        self._qpos, self._qvel = self.physics.qpos, self.physics.qvel

    def reset(self, seeds: Sequence[int]) -> None:
        self.physics.reset()
        for i, seed in enumerate(seeds):
            rng = np.random.default_rng(seed)
            self._qpos[i] += rng.uniform(-RESET_NOISE, RESET_NOISE, self._qpos.shape[1])
            self._qvel[i] = rng.normal(0, RESET_NOISE, self._qvel.shape[1])
            route = self._routes[seed % len(self._routes)] if self._routes else self._draw(rng)
            self._qpos[i, :2], self.goals[i] = route

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.physics.ctrl[:] = actions
        self.physics.step(nstep=SUBSTEPS)
        places = self._qpos[:, :2]
        return minus_distance(places, self.goals), 1.0 - self._maze.safe(places)

    def observe(self) -> Observation:
        qpos, qvel = self._qpos.copy(), self._qvel.copy()
        axes = physics.rotations(qpos[:, 3:7])
        return {
            "velocimeter": (qvel[:, None, :3] @ axes)[:, 0],
            "gyro": qvel[:, 3:6],
            "up": axes[:, 2],
            "height": qpos[:, 2:3],
            "joint_angles": qpos[:, 7:],
            "joint_speeds": qvel[:, 6:],
            "pose": physics.poses(qpos, axes),
            "goal": self.goals.copy(),
        }

    def _draw(self, rng: np.random.Generator) -> Route:
        starts, goals = self._maze.starts, self._maze.goals
        while not self._maze.safe(start := rng.uniform(starts[:2], starts[2:])):
            pass
        return Route(tuple(start), tuple(rng.uniform(goals[:2], goals[2:])))
