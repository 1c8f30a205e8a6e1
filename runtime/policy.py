"""A policy file, loaded and proven against its own reference outputs."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime

from runtime.metadata import Metadata, PolicyFileError
from runtime.signature import Feed, Feeder, Outputs, output_names

SHIPPED = Path(__file__).parent / "policies"
MAX_BYTES = 512 << 20
TOLERANCE = 2e-3
"""For rounding that differs between processors and builds up over an imagined path."""
_EXTERNAL_DATA = b"\x0a\x08location"
"""How protobuf encodes the key by which an ONNX tensor names another file."""


def locate(policy: str) -> Path:
    """The file at this path or, failing that, the shipped policy of this name."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.onnx"))}
    path = Path(policy).expanduser()
    if path.is_file():
        return path
    if policy in shipped:
        return shipped[policy]
    if path.is_dir():
        raise PolicyFileError(f"{policy} is a folder; `training export` makes a run a policy file")
    raise PolicyFileError(f"no policy file {policy}; the shipped ones are: {', '.join(shipped)}")


class Policy:
    def __init__(self, path: Path) -> None:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise PolicyFileError(f"is larger than {MAX_BYTES >> 20} MB")
            model = path.read_bytes()
            self.hash = hashlib.sha256(model).hexdigest()
            self._session = start_session(model)
            properties = self._session.get_modelmeta().custom_metadata_map
            self.metadata = Metadata.from_properties(properties)
            self.feed = Feeder(self.metadata)
            self._outputs = output_names(self.metadata)
            self._replay_references()
        except UnicodeDecodeError:
            raise PolicyFileError(f"{path} has damaged metadata") from None
        except PolicyFileError as error:
            raise PolicyFileError(f"{path} {error}") from None

    def run(self, feed: Feed) -> Outputs:
        return Outputs(*self._session.run(self._outputs, feed))

    def reference_feeds(self) -> Iterator[Feed]:
        for reference in self.metadata.references:
            inputs = reference["inputs"]
            yield {n: np.array(inputs[n], like.dtype) for n, like in self.feed.neutral.items()}

    def _replay_references(self) -> None:
        """This also warms up every branch of the graph."""
        references = self.metadata.references
        if not references:
            raise PolicyFileError("holds no reference outputs to check it against")
        try:
            wrong = []
            for feed, reference in zip(self.reference_feeds(), references, strict=True):
                outputs = self.run(feed)
                wrong += differing(outputs, outputs._replace(**reference["outputs"]))
        except Exception as error:  # onnxruntime's errors share no narrower base class.
            raise PolicyFileError(f"fails on its own reference inputs: {error}") from None
        if wrong:
            raise PolicyFileError(f"is damaged: its {wrong[0]} differs from its reference output")


def differing(ours: Outputs, theirs: Outputs, tolerance: float = TOLERANCE) -> list[str]:
    """The names of the outputs that do not agree."""
    return [
        name
        for name, a, b in zip(Outputs._fields, ours, theirs, strict=True)
        if np.shape(a) != np.shape(b) or not np.allclose(a, b, rtol=tolerance, atol=tolerance)
    ]


def start_session(model: bytes) -> onnxruntime.InferenceSession:
    if _EXTERNAL_DATA in model:
        raise PolicyFileError("keeps weights in other files, which its SHA-256 would not cover")
    options = onnxruntime.SessionOptions()
    # However such a reference is encoded, no file can be found under this folder.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    # The networks are too small to share out, and idle workers would spin.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4  # We report its errors ourselves.
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:
        cause = str(error).split(" : ")[-1]
        raise PolicyFileError(f"is truncated, or is not an ONNX model: {cause}") from None
