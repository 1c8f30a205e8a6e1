"""Export a module with the policy file's signature, and write it only once it is proven."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from bridge.errors import ForestallError
from bridge.files import write_atomically
from bridge.spec import NO_RETURN
from models_export.onnx.control_flow import breaking_ties
from models_export.onnx.convert import to_onnx, with_properties
from runtime.metadata import Metadata
from runtime.policy import TOLERANCE, differing, start_session
from runtime.signature import OBSERVATION, OPTIONAL, Feed, Feeder, Outputs, output_names

_NUDGES = 8
_RETRIES = 96
_NUDGE = 2e-6
_MOST_TIES = 0.05
_REFERENCES_PER_KIND = 2


class ExportError(ForestallError):
    """The ONNX graph does not do what the torch module does."""


def check_destination(path: Path) -> None:
    """Before the work, so that its time is not wasted."""
    if path.suffix != ".onnx" or path.is_dir() or not path.parent.is_dir():
        raise ForestallError(f"cannot write {path}: name an .onnx file in a folder that exists")


class Draft:
    """A policy file in the making: run it, `verify` it, then `write` it."""

    def __init__(self, module: torch.nn.Module, metadata: Metadata) -> None:
        self.module, self.metadata = module, metadata
        self.feed = Feeder(metadata)
        self._names = output_names(metadata)
        self._model = to_onnx(module, _tensors(self.feed.neutral), self._names, optional=OPTIONAL)
        self._session = start_session(self._model.SerializeToString())
        self._references: dict[tuple, list[dict]] = {}
        self._rng = np.random.default_rng(0)

    def run(self, feed: Feed) -> Outputs:
        return Outputs(*self._session.run(self._names, feed))

    def verify(self, feeds: Iterable[Feed]) -> int:
        """Compare every output with torch's, state included. Returns how many feeds there were."""
        count = ties = 0
        for count, feed in enumerate(feeds, start=1):
            outputs = self.run(feed)
            if wrong := differing(outputs, self._run_torch(feed)):
                if not self._is_tie(feed, outputs, wrong):
                    raise ExportError(f"ONNX and torch differ in {wrong[0]} at step {count}")
                ties += 1
            else:
                self._consider_reference(feed, outputs)
        if ties > _MOST_TIES * count:
            raise ExportError(f"ONNX and torch agree at only {count - ties} of {count} steps")
        if not self._references:
            raise ExportError(f"rounding changes the answer at each of {count} steps")
        return count

    def write(self, path: Path, metadata: Metadata) -> None:
        if not self._references:
            raise ExportError("a policy must be verified before it is written")
        references = tuple(one for kind in self._references.values() for one in kind)
        properties = replace(metadata, references=references).to_properties()
        with write_atomically(path) as file:
            file.write(with_properties(self._model, properties))

    def _run_torch(self, feed: Feed) -> Outputs:
        with torch.inference_mode():
            return Outputs(*(tensor.numpy() for tensor in self.module(_tensors(feed))))

    def _is_tie(self, feed: Feed, outputs: Outputs, wrong: list[str]) -> bool:
        if wrong == ["next_state"]:
            # A memory of thousands of cells differs in one now and then. It must not matter.
            states = outputs.next_state, self._run_torch(feed).next_state
            ours, theirs = (self.run(feed | {"state": one}) for one in states)
            if set(differing(ours, theirs)) <= {*wrong}:
                return True
        return any(not differing(outputs, other) for other in self._other_roundings(feed))

    def _other_roundings(self, feed: Feed) -> Iterator[Outputs]:
        """Yield what torch gives when rounding tips a threshold or a tie the other way."""
        generator = torch.Generator().manual_seed(0)
        for _ in range(_RETRIES // _NUDGES):
            # Without a nudge too, since it makes a reading that repeats the last a new one.
            for nudged in self._nudged(feed):
                with breaking_ties(generator):
                    outputs = self._run_torch(feed), self._run_torch(nudged)
                yield from outputs

    def _nudged(self, feed: Feed) -> Iterator[Feed]:
        """The same input, as another processor's rounding might have left it."""
        sensed = [n for n, x in feed.items() if n.startswith(OBSERVATION) and x.dtype == np.float32]
        sensed = sensed or ["state"]  # Pixels are whole numbers.
        for _ in range(_NUDGES):
            noise = {n: self._rng.normal(1, _NUDGE, feed[n].shape).astype("f4") for n in sensed}
            with np.errstate(over="ignore"):  # What stands for no return may become infinity.
                nudged = {name: feed[name] * noise[name] for name in sensed}
            yield feed | nudged

    def _consider_reference(self, feed: Feed, outputs: Outputs) -> None:
        """Keep a few of each kind of request and outcome, which no rounding could tip over."""
        flags = (
            feed["state"].any(),
            feed["in_flight_periods"].any() or feed["ages"].any(),
            outputs.intervened,
        )
        kind = (int(feed["query"]), int(feed["shield"]), *map(bool, flags))
        # The state has thresholds of its own, which another processor may round otherwise.
        names = [name for name in self._names if name != "next_state"]
        if len(self._references.get(kind, ())) < _REFERENCES_PER_KIND and not any(
            {*names} & {*differing(self.run(nudged), outputs, TOLERANCE / 4)}
            for nudged in self._nudged(feed)
        ):
            self._references.setdefault(kind, []).append(
                {
                    "inputs": {name: _as_json(value) for name, value in feed.items()},
                    "outputs": {name: getattr(outputs, name).tolist() for name in names},
                }
            )


def _as_json(value: np.ndarray) -> list:
    """JSON has no infinity, and null reads as NaN."""
    if value.dtype.kind != "f":
        return value.tolist()
    return np.where(np.isnan(value), np.array(None), value.clip(-NO_RETURN, NO_RETURN)).tolist()


def _tensors(feed: Feed) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(value) for name, value in feed.items()}
