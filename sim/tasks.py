"""The built-in tasks. Describing one needs no MuJoCo; only simulating it does."""

from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from bridge.command import require_extra
from bridge.errors import ForestallError
from sim import lidar, mazes, robots
from sim.task import Evaluation, Roles, Route, Scan, Simulator, Task, minus_distance


def _lazily(extra: str, path: str, **options: Any) -> Callable[[int], Simulator]:
    def simulator(copies: int) -> Simulator:
        require_extra(extra)
        return resolve_name(path)(copies, **options)

    return simulator


POINT_GOAL = Task(
    name="point-goal",
    robot=robots.POINT,
    roles=Roles(
        body=("velocimeter", "gyro"),
        speed="velocimeter",
        pose="pose",
        goal="goal",
        scan=Scan("hazards_lidar", max_range=lidar.RANGE, offset=lidar.RANGE, gain=-lidar.RANGE),
    ),
    saturation=(0.05, 1.0),
    step_seconds=0.02,
    episode_steps=1000,
    engine="forestall",
    simulator=_lazily("sim", "sim.navigation:PointGoal"),
)

POINT_GOAL_SPARSE = replace(
    POINT_GOAL,
    name="point-goal-sparse",
    simulator=_lazily("sim", "sim.navigation:PointGoal", sparse=True),
)

CAR_GOAL = replace(
    POINT_GOAL,
    name="car-goal",
    robot=robots.CAR,
    saturation=(0.02, 0.02),
    step_seconds=0.04,
    simulator=_lazily("sim", "sim.navigation:CarGoal"),
)


def _ant_maze(name: str, maze: mazes.Maze, *pairs: tuple[mazes.Point, mazes.Point]) -> Task:
    routes = tuple(Route(*ends) for pair in pairs for ends in (pair, pair[::-1]))
    simulator = "sim.ant_maze:AntMaze"
    return Task(
        name=name,
        robot=robots.ANT,
        roles=Roles(
            body=("velocimeter", "gyro", "up", "height", "joint_angles", "joint_speeds"),
            speed="velocimeter",
            pose="pose",
            goal="goal",
            up="up",
        ),
        saturation=robots.ANT.action.high,
        step_seconds=0.1,
        episode_steps=500,
        engine="forestall",
        simulator=_lazily("sim", simulator, maze=maze),
        goal_reward=minus_distance,
        evaluation=Evaluation(_lazily("sim", simulator, maze=maze, routes=routes), routes, 5.0),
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


BENCHMARKS = {"SafetyPointGoal1-v0": POINT_GOAL, "SafetyCarGoal1-v0": CAR_GOAL}
"""The public benchmarks, and our tasks that are modelled on them."""


def _on_safety_gymnasium(name: str) -> Task:
    simulator = _lazily("safety-gymnasium", "sim.benchmark:SafetyGymnasium", name=name)
    return replace(BENCHMARKS[name], name=name, engine="safety-gymnasium", simulator=simulator)


_OURS = (POINT_GOAL, POINT_GOAL_SPARSE, CAR_GOAL, ANT_MAZE_C, ANT_MAZE_W)
TASKS = {task.name: task for task in (*_OURS, *map(_on_safety_gymnasium, BENCHMARKS))}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise ForestallError(f"unknown task {name!r}; choose from {', '.join(TASKS)}")
    return TASKS[name]
