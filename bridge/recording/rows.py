"""What a recording holds: a header, and a row of JSON for each step."""

import base64
import json
import math
import re
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bridge.spec import NO_RETURN, Field, RobotSpec, to_dict
from bridge.transport.handshake import ServerInfo
from bridge.transport.protocol import Message

FORMAT = 1

_NUMBER = {"type": "number"}
_VECTOR = {"type": "array", "items": _NUMBER}
_REQUEST = {
    "seq": {"type": "integer"},
    "after": {"type": "integer"},
    "stamp": _NUMBER,
    "stamps": _VECTOR,
    "sent": _NUMBER,
    "cost": _NUMBER,
    "applied": _VECTOR,
    "delay": _NUMBER,
    "in_flight": _VECTOR,
    "proposed": _VECTOR,
}
_OUTCOME = {
    "action": _VECTOR,
    "subgoal": _VECTOR,
    "risk": _NUMBER,
    "verdict": {"type": "string"},
    "reason": {"type": "string"},
    "detail": {"type": "string"},
    "intervened": {"type": "boolean"},
    "fallback": {"type": "boolean"},
    "latched": {"type": "boolean"},
}
_BOOKKEEPING = {
    "client": {"type": "integer"},
    "number": {"type": "integer"},
    "wall_time": _NUMBER,
    "crc32": {"type": "integer"},
}
START = re.compile(rb'\{"client": ?\d')
"""How every row begins, and nothing else in a recording."""
_CHECKSUM = b', "crc32": '


class Header(NamedTuple):
    robot: RobotSpec
    server: ServerInfo | None = None
    """None in a `Log`."""

    def to_metadata(self) -> dict[str, str]:
        about = json.dumps(to_dict(self.server or self.robot))
        return {"format": str(FORMAT), "server" if self.server else "robot": about}


def make_row(client: int, request: Mapping[str, Any], outcome: Mapping[str, Any]) -> Message:
    """Pick out what is recorded of one step."""
    return {
        "client": client,
        "observation": {name: _own(value) for name, value in request["observation"].items()},
        **{key: _own(request[key]) for key in _REQUEST if request.get(key) is not None},
        **{key: _own(outcome[key]) for key in _OUTCOME if outcome.get(key) is not None},
    }


def encode(row: Message, robot: RobotSpec) -> bytes:
    """Return the row as JSON, whose last key is the checksum of all that comes before it."""
    observation = {
        name: value.clip(-NO_RETURN, NO_RETURN) if robot.observation[name].no_return else value
        for name, value in row["observation"].items()
    }
    body = json.dumps(_plain(row | {"observation": observation})).encode()[:-1]
    return b"%s%s%d}" % (body, _CHECKSUM, zlib.crc32(body))


def is_intact(text: bytes, row: Message) -> bool:
    """Whether a row's text matches its checksum. Rows from 0.1.0 have none."""
    return "crc32" not in row or row["crc32"] == zlib.crc32(text[: text.rfind(_CHECKSUM)])


def _own(value: Any) -> Any:
    """A copy, since a robot's driver may refill its buffers before we have written them."""
    return value.copy() if isinstance(value, np.ndarray) else value


def _plain(value: Any) -> Any:
    """As JSON can hold it: arrays flat, images in base64, and null for what is not finite."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype == np.uint8:
        return base64.b64encode(value.tobytes()).decode()
    if isinstance(value, np.ndarray):
        return [_plain(number) for number in value.ravel().tolist()]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def restore(row: Message, robot: RobotSpec) -> Message:
    """Turn a parsed row's lists back into arrays."""
    fields = robot.observation.items()
    row["observation"] = {name: _array(row["observation"][name], field) for name, field in fields}
    for key, shape in (
        ("applied", (-1,)),
        ("proposed", (-1,)),
        ("action", (-1,)),
        ("in_flight", (-1, robot.action.size)),
    ):
        if key in row:
            row[key] = np.array(row[key], dtype=np.float32).reshape(shape)
    return row


def _array(value: Any, field: Field) -> np.ndarray:
    if field.dtype == "uint8":
        return np.frombuffer(base64.b64decode(value), np.uint8).reshape(field.shape)
    return np.array(value, dtype=field.dtype).reshape(field.shape)


def schema(robot: RobotSpec) -> Message:
    """Return the JSON Schema of a row."""
    image = {"type": "string", "contentEncoding": "base64"}
    fields = {n: image if f.dtype == "uint8" else _VECTOR for n, f in robot.observation.items()}
    observation = {"type": "object", "properties": fields}
    properties = _BOOKKEEPING | {"observation": observation} | _REQUEST | _OUTCOME
    return {"title": "forestall.Step", "type": "object", "properties": properties}
