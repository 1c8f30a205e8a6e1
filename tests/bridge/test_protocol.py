from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from bridge import ProtocolError
from bridge.transport import protocol

ARRAYS = hnp.arrays(st.sampled_from(["float32", "float64", "uint8"]), hnp.array_shapes(min_dims=0))
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.binary()
WORDS = st.sampled_from(["dtype", "shape", "data", "float32", "uint8", "O"])
ANYTHING = st.recursive(
    SCALARS | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=20
)


@given(ARRAYS)
def test_an_array_survives_the_wire(array):
    decoded = protocol.decode(protocol.encode({"x": array.T}))["x"]
    assert decoded.dtype == array.dtype
    np.testing.assert_array_equal(decoded, array.T)


def test_the_layout_of_an_array_is_the_documented_one():
    wire = msgpack.unpackb(protocol.encode({"x": np.float32([[1, -2]])}))
    data = bytes.fromhex("0000803f000000c0")
    assert wire == {"v": 1, "x": {"dtype": "float32", "shape": [1, 2], "data": data}}


def mutations():
    valid = protocol.encode({"op": "act", "observation": {"x": np.zeros((2, 2), np.float32)}})
    return st.tuples(st.integers(0, len(valid)), st.binary(max_size=3), st.integers(0, 3)).map(
        lambda edit: valid[: edit[0]] + edit[1] + valid[edit[0] + edit[2] :]
    )


@given(st.binary() | ANYTHING.map(msgpack.packb) | mutations())
def test_any_bytes_give_a_map_or_a_protocol_error(payload):
    with suppress(ProtocolError):
        assert isinstance(protocol.decode(payload), dict)


def nested(depth):
    return {"x": nested(depth - 1)} if depth else 0


def array(**changes):
    return {"x": {"dtype": "float32", "shape": [1], "data": b"1234"} | changes}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (array(dtype="O"), "dtype"),
        (array(dtype=["float32"]), "dtype"),
        (array(shape=[2]), "does not match"),
        (array(shape=[-1]), "shape"),
        (array(shape=[2**40, 2**40, 0], data=b""), "not a valid"),
        (nested(protocol.MAX_DEPTH + 1), "deep"),
        ({"x": [0] * (protocol.MAX_ITEMS + 1)}, "exceeds"),
        ({"x": [[[]] * 200] * 200}, "maps and lists"),
        ({"x": b"0" * protocol.MAX_BYTES}, "at most"),
        ({"x": msgpack.ExtType(1, b"pickle")}, "exceeds"),
        ([], "must be a map"),
    ],
)
def test_what_is_past_a_limit_is_refused(message, cause):
    with pytest.raises(ProtocolError, match=cause):
        protocol.decode(msgpack.packb(message))


def test_the_deepest_allowed_message_is_read():
    message = nested(protocol.MAX_DEPTH)
    assert protocol.decode(msgpack.packb(message)) == message
