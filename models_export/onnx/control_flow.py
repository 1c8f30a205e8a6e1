"""Branches and loops that are plain Python in eager mode, and ONNX `If` and `Scan` on export.

Torch's own operators for these trace slowly, and fail on some nestings. So under export each body
is traced once, in line, between markers, and subgraphs.py then moves it into its operator.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]

DOMAIN = "forestall"
_TIE = 1e-3
_tie_breaker: ContextVar[torch.Generator | None] = ContextVar("tie_breaker", default=None)
_loops = count()


def branch(
    condition: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> Tensors:
    """Run only one of two functions, whose results agree in shapes and types."""
    if not torch.compiler.is_exporting():
        return then() if condition else otherwise()
    first, second = then(), otherwise()
    if [(x.shape, x.dtype) for x in first] != [(x.shape, x.dtype) for x in second]:
        raise TypeError(f"the sides of a branch differ: {first} and {second}")
    return _marker("Branch", (condition, *first, *second), first)


def override(condition: Tensor, then: Callable[[], Tensors], default: Tensors) -> Tensors:
    """A branch whose other side has its results already."""
    return branch(condition, then, lambda: default)


def scan(
    step: Callable[[Tensors, Tensors], tuple[Tensors, Tensors]],
    carry: Tensors,
    inputs: Tensors,
    first: Tensor | None = None,
) -> tuple[Tensors, Tensors]:
    """Call `step(carry, row of inputs)` for each row; return the last carry and all its results.

    A step without results may start at the row `first`, which must exist.
    """
    if not torch.compiler.is_exporting():
        results = []
        for row in zip(*(rows[first:] for rows in inputs), strict=True):
            carry, result = step(carry, row)
            results.append(result)
        return carry, tuple(torch.stack(column) for column in zip(*results, strict=True))

    about, size, given = {"loop": next(_loops)}, len(carry), (*carry, *inputs)
    inside = _marker("Enter", given, (*carry, *(rows[0] for rows in inputs)), **about)
    after, result = step(inside[:size], inside[size:])
    about |= {"carried": size, "scanned": len(inputs), "sliced": int(first is not None)}
    stacked = (one.expand(len(inputs[0]), *one.shape) for one in result)
    ends = (*given, *(() if first is None else (first[None],)), *after, *result)
    outside = _marker("Leave", ends, (*carry, *stacked), **about)
    return outside[:size], outside[size:]


def ranking(scores: Tensor, count: int) -> Tensor:
    """Return the indices of the lowest of (N,) scores. Among equals the earlier comes first."""
    if torch.compiler.is_exporting():
        return scores.topk(count, largest=False).indices
    return blurred(scores).argsort(stable=True)[:count]


def blurred(values: Tensor) -> Tensor:
    """Mark values on which a choice turns. They change only while ties are being broken."""
    if not (generator := _tie_breaker.get()):
        return values
    noise = torch.rand(values.shape, generator=generator) - 0.5
    return values + _TIE * (1 + values.abs() / 100) * noise


@contextmanager
def breaking_ties(generator: torch.Generator) -> Iterator[None]:
    """Let chance order the scores that differ only by rounding, as another engine's might."""
    token = _tie_breaker.set(generator)
    try:
        yield
    finally:
        _tie_breaker.reset(token)


def _marker(name: str, inputs: Tensors, like: Sequence[Tensor], **attributes: int) -> Tensors:
    dtypes, shapes = [x.dtype for x in like], [x.shape for x in like]
    return tuple(
        torch.onnx.ops.symbolic_multi_out(
            f"{DOMAIN}::{name}", inputs, dict(attributes), dtypes=dtypes, shapes=shapes, version=1
        )
    )
