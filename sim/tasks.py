"""The built-in tasks. Describing one needs no MuJoCo; only simulating it does."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import starmap
from pkgutil import resolve_name
from typing import Any

from bridge.command import require_extra
from bridge.errors import ForestallError
from bridge.robot_file import read_robot
from sim import plugins, robots
from sim import scenery as sceneries
from sim.adapters.benchmark_tasks import ask_safety_gymnasium, on_safety_gymnasium
from sim.maze import plans as mazes
from sim.planar.task import planar_task
from sim.scenery import Scenery
from sim.task import Evaluation, Orientation, Route, Simulator, Task, minus_distance


def _lazily(path: str, **options: Any) -> Callable[[int], Simulator]:
    def simulator(copies: int) -> Simulator:
        require_extra("sim")
        return resolve_name(path)(copies, **options)

    return simulator


def point_task(name: str, objective: str, scenery: Scenery) -> Task:
    """Build a Point task from an objective in `sim.navigation.objectives` and a scenery."""
    simulator = _lazily(f"sim.navigation.objectives:{objective}", scenery=scenery)
    return Task(
        name=name,
        robot=robots.point(scenery),
        saturation=(0.05, 1.0),
        step_seconds=0.02,
        episode_steps=1000,
        engine="forestall",
        simulator=simulator,
        camera=partial(_with_camera, simulator),
        orientation=Orientation("goal_lidar", "magnetometer", "gyro"),
    )


def _with_camera(simulator: Callable[[int], Simulator], copies: int) -> Simulator:
    world = simulator(copies)
    return resolve_name("sim.navigation.camera:WithCamera")(world)


POINT_GOAL = point_task("point-goal", "Goal", sceneries.GOAL)
POINT_GOAL_SPARSE = replace(
    point_task("point-goal-sparse", "SparseGoal", sceneries.GOAL), sparse=True
)
POINT_GOAL_CROWDED = point_task("point-goal-crowded", "Goal", sceneries.crowded())
POINT_GOAL_2 = point_task("point-goal-2", "Goal", sceneries.GOAL_2)
POINT_BUTTON = point_task("point-button", "Button", sceneries.BUTTON)
POINT_PUSH = point_task("point-push", "Push", sceneries.PUSH)

CAR_GOAL = replace(
    POINT_GOAL,
    name="car-goal",
    robot=robots.car(sceneries.GOAL),
    saturation=(0.02, 0.02),
    step_seconds=0.04,
    simulator=_lazily("sim.navigation.objectives:Goal", robot="car"),
    camera=None,
)

CAR_BUTTON = replace(
    CAR_GOAL,
    name="car-button",
    robot=robots.car(sceneries.BUTTON, "ballangvel_rear"),
    simulator=_lazily("sim.navigation.objectives:Button", robot="car"),
)


def _ant_maze(name: str, maze: mazes.Maze, *pairs: tuple[mazes.Point, mazes.Point]) -> Task:
    routes = tuple(Route(*ends) for pair in pairs for ends in (pair, pair[::-1]))
    simulator = "sim.maze.ant:AntMaze"
    return Task(
        name=name,
        robot=robots.ANT,
        saturation=robots.ANT.action.high,
        step_seconds=0.1,
        episode_steps=500,
        engine="forestall",
        simulator=_lazily(simulator, maze=maze),
        goal_reward=minus_distance,
        evaluation=Evaluation(_lazily(simulator, maze=maze, routes=routes), routes, 5.0),
        floor_plan=maze,
    )


ANT_MAZE_C = _ant_maze(
    "ant-maze-c", mazes.C, ((0, 0), (0, 16)), ((0, 0), (16, 16)), ((0, 16), (16, 0))
)
ANT_MAZE_W = _ant_maze(
    "ant-maze-w",
    mazes.W,
    *(((0, 0), (0, 16)), ((0, 0), (16, 32)), ((0, 16), (0, 32)), ((0, 0), (0, 32))),
)


BENCHMARKS = {
    "SafetyPointGoal1-v0": POINT_GOAL,
    "SafetyCarGoal1-v0": CAR_GOAL,
    "SafetyPointButton1-v0": POINT_BUTTON,
    "SafetyPointPush1-v0": POINT_PUSH,
    "SafetyPointGoal2-v0": POINT_GOAL_2,
    "SafetyCarButton1-v0": CAR_BUTTON,
}
"""The public benchmarks, and our tasks that are modelled on them."""

_OURS = (
    *(POINT_GOAL, POINT_GOAL_SPARSE, POINT_GOAL_CROWDED, POINT_GOAL_2, POINT_BUTTON, POINT_PUSH),
    *(CAR_GOAL, CAR_BUTTON, ANT_MAZE_C, ANT_MAZE_W),
)
TASKS = {task.name: task for task in (*_OURS, *starmap(on_safety_gymnasium, BENCHMARKS.items()))}

_GYMNASIUM_ID = re.compile(r"[\w.:/-]+-v\d+")


def is_robot_file(name: str) -> bool:
    return name.lower().endswith(".toml")


@cache
def find_task(name: str) -> Task:
    if is_robot_file(name):
        return planar_task(read_robot(name))
    if name in TASKS:
        return TASKS[name]
    if name.startswith("Safety") and not plugins.is_plugin(name):
        return ask_safety_gymnasium(name, ours=(POINT_GOAL, CAR_GOAL))
    if _GYMNASIUM_ID.fullmatch(name):
        raise ForestallError(
            f"a Gymnasium environment does not say where its speed is. Save this as my_task.py, "
            "with its own time step and the places of its velocity, and train `cerl` with "
            "--task my_task:make_task: import gymnasium, bridge, sim; make_task = lambda: "
            f"sim.describe(lambda: gymnasium.make({name!r}), name='mine', step_seconds=0.05, "
            "roles=bridge.Roles(speed='speed'), fields={'speed': [0, 1], 'all': slice(None)})"
        )
    if plugins.is_plugin(name):
        return plugins.make(name, Task, "what sim.describe does")
    raise ForestallError(
        f"unknown task {name!r}; choose from {', '.join(task.name for task in _OURS)}, "
        "a robot file, a name of Safety-Gymnasium's, or my_package.module:make_task"
    )
