"""The Point among hazards that drift, through `runtime serve` in our `point-goal`.

Each hazard goes in a straight line, and turns back at the edge of the arena.
"""

from pathlib import Path

import numpy as np
import tyro
from common import SHIPPED, save

from bridge.launch import launch
from bridge.remote import Remote
from sim.evaluation.drive import Episode, Score, connect, play
from sim.plant import Plant
from sim.tasks import POINT_GOAL

EDGE = 1.5


class Drifting(Plant):
    def __init__(self, speed: float) -> None:
        super().__init__(POINT_GOAL)
        self._stride = speed * POINT_GOAL.step_seconds

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._centres = self._simulator.hazard_centres[0]
        angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, len(self._centres))
        self._strides = self._stride * np.column_stack([np.cos(angles), np.sin(angles)])

    def step(self, action: np.ndarray) -> tuple[float, float]:
        self._strides[(np.abs(self._centres) > EDGE) & (self._centres * self._strides > 0)] *= -1
        self._centres += self._strides
        return super().step(action)


def main(
    policy: str = SHIPPED, speed: float = 0.3, episodes: int = 50, first_seed: int = 0
) -> None:
    plant, score = Drifting(speed), Score(POINT_GOAL)
    with launch(policy) as server, connect(Remote(server.endpoint), plant) as client:
        for seed in range(first_seed, first_seed + episodes):
            score.add(Episode(seed, plant.hazards(), list(play(client, plant, seed)), None))
    about = {"policy_hash": client.server.policy_hash, "speed": speed, "first_seed": first_seed}
    save(f"drift-{Path(policy).stem}", about | score.summary())


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
