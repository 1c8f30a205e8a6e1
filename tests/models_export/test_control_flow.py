"""Branches and loops give in ONNX what they give in Python, and run only what they must."""

import itertools

import numpy as np
import torch

from models_export.onnx.control_flow import branch, override, scan
from models_export.onnx.convert import to_onnx
from runtime.policy import start_session


class Nested(torch.nn.Module):
    def forward(self, feed):
        x, rows, first = feed["x"], feed["rows"], feed["first"]
        shared, costly = x.sin(), x.exp()

        def step(carry, row):
            (inner,), _ = scan(
                lambda c, r: ((c[0] + r[0] * shared.cos(),), ()), carry, (rows,), first
            )
            (value,) = override(row[0] > 1, lambda: (inner / 2,), (inner,))
            return (value,), (value, row[0], value)

        def looped():
            (last,), (history, _, again) = scan(step, (costly,), (rows,))
            return last, history + again

        def plain():
            return branch(
                x[1] > 0, lambda: (x, shared.expand(3, 2)), lambda: (-x, torch.ones(3, 2))
            )

        return branch(x[0] > 0, looped, plain)


def feed(x=(1.0, 1.0), first=0):
    return {
        "x": torch.tensor(x),
        "rows": torch.tensor([1.0, 2.0, 3.0]),
        "first": torch.tensor(first),
    }


def test_every_way_through_agrees_and_a_side_keeps_its_own_work():
    model = to_onnx(Nested(), feed(), ["last", "history"])
    session = start_session(model.SerializeToString())
    for a, b, first in itertools.product((0.5, -0.5), (2.0, -2.0), (0, 2)):
        inputs = feed((a, b), first)
        results = session.run(None, {name: value.numpy() for name, value in inputs.items()})
        for ours, theirs in zip(results, Nested()(inputs), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    outermost = {node.op_type for node in model.graph.node}
    assert {"Sin", "If"} <= outermost
    assert not {"Exp", "Cos", "Scan"} & outermost
