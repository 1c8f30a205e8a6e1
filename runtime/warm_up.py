"""When to warm the processor's caches for a robot's next step. Pure: time is an argument.

Between two steps the caches lose the graph, which then takes two to three times as long. A robot's
requests come on a schedule, so the server repeats the last one just before the next is due.
"""

import math

_JITTER = 0.15
"""The share of a control period by which a request may be off its schedule."""
_SLACK = 0.0006
"""Seconds between the expected end of a warm-up and the request."""
_SMOOTHING = 0.2
_MOST_LOAD = 0.25
"""The share of a control period beyond which a warm-up would cost more than it saves."""


class WarmUpTimer:
    """Follows the phase of the steps. A simulator or a crowd of robots has none, and gets none."""

    def __init__(self, period: float) -> None:
        self._period, self._expected, self._duration = period, -math.inf, 0.0
        self.due: float | None = None
        """When the next warm-up should begin, on the clock that `stepped` is given."""

    def stepped(self, arrival: float) -> None:
        """Note when a step's request arrived."""
        lateness = arrival - self._expected
        paced = abs(lateness) < _JITTER * self._period
        # Requests are held up far more often than they are early.
        phase = self._expected + min(lateness, _SMOOTHING * lateness) if paced else arrival
        self._expected = phase + self._period
        lead = self._duration + _SLACK
        self.due = self._expected - lead if paced and lead < _MOST_LOAD * self._period else None
        if paced and not self.due:
            self._duration *= 1 - _SMOOTHING  # So that one stall does not end them for good.

    def warmed(self, seconds: float) -> None:
        """Note how long a warm-up took."""
        self._duration += (_SMOOTHING if self._duration else 1) * (seconds - self._duration)
        self.due = None
