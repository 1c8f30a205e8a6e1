"""From a torch module to an ONNX model that every supported onnxruntime loads."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx.numpy_helper import from_array
from onnx_ir.passes import common as passes
from onnxscript import optimizer

from models_export.onnx.subgraphs import nest

# The newest that onnxruntime reads on Python 3.10, which robots still run.
OPSET = 18
IR_VERSION = 10


def to_onnx(
    module: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    dynamic_shapes: Any = None,
    optional: Sequence[str] = (),
) -> onnx.ModelProto:
    """The module takes one dict of named tensors, and returns a tuple.

    An `optional` input that is not given takes its value in the example.
    """
    # The exporter warns of its own deprecations, and of optional packages that we never use.
    for library in ("torch.onnx", "onnx_ir", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        # ONNX export's own tracing takes sizes of 1 for unknowns, which do not broadcast.
        traced = torch.export.export(
            module.eval(),
            (dict(example),),
            dynamic_shapes=dynamic_shapes,
            strict=False,
        )
        program = torch.onnx.export(
            traced,
            input_names=list(example),
            output_names=list(outputs),
            dynamic_shapes=dynamic_shapes,
            opset_version=OPSET,
            verbose=False,
            optimize=False,
        )
    assert program is not None
    # The exporter's own rewriting takes most of its time, for what onnxruntime does at loading.
    passes.InlinePass()(program.model)
    optimizer.fold_constants(program.model, onnx_shape_inference=True)
    passes.RemoveUnusedNodesPass()(program.model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(program.model)
    passes.DeduplicateInitializersPass(size_limit=1 << 30)(program.model)
    passes.CommonSubexpressionEliminationPass()(program.model)
    passes.RemoveUnusedOpsetsPass()(program.model)
    # Stack traces in the nodes' metadata would carry this machine's paths.
    passes.ClearMetadataAndDocStringPass()(program.model)
    program.model.ir_version = IR_VERSION
    model = program.model_proto
    nest(model)
    model.graph.initializer.extend(from_array(example[name].numpy(), name) for name in optional)
    onnx.checker.check_model(model)
    return model


def with_properties(model: onnx.ModelProto, properties: Mapping[str, str]) -> bytes:
    onnx.helper.set_model_props(model, dict(properties))
    return model.SerializeToString()
