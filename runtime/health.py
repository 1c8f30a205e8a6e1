"""Counts and recent latencies, in constant memory."""

from collections import Counter, deque

from bridge.timing import percentiles_ms
from bridge.transport.protocol import Message

_RECENT = 10_000


class Health:
    def __init__(self) -> None:
        self.counts = Counter(requests=0, steps=0, interventions=0)
        self.verdicts: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self._seconds: deque[float] = deque(maxlen=_RECENT)
        self._model_works = True

    def note(self, op: object, reply: Message, seconds: float) -> None:
        self.counts["requests"] += 1
        if "error" in reply:
            self.errors[str(reply["error"])] += 1
            self._model_works &= reply["error"] not in ("model_error", "bad_output")
        elif op in ("act", "filter"):
            self.counts["steps"] += 1
            self.counts["interventions"] += reply["intervened"]
            self.verdicts[str(reply["verdict"])] += 1
            self.reasons[str(reply.get("detail", reply["reason"]))] += 1
            self._seconds.append(seconds)
            self._model_works = True

    def report(self) -> Message:
        return {
            "healthy": self._model_works,
            **self.counts,
            "verdicts": dict(self.verdicts),
            "reasons": dict(self.reasons),
            "errors": dict(self.errors),
            "latency_ms": percentiles_ms(self._seconds),
        }
