"""Reading a request, which may come from any program and hold anything."""

from typing import Any

import numpy as np

from bridge.errors import FaultError, RequestError
from bridge.safety import gate
from bridge.spec import POSITION
from bridge.step import Reason
from bridge.transport.protocol import Message, take
from runtime.metadata import Metadata


def read_inputs(request: Message, metadata: Metadata) -> dict[str, Any]:
    """Arguments for the feeder. Raises RequestError for a mistake and FaultError for a fault."""
    robot, action = metadata.robot, metadata.robot.action
    observation = robot.conform(take(request, "observation", dict))
    arrays: dict[str, np.ndarray] = {}
    if "applied" in request:
        arrays["applied"] = action.conform("applied", request["applied"])

    delay = take(request, "delay", int | float, optional=True) or 0.0
    if not 0 <= delay <= metadata.max_delay:
        raise RequestError(f"delay must be between 0 and {metadata.max_delay:g} s")
    if rows := robot.periods(delay):
        arrays["in_flight"] = action.conform_sequence(
            "in_flight", request.get("in_flight", ()), rows
        )
        if len(arrays["in_flight"]) != rows:
            raise RequestError(f"a delay of {delay:g} s needs {rows} actions in_flight")

    if request["op"] == "check":
        arrays |= _proposal(request, metadata)
    elif request["op"] == "filter":
        _require(metadata, "filter")
        arrays["proposed"] = action.conform("proposed", request.get("proposed", ()))
    else:
        _require(metadata, "act")
    if fault := gate.input_fault(robot, observation, *arrays.values()):
        raise FaultError(fault)
    for key in arrays.keys() & {"actions", "proposed"}:
        arrays[key] = gate.clip_rounding(action, arrays[key])
        if gate.action_fault(action, arrays[key]):
            raise FaultError(Reason.OUT_OF_RANGE)
    return {"observation": observation, "delay": delay, **arrays}


def _proposal(request: Message, metadata: Metadata) -> dict[str, np.ndarray]:
    if ("subgoal" in request) == ("actions" in request):
        raise RequestError("check takes either subgoal or actions")
    if "subgoal" in request:
        _require(metadata, "check_subgoal")
        return {"subgoal": POSITION.conform("subgoal", request["subgoal"])}
    _require(metadata, "check_actions")
    action = metadata.robot.action
    return {"actions": action.conform_sequence("actions", request["actions"], metadata.horizon)}


def _require(metadata: Metadata, ability: str) -> None:
    if ability not in metadata.abilities:
        raise RequestError(f"the policy {metadata.name} has no {ability}")
