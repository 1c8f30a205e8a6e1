"""A task from a user's own environment, and a short description of its fields."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bridge.errors import DescriptionError
from bridge.roles import Roles, find_field
from bridge.spec import ActionSpec, Field, Observation, RobotSpec
from sim.adapters.vector_env import VectorEnv
from sim.robots import IMAGE, field_for
from sim.task import OWN_ENGINE, Task

Columns = Mapping[str, slice | Sequence[int]]


def describe(
    make_env: Callable[[], Any],
    *,
    name: str,
    step_seconds: float,
    roles: Roles,
    fields: Columns | None = None,
    units: Mapping[str, str] | None = None,
    actions: Sequence[str] | None = None,
    rest: Sequence[float] | None = None,
    saturation: Sequence[float] | None = None,
    episode_steps: int | None = None,
    action_repeat: int = 1,
    sparse: bool = False,
    solid: bool = True,
) -> Task:
    """Make a task of a Gymnasium environment. It is reset once, and not stepped.

    Args:
        make_env: Builds one copy. Its `step` gives `info["cost"]`, or Safety-Gymnasium's six
            values. If `info` has `is_success`, results report it.
        name: The name of the task and its robot, which also goes into its policies' names.
        step_seconds: The duration of one `step`, in seconds.
        roles: Which observation fields hold the speed, pose, goal, scan and so on.
        fields: If the observation is one flat array: where each field lies in it.
        units: The unit of each field, for `runtime inspect` to show.
        actions: The name of each action.
        rest: The action for doing nothing; by default zeros.
        saturation: For each action, the distance from the middle of its range where it saturates.
        episode_steps: The most steps in an episode; by default the environment's time limit.
        action_repeat: The number of steps in one control period.
        sparse: Whether only reaching a goal is rewarded.
        solid: Whether a cost may be a collision. Then no motion is learned from such a step.
    """
    if not callable(make_env):
        raise DescriptionError("describe takes what builds an environment, such as its class")
    read = partial(_read, fields)
    with closing(make_env()) as env:
        example, action = read(env.reset(seed=0)[0]), _action(env.action_space, actions, rest)
        episode_steps = episode_steps or getattr(env.spec, "max_episode_steps", None)
    if not (isinstance(episode_steps, int) and 1 <= action_repeat <= episode_steps):
        raise DescriptionError("describe needs episode_steps, and from 1 to as many action_repeat")

    observation = {key: _field(key, value, roles) for key, value in example.items()}
    for key, unit in (units or {}).items():
        observation[key] = replace(find_field(observation, key, "units"), unit=unit)
    for role in ("sensors", "rings"):
        for key in getattr(roles, role):
            find_field(observation, key, f"roles.{role}")
    robot = RobotSpec(name, observation, action, round(action_repeat * step_seconds, 9), roles)
    robot.check()

    reach = np.subtract(action.high, action.low) / 2
    limits = reach if saturation is None else np.array(saturation, float)
    if limits.shape != reach.shape or not ((limits > 0) & (limits <= reach)).all():
        raise DescriptionError("saturation needs a number for each action, up to half its range")
    simulator = partial(VectorEnv, make_env=make_env, read=read, robot=robot)
    return Task(
        name=name,
        robot=robot,
        saturation=tuple(limits.tolist()),
        step_seconds=step_seconds,
        episode_steps=episode_steps,
        engine=OWN_ENGINE,
        simulator=simulator,
        camera=simulator if observation.get("image") == IMAGE else None,
        sparse=sparse,
        solid=solid,
    )


def _read(columns: Columns | None, observation: Any) -> Observation:
    if isinstance(observation, Mapping) != (columns is None):
        raise DescriptionError(
            "describe takes fields= if the observation is one flat array, and not if it is a dict"
        )
    if columns is None:
        return {name: np.array(value, ndmin=1) for name, value in observation.items()}
    flat, fields = np.ravel(observation), {}
    for name, where in columns.items():
        try:
            if isinstance(where, slice) and (where.stop or 0) > len(flat):
                raise IndexError
            fields[name] = np.array(flat[where if isinstance(where, slice) else list(where)])
        except (IndexError, TypeError):
            raise DescriptionError(
                f"the field {name!r} must be a slice or a list of the observation's "
                f"{len(flat)} places, not {where}"
            ) from None
    return fields


def _field(name: str, example: np.ndarray, roles: Roles) -> Field:
    if example.dtype.kind not in "fiub":
        raise DescriptionError(f"the field {name!r} is not an array of numbers")
    if name == "image" and (example.shape, example.dtype) == (IMAGE.shape, np.uint8):
        return IMAGE
    return field_for(name, example.shape, roles)


def _action(space: Any, names: Sequence[str] | None, rest: Sequence[float] | None) -> ActionSpec:
    if not hasattr(space, "low") or len(space.shape) != 1 or space.dtype.kind != "f":
        raise DescriptionError(f"the action space must be a flat Box of floats, not {space}")
    # By way of text, so that a float32 bound of 0.1 is not described as 0.10000000149.
    low, high = (tuple(float(str(value)) for value in bound) for bound in (space.low, space.high))
    return ActionSpec(
        tuple(names or (f"action_{number}" for number in range(len(low)))),
        low,
        high,
        (0.0,) * len(low) if rest is None else tuple(map(float, rest)),
    )
