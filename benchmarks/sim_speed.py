"""Steps a second of our batched point-goal and of the real package, resets included.

Both run on one thread with the same steer-at-the-goal controller, and are observed at every step.
"""

import subprocess
import sys
import time

import numpy as np
from common import BENCHMARK_BIN, save

from sim.tasks import find_task


def speed(name: str, copies: int, rounds: int) -> float:
    task = find_task(name)
    simulator = task.simulator(copies)
    simulator.reset(range(copies))  # The first one also compiles and loads.
    start = time.perf_counter()
    for first in range(0, copies * rounds, copies):
        simulator.reset(range(first, first + copies))
        for _ in range(task.episode_steps):
            seen = simulator.observe()
            dx, dy = (seen["goal"] - seen["pose"][:, :2]).T
            bearing = np.arctan2(dy, dx) - seen["pose"][:, 2]
            simulator.step(np.stack([np.cos(bearing), np.sin(bearing)], axis=1))
    return copies * rounds * task.episode_steps / (time.perf_counter() - start)


if __name__ == "__main__":
    if sys.argv[1:] == ["real"]:
        print(speed("SafetyPointGoal1-v0", copies=1, rounds=5))
    else:
        real = float(subprocess.check_output([BENCHMARK_BIN / "python", __file__, "real"]))
        ours = speed("point-goal", copies=64, rounds=2)
        save(
            "sim-speed", {"real": round(real), "ours": round(ours), "ratio": round(ours / real, 1)}
        )
