"""An unreliable link between a client and a runtime, which may be on another machine."""

import heapq
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count

import numpy as np
import zmq

from bridge.remote import Remote
from bridge.transport.link import dealer


@dataclass(frozen=True)
class LinkFaults:
    """Network faults, which apply to every message in both directions."""

    delay: float = 0.0
    """Each message is delayed by this many seconds."""
    jitter: float = 0.0
    """A uniform random delay of up to this many seconds is added, so messages may be reordered."""
    loss: float = 0.0


class Relay:
    """Listens on loopback for one client. It starts out faultless, so a handshake gets through."""

    def __init__(self, context: zmq.Context, remote: Remote, seed: int) -> None:
        self.faults = LinkFaults()
        self.frozen = False
        """Hold every message, as a stopped process does, and pass them all on when cleared."""
        self.dead = False
        """Close the connection for good, as a killed process does."""
        self._rng = np.random.default_rng(seed)
        self._runtime = dealer(context, remote.endpoint, remote.key, remote.server_key)
        self._client = context.socket(zmq.DEALER)
        # Before binding: a connection keeps the value that it was accepted with, and could
        # otherwise wait for ever to deliver to a client that has gone.
        self._client.linger = 0
        self.endpoint = f"tcp://127.0.0.1:{self._client.bind_to_random_port('tcp://127.0.0.1')}"

    def run(self) -> None:
        onward = {self._client: self._runtime, self._runtime: self._client}
        poller, order = zmq.Poller(), count()
        for socket in onward:
            poller.register(socket, zmq.POLLIN)
        held: list[tuple[float, int, zmq.Socket, bytes]] = []
        while not self.dead:
            wait = held[0][0] - time.monotonic() if held and not self.frozen else 0.01
            for socket, _ in poller.poll(max(0, math.ceil(1000 * min(wait, 0.01)))):
                message, faults = socket.recv(), self.faults
                lost, jitter = self._rng.random(2)
                if lost >= faults.loss:
                    due = time.monotonic() + faults.delay + jitter * faults.jitter
                    heapq.heappush(held, (due, next(order), onward[socket], message))
            while held and held[0][0] <= time.monotonic() and not self.frozen:
                *_, socket, message = heapq.heappop(held)
                # A poll first would not do: if the peer then left, a send would wait for ever.
                with suppress(zmq.Again):
                    socket.send(message, zmq.NOBLOCK)
        self._client.close()
        self._runtime.close(linger=50)


@contextmanager
def relayed(remote: Remote, seed: int) -> Iterator[Relay]:
    with zmq.Context() as context:
        relay = Relay(context, remote, seed)
        thread = threading.Thread(target=relay.run, name="relay")
        thread.start()
        try:
            yield relay
        finally:
            relay.dead = True
            thread.join()
