"""When to warm the processor for a robot's next step. Pure: time is an argument.

After a pause the graph takes two to four times as long as in a tight loop. A robot's requests come
on a schedule, so the server repeats the last one just before the next is due.
"""

import math

_JITTER = 0.15
"""The share of a control period by which a request may be off its schedule."""
_COLDER, _SLACK = 1.6, 0.0006
"""A warm-up is given this many times what its step took, and so many seconds more."""
_SMOOTHING = 0.2
_MOST_LOAD = 0.25
"""The share of a control period beyond which a warm-up would cost more than it saves."""


class WarmUpTimer:
    """Follows the phase of the steps. A simulator or a crowd of robots has none, and gets none."""

    def __init__(self, period: float) -> None:
        self._period, self._expected = period, -math.inf

    def next(self, arrival: float, seconds: float) -> float | None:
        """Take when a step arrived and how long it took. Return when to repeat it, if at all."""
        lateness = arrival - self._expected
        paced = abs(lateness) < _JITTER * self._period
        # Requests are held up far more often than they are early.
        phase = self._expected + min(lateness, _SMOOTHING * lateness) if paced else arrival
        self._expected = phase + self._period
        lead = _COLDER * seconds + _SLACK
        return self._expected - lead if paced and lead < _MOST_LOAD * self._period else None
