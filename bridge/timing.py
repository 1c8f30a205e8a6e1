"""Pacing a loop, and summarising how long its steps took."""

import time
from collections.abc import Collection, Iterator

import numpy as np


def paced(period: float, count: int) -> Iterator[float]:
    """Yield each tick's due time once it has come. A late tick does not move those after it."""
    start = time.monotonic()
    for tick in range(count):
        due = start + tick * period
        time.sleep(max(0.0, due - time.monotonic()))
        yield due


def percentiles_ms(seconds: Collection[float]) -> dict[str, float]:
    levels = {"p50": 50, "p99": 99, "p99.9": 99.9, "max": 100}
    if not len(seconds):
        return {}
    values = 1000 * np.percentile(np.array(seconds), list(levels.values()))
    return dict(zip(levels, values.round(3).tolist(), strict=True))
