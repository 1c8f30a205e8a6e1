"""What export asks of an algorithm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import nn

from models_export.onnx.parts import Part
from runtime.metadata import Metadata
from training.rl.episodes import Episodes

# Below training's seeds, and far above those that people evaluate on.
LIMIT_SEEDS = range(2**39, 2**39 + 32)
TEST_SEEDS = range(2**39 + 32, 2**39 + 64)
REHEARSAL_SEED = 2**39 + 64


@dataclass(frozen=True)
class Models:
    """The world and cost models of a policy that has them."""

    play: Callable[[Sequence[int]], Episodes]
    """Plays episodes from the given seeds, in which hazards are often entered."""
    horizons: tuple[int, ...]
    """The horizons, in decisions, at which to measure verdicts. The first is the shield's own, and
    decides whether to trust them."""
    parts: Callable[[Episodes], list[Part]] | None = None


@dataclass(frozen=True)
class Servable:
    graph: nn.Module
    """A module with the inputs and outputs of the policy file."""
    metadata: Metadata
    models: Models | None = None
