"""Each client's own policy state. Pure: time is an argument."""

from dataclasses import dataclass, field
from itertools import count

import numpy as np

MAX_CLIENTS = 256
IDLE_SECONDS = 60.0


@dataclass
class Session:
    """A request names the earlier one whose reply the client last used, and goes on from there.

    So a retry, or a request whose reply was lost or late, never advances the state twice.
    """

    number: int
    seen: float
    newest: int = 0
    states: dict[int, tuple[np.ndarray, float | None]] = field(default_factory=dict)
    """The policy's state after a request, and that request's time on the client's clock."""

    def advance(self, after: int, seq: int, state: tuple[np.ndarray, float | None]) -> None:
        kept = {after: self.states[after]} if after in self.states else {}
        self.states, self.newest = kept | {seq: state}, seq


class Sessions:
    def __init__(self, most: int) -> None:
        self.most = most
        self._sessions: dict[str, Session] = {}
        self._numbers = count(1)

    def __len__(self) -> int:
        return len(self._sessions)

    def find(self, client: str, now: float) -> Session | None:
        """The client's session, made if need be. None if full: nobody active is ever evicted."""
        session = self._sessions.get(client)
        if session is None or now - session.seen > IDLE_SECONDS:
            self.expire(now)
            if len(self._sessions) >= self.most:
                return None
            session = self._sessions[client] = Session(next(self._numbers), now)
        session.seen = now
        return session

    def expire(self, now: float) -> None:
        self._sessions = {c: s for c, s in self._sessions.items() if now - s.seen <= IDLE_SECONDS}

    def end(self, client: str) -> None:
        self._sessions.pop(client, None)
