"""The wire format: one msgpack map for each message. docs/protocol.md is the reference."""

import math
from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np

from bridge.errors import ProtocolError

VERSION = 1

MAX_BYTES = 1 << 20
MAX_ITEMS = 256
"""In one map or list."""
MAX_CONTAINERS = 1024
"""Maps and lists in one message."""
MAX_DEPTH = 8

Message = dict[str, Any]

_DTYPES = {name: np.dtype(name).newbyteorder("<") for name in ("float32", "float64", "uint8")}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_ARRAY_KEYS = {"dtype", "shape", "data"}


def encode(message: Mapping[str, Any]) -> bytes:
    return msgpack.packb({"v": VERSION, **message}, default=pack_array)


def decode(payload: bytes) -> Message:
    """Read a message of any version. Whatever the bytes, only ProtocolError is raised."""
    if len(payload) > MAX_BYTES:
        raise ProtocolError(f"a message may have at most {MAX_BYTES} bytes")
    builder = _Builder()
    try:
        message = msgpack.unpackb(
            payload,
            object_hook=builder.map,
            list_hook=builder.list,
            max_map_len=MAX_ITEMS,
            max_array_len=MAX_ITEMS,
            max_ext_len=0,
        )
    except (ValueError, msgpack.UnpackException) as error:
        raise ProtocolError(f"not a valid message: {error or type(error).__name__}") from None
    if not isinstance(message, dict):
        raise ProtocolError("a message must be a map")
    # Nearly every message has too few containers to be nested too deeply.
    if builder.containers - builder.arrays > MAX_DEPTH and _is_deeper(message, MAX_DEPTH):
        raise ProtocolError(f"not a valid message: over {MAX_DEPTH} levels deep")
    return message


def take(message: Mapping[str, Any], key: str, kind: Any, *, optional: bool = False) -> Any:
    """A value of a received message, which must be of this type."""
    value = message.get(key)
    if not (isinstance(value, kind) or (optional and value is None)):
        raise ProtocolError(f"{key} is missing or has the wrong type")
    return value


def pack_array(array: np.ndarray) -> Message:
    """Return the map that stands for an array on the wire."""
    return {"dtype": _NAMES[array.dtype], "shape": array.shape, "data": array.tobytes()}


class _Builder:
    """Sees each container as it is closed, so that it can refuse a message early."""

    containers = arrays = 0

    def list(self, items: Any) -> Any:
        self.containers += 1
        if self.containers > MAX_CONTAINERS:
            raise ValueError(f"over {MAX_CONTAINERS} maps and lists")
        return items

    def map(self, items: Message) -> Message | np.ndarray:
        if items.keys() != _ARRAY_KEYS:
            return self.list(items)
        self.arrays += 1  # It has been counted once, by its shape.
        return _unpack_array(items["dtype"], items["shape"], items["data"])


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(child, levels - 1) for child in children)


def _unpack_array(dtype: object, shape: object, data: object) -> np.ndarray:
    if not isinstance(dtype, str) or dtype not in _DTYPES:
        raise ValueError(f"an array's dtype must be one of {', '.join(_DTYPES)}")
    if not isinstance(shape, list) or not all(type(n) is int and n >= 0 for n in shape):
        raise ValueError("an array's shape must be a list of sizes")
    if not isinstance(data, bytes) or len(data) != math.prod(shape) * _DTYPES[dtype].itemsize:
        raise ValueError("an array's data does not match its shape and dtype")
    return np.frombuffer(data, _DTYPES[dtype]).reshape(shape)
