"""Record the rover with `bridge` alone, for `training fit`: python examples/rover_log.py FILE."""

import sys

import numpy as np
from rover import STEP_SECONDS, TOP_SPEED, Rover, make_task

from bridge import Log


def main(path: str, minutes: str = "20") -> None:
    rover, random = Rover(), np.random.default_rng(0)
    with Log(path, make_task().robot) as log:
        for step in range(round(60 * float(minutes) / STEP_SECONDS)):
            if step % 300 == 0:
                (observation, _), cost = rover.reset(seed=1_000_000 + step), 0.0
                log.reset()
            if step % 10 == 0:
                # As a hand on a joystick would: mostly ahead, but also back and on the spot.
                ahead, turn = random.uniform((-1, -1), (2, 1))
                action = TOP_SPEED * np.clip([ahead - turn, ahead + turn], -1, 1)
            log.write(observation, action, cost=cost, stamp=step * STEP_SECONDS)
            observation, *_, info = rover.step(action)
            cost = info["cost"]


if __name__ == "__main__":
    main(*sys.argv[1:])
