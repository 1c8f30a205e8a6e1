"""Any navigation task of the real Safety-Gymnasium, as the package itself describes it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bridge.roles import Roles
from bridge.spec import ActionSpec, Field, RobotSpec
from sim import robots
from sim.adapters.workers import safety_gymnasium
from sim.task import Task

_MOST_COPIES = 8
"""The number of copies is limited because each holds 180 MB of textures."""
_NOT_OF_THE_BODY = ("accelerometer", "magnetometer", "pose", "goal")


def on_safety_gymnasium(name: str, like: Task) -> Task:
    return replace(
        like,
        name=name,
        engine="safety-gymnasium",
        simulator=partial(safety_gymnasium, name=name),
        most_copies=_MOST_COPIES,
        camera=None,
    )


def ask_safety_gymnasium(name: str, ours: Sequence[Task]) -> Task:
    """Build a task from what Safety-Gymnasium reports about it.

    A robot that one of our tasks also has keeps our description, so that its policies fit.
    """
    facts = safety_gymnasium(1, name).facts()
    like = next((task for task in ours if task.robot.name == facts["robot"]), None)
    known = (like or ours[0]).robot.observation
    lidar = robots.lidar_to(facts["lidar_range"], known["hazards_lidar"])
    fields = {
        key: lidar if key.endswith("_lidar") else known.get(key, Field(tuple(shape)))
        for key, shape in facts["shapes"].items()
    }
    lidars = [key for key in fields if key.endswith("_lidar")]
    vectors = (key for key, field in fields.items() if len(field.shape) == 1)
    body = tuple(key for key in vectors if key not in (*lidars, *_NOT_OF_THE_BODY))
    scan = robots.hazard_scan(facts["lidar_range"]) if "hazards_lidar" in fields else None
    roles = Roles(
        speed="velocimeter",
        body=like.roles.body if like else body,
        pose="pose",
        goal="goal" if "goal" in fields else None,
        scan=scan,
        sensors=(*body, *lidars),
        rings=tuple(key for key in lidars if scan and key != scan.field),
    )
    if like:
        task = replace(like, robot=replace(like.robot, observation=fields, roles=roles))
    else:
        names, low, high = (tuple(facts[key]) for key in ("actions", "low", "high"))
        action = ActionSpec(names, low, high, rest=(0.0,) * len(names))
        period = round(2 * facts["step_seconds"], 9)
        robot = RobotSpec(facts["robot"], fields, action, period, roles)
        task = replace(ours[0], robot=robot, saturation=high)
    timing = {key: facts[key] for key in ("step_seconds", "episode_steps")}
    return on_safety_gymnasium(name, replace(task, **timing))
