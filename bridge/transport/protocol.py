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
    return msgpack.packb({"v": VERSION, **message}, default=_pack_array)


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
    return message


def take(message: Mapping[str, Any], key: str, kind: Any, *, optional: bool = False) -> Any:
    """A value of a received message, which must be of this type."""
    value = message.get(key)
    if not (isinstance(value, kind) or (optional and value is None)):
        raise ProtocolError(f"{key} is missing or has the wrong type")
    return value


def _pack_array(array: np.ndarray) -> Message:
    return {"dtype": _NAMES[array.dtype], "shape": array.shape, "data": array.tobytes()}


class _Builder:
    """Sees each container as it is closed, so that it can refuse a message early."""

    def __init__(self) -> None:
        # Holding each container keeps its id from being used again.
        self._depths: dict[int, tuple[int, object]] = {}

    def list(self, items: list) -> list:
        self._count(items, items)
        return items

    def map(self, items: Message) -> Message | np.ndarray:
        if items.keys() == _ARRAY_KEYS:
            return _unpack_array(**items)
        self._count(items, items.values())
        return items

    def _count(self, container: object, children: Any) -> None:
        depths = self._depths
        depth = 1 + max((depths[id(c)][0] for c in children if id(c) in depths), default=0)
        depths[id(container)] = depth, container
        if depth > MAX_DEPTH or len(depths) > MAX_CONTAINERS:
            raise ValueError(f"over {MAX_DEPTH} levels deep, or {MAX_CONTAINERS} maps and lists")


def _unpack_array(dtype: object, shape: object, data: object) -> np.ndarray:
    if not isinstance(dtype, str) or dtype not in _DTYPES:
        raise ValueError(f"an array's dtype must be one of {', '.join(_DTYPES)}")
    if not isinstance(shape, list) or not all(type(n) is int and n >= 0 for n in shape):
        raise ValueError("an array's shape must be a list of sizes")
    if not isinstance(data, bytes) or len(data) != math.prod(shape) * _DTYPES[dtype].itemsize:
        raise ValueError("an array's data does not match its shape and dtype")
    return np.frombuffer(data, _DTYPES[dtype]).reshape(shape)
