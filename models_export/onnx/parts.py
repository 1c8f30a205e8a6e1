"""Single networks as plain ONNX files, for use without the runtime."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bridge.files import write_atomically
from models_export.onnx.convert import to_onnx, with_properties
from models_export.onnx.policy_file import ExportError
from runtime.policy import TOLERANCE, start_session


@dataclass(frozen=True)
class Part:
    name: str
    owner: nn.Module
    """Holds the weights that `function` uses."""
    function: Callable[[Mapping[str, Tensor]], tuple[Tensor, ...]]
    inputs: Mapping[str, Tensor]
    """Realistic values. The first dimension of each is the batch, which stays free."""
    outputs: Sequence[str]


class _Module(nn.Module):
    def __init__(self, part: Part) -> None:
        super().__init__()
        self.owner, self._function = part.owner, part.function

    def forward(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        return self._function(inputs)


def write_part(part: Part, policy: Path) -> Path:
    """Check it against torch, and write it beside the policy file."""
    example = {name: value[:3] for name, value in part.inputs.items()}
    batch = torch.export.Dim("batch")
    model = to_onnx(_Module(part), example, part.outputs, [{name: {0: batch} for name in example}])
    payload = with_properties(model, {"forestall.part": part.name})

    feed = {name: value.numpy() for name, value in part.inputs.items()}
    results = start_session(payload).run(None, feed)
    with torch.no_grad():
        expected = part.function(part.inputs)
    for name, ours, theirs in zip(part.outputs, results, expected, strict=True):
        if not np.allclose(ours, theirs.numpy(), rtol=TOLERANCE, atol=TOLERANCE):
            raise ExportError(f"ONNX and torch differ in the {part.name}'s {name}")

    path = policy.with_suffix(f".{part.name}.onnx")
    with write_atomically(path) as file:
        file.write(payload)
    return path
