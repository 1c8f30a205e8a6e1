"""Branches and loops that are plain Python in eager mode, and ONNX `If` and `Scan` on export.

Torch's own operators would compile their bodies even in eager mode. Under export, a body may
not return one of its inputs unchanged, nor a view of one.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch._higher_order_ops import scan as _scan

Tensors = tuple[Tensor, ...]


def branch(
    condition: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> Tensors:
    """Run only one of two functions, whose results agree in shapes and types."""
    if torch.compiler.is_exporting():
        return torch.cond(condition, lambda: _own(then()), lambda: _own(otherwise()), ())
    return then() if condition else otherwise()


def override(condition: Tensor, then: Callable[[], Tensors], default: Tensors) -> Tensors:
    """A branch whose other side has its results already."""
    # Torch can mix up tensors that both sides of a nested branch use. Copies have other names.
    copies = _own(default)
    return branch(condition, then, lambda: copies)


def scan(
    step: Callable[[Tensors, Tensors], tuple[Tensors, Tensors]], carry: Tensors, inputs: Tensors
) -> tuple[Tensors, Tensors]:
    """Call `step(carry, row of inputs)` for each row; return the last carry and all its results."""
    if torch.compiler.is_exporting():
        return _scan(lambda *args: tuple(map(_own, step(*args))), _own(carry), inputs)
    results = []
    for row in zip(*inputs, strict=True):
        carry, result = step(carry, row)
        results.append(result)
    return carry, tuple(torch.stack(column) for column in zip(*results, strict=True))


def _own(tensors: Tensors) -> Tensors:
    return tuple(tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors)
