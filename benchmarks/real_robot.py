"""A robot file's guard and policy on ir-sim, through `runtime serve`, beside two baselines.

The controller steers at the goal and sees nothing. What has been measured is not run again.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import monitors
import numpy as np
import tyro
from common import RESULTS, ROOT, save, training
from halls import SCENES, Pedestrians, Scene
from irsim_robot import Decide, Robot

from bridge import Client, Log, RobotSpec, read_robot
from bridge.launch import launch
from sim.planar.task import steer

AMR, OMNI = (ROOT / "examples" / f"{name}.toml" for name in ("amr", "omni"))
RING = ROOT / "runs" / "ring.toml"
"""The same robot, with a lidar that sees all round."""
STILL, WALKERS = ("clutter", "door", "aisle"), ("crossing", "head-on")
EVERY = (*STILL, "narrow-door", *WALKERS, "step-out", "pedestrians")
ROWS = {
    "guard": EVERY,
    "ites": EVERY,
    "approach": (*STILL, *WALKERS),
    "search": (*STILL, *WALKERS),
    "omni": STILL,
    "ring": ("pedestrians",),
    "weak": ("clutter",),
    "weak-fitted": ("clutter",),
}
ROBOTS = {"omni": OMNI, "ring": RING}
WEAK = 0.5
"""How well the robot of the last two rows brakes."""
LOG_SECONDS, FIRST_LOG_SEED = 300, 1_000_000


def policy_file(driver: str) -> str | Path:
    """Return a shipped policy's name, or a guard that is made the first time."""
    file = ROOT / "runs" / f"guard-{driver}.onnx"
    if driver in ROBOTS and not file.exists():
        training("guard", ROBOTS[driver], "-o", file)
    elif driver == "weak-fitted" and not file.exists():
        record(log := file.with_suffix(".mcap"))
        training("fit", log, "--robot", AMR, "-o", file)
    return {"guard": "guard-amr", "weak": "guard-amr", "ites": "ites-amr"}.get(driver, file)


def record(path: Path) -> None:
    """The robot with weak brakes, driven about by hand in an empty yard. It never hits anything."""
    robot, rng = read_robot(AMR), np.random.default_rng(FIRST_LOG_SEED)
    body = Robot(robot, Scene(0j, 0.0, 0j, []), FIRST_LOG_SEED, WEAK)
    path.unlink(missing_ok=True)
    with Log(path, robot) as log:
        for _ in range(robot.periods(LOG_SECONDS)):
            if not body.time or rng.random() < 0.05:
                command = rng.uniform(*robot.action.bounds) * (rng.random(2) < 0.75)
            log.write(body.observe(), command, stamp=body.time)
            body.step(command)


@contextmanager
def driving(driver: str, robot: RobotSpec) -> Iterator[tuple[Callable[[], Decide], str | None]]:
    """Yield what begins an episode, and the hash of any policy file."""
    if driver in ("approach", "search"):
        monitor = partial(getattr(monitors, driver), robot)
        yield lambda: lambda seen: (monitor(seen, steer(robot, seen)), "", "none"), None
        return
    with launch(policy_file(driver)) as server, Client(server.endpoint, deadline=10) as client:

        def decide(seen: dict) -> tuple[np.ndarray, str, str]:
            step = client.act(seen) if driver == "ites" else client.filter(seen, steer(robot, seen))
            return step.action, step.verdict, str(step.reason)

        yield lambda: client.reset() or decide, client.server.policy_hash


def measure(driver: str, draw: Callable[[np.random.Generator], Scene], seeds: range) -> dict:
    robot = read_robot(ROBOTS.get(driver, AMR))
    brakes = WEAK if driver.startswith("weak") else 1.0
    with driving(driver, robot) as (begin, policy_hash):
        bodies = (Robot(robot, draw(np.random.default_rng(seed)), seed, brakes) for seed in seeds)
        runs = [body.run(begin()) for body in bodies]
    flags = ("arrived", "collided", "touched", "touched_moving", "from_behind", "safe_before")
    steps, arrivals = sum(run.steps for run in runs), [run for run in runs if run.arrived]
    return {
        "policy_hash": policy_hash,
        "episodes": len(runs),
        "first_seed": seeds[0],
        **{flag: sum(getattr(run, flag) for run in runs) for flag in flags},
        "arrived_untouched": sum(not run.touched for run in arrivals),
        "median_seconds": round(
            robot.control_period * np.median([r.steps for r in arrivals] or 0), 1
        ),
        "turn_jumps": round(sum(run.jumps for run in runs) / steps, 4),
        "reported_weak": sum("weak_drive" in run.reasons for run in runs),
        "reasons": dict(Counter(reason for run in runs for reason in run.reasons)),
    }


def main(
    only: tuple[str, ...] = ("*",), episodes: int = 100, pedestrians: Path | None = None
) -> None:
    """`--only 'guard/*'` runs a part. `--pedestrians` is an ETH or UCY obsmat file."""
    scenes = SCENES | ({"pedestrians": Pedestrians(pedestrians)} if pedestrians else {})
    all_round = AMR.read_text("utf-8").replace("2.35619", "3.13723").replace("541", "720")
    RING.write_text(all_round, "utf-8")
    (RESULTS / "irsim").mkdir(exist_ok=True)
    for driver, names in ROWS.items():
        for name in (name for name in names if name in scenes):
            file = f"irsim/{driver}-{name}"
            chosen = any(fnmatch(f"{driver}/{name}", pattern) for pattern in only)
            if chosen and not (RESULTS / f"{file}.json").exists():
                save(file, measure(driver, scenes[name], range(episodes)))
    for file in sorted((RESULTS / "irsim").glob("*.json")):
        row = json.loads(file.read_text())
        print(file.stem, *(f"{k} {v}" for k, v in row.items() if type(v) in (int, float)), sep=", ")


if __name__ == "__main__":
    (ROOT / "runs").mkdir(exist_ok=True)
    tyro.cli(main)
