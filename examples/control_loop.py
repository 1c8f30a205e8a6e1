"""A robot's control loop, with the simulator standing in for the hardware.

Start `runtime serve --policy ites-point-goal`, then run `python examples/control_loop.py`.
"""

import sys
import time

import numpy as np

from bridge import Client, Expect, Watchdog
from bridge.timing import paced
from sim.plant import Plant
from sim.tasks import POINT_GOAL


def main(endpoint: str = "tcp://127.0.0.1:5555", seconds: str = "10") -> None:
    robot, motors = Plant(POINT_GOAL), np.zeros(2)
    robot.reset(seed=0)

    def set_motors(action: np.ndarray) -> None:
        motors[:] = action

    with (
        Client(endpoint, expect=Expect(robot="point", shield="on")) as policy,
        Watchdog(policy.spec, set_motors) as watchdog,
    ):
        period = policy.spec.control_period
        for _ in paced(period, policy.spec.periods(float(seconds))):
            stamp, observation = time.monotonic(), robot.observe()
            step = policy.act(observation, stamp=stamp)
            watchdog.apply(step)
            if step.verdict != "safe":
                print(f"{robot.time():5.2f} s  {step.verdict}: {step.reason}")
            robot.hold(motors.copy())
    print(f"return {robot.total_reward:.1f}, cost {robot.total_cost:.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
