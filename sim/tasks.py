"""The built-in tasks. Describing one needs no MuJoCo; only simulating it does."""

from dataclasses import replace

from bridge.command import require_extra
from bridge.errors import ForestallError
from bridge.spec import POSITION, ActionSpec, Field, RobotSpec
from sim import lidar
from sim.task import Roles, Scan, Simulator, Task

_LIDAR = Field(
    (lidar.BINS,),
    unit="1",
    frame="body",
    encoding=f"1 - range / {lidar.RANGE:g} m to object centres, counter-clockwise from ahead",
    low=0.0,
    high=1.0,
)

POINT = RobotSpec(
    name="point",
    observation={
        "accelerometer": Field((3,), unit="m/s^2", frame="body"),
        "velocimeter": Field((3,), unit="m/s", frame="body"),
        "gyro": Field((3,), unit="rad/s", frame="body"),
        "magnetometer": Field((3,), unit="T", frame="body"),
        "goal_lidar": _LIDAR,
        "hazards_lidar": _LIDAR,
        "vases_lidar": _LIDAR,
        "pose": Field((3,), unit="m, m, rad", frame="world", dtype="float64", encoding="x, y, yaw"),
        "goal": POSITION,
    },
    action=ActionSpec(("thrust", "turn"), low=(-1.0, -1.0), high=(1.0, 1.0), rest=(0.0, 0.0)),
    control_period=0.04,
)


def _point_goal(copies: int) -> Simulator:
    require_extra("sim")
    from sim.point_goal import PointGoal

    return PointGoal(copies)


POINT_GOAL = Task(
    name="point-goal",
    robot=POINT,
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
    simulator=_point_goal,
)


def _on_safety_gymnasium(task: Task, name: str) -> Task:
    """The public benchmark that one of our tasks is modelled on."""

    def simulator(copies: int) -> Simulator:
        require_extra("safety-gymnasium")
        from sim.benchmark import SafetyGymnasium

        return SafetyGymnasium(name, copies)

    return replace(task, name=name, engine="safety-gymnasium", simulator=simulator)


TASKS = {
    task.name: task
    for task in [POINT_GOAL, _on_safety_gymnasium(POINT_GOAL, "SafetyPointGoal1-v0")]
}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise ForestallError(f"unknown task {name!r}; choose from {', '.join(TASKS)}")
    return TASKS[name]
