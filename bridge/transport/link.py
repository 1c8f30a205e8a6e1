"""A client's socket: numbered requests, and only the reply that is asked for and in time."""

import secrets
import time
from contextlib import suppress
from pathlib import Path

import zmq

from bridge.errors import ForestallError, ProtocolError, UnreachableError
from bridge.transport import endpoints, keys, protocol
from bridge.transport.protocol import Message

_RETRY_SECONDS = 0.25
_GOODBYE_MS = 50


def dealer(
    context: zmq.Context, endpoint: str, key: str | Path | None, server_key: str | Path | None
) -> zmq.Socket:
    """A socket that connects to a runtime, with CURVE if there are keys."""
    if (key is None) != (server_key is None):
        raise ForestallError("CURVE needs both this client's key and the server's key")
    curve = key and server_key and (*keys.key_pair(key), keys.public_key(server_key))
    socket = context.socket(zmq.DEALER)
    socket.linger = 0
    socket.immediate = 1  # A request for a dead server must not wait for its successor.
    socket.sndhwm = 16
    # TCP's own retries back off, and after an outage would stay silent for as long again.
    socket.heartbeat_ivl, socket.heartbeat_timeout, socket.heartbeat_ttl = 500, 1500, 10_000
    socket.connect_timeout = 500
    socket.maxmsgsize = protocol.MAX_BYTES
    socket.ipv6 = "[" in endpoint
    if curve:
        socket.curve_publickey, socket.curve_secretkey, socket.curve_serverkey = curve
    try:
        socket.connect(endpoint)
    except zmq.ZMQError:
        socket.close()
        raise endpoints.malformed(endpoint) from None
    return socket


class Link:
    def __init__(
        self, endpoint: str, key: str | Path | None = None, server_key: str | Path | None = None
    ) -> None:
        self.endpoint = endpoint
        self.seq = 0
        """The number of the latest request."""
        self._client = secrets.token_hex(16)
        self._context = zmq.Context()
        try:
            self._socket = dealer(self._context, endpoint, key, server_key)
        except ForestallError:
            self._context.term()
            raise

    def ask(self, request: Message, until: float) -> Message | None:
        """The reply, or None if it has not come by this time on `time.monotonic()`."""
        self.seq += 1
        payload = protocol.encode({**request, "client": self._client, "seq": self.seq})
        while not self._send(payload):
            if not self._wait(zmq.POLLOUT, until):
                return None
        while self._wait(zmq.POLLIN, until):
            # Anything unreadable cannot be matched to a request, so it is as good as lost.
            with suppress(ProtocolError):
                reply = protocol.decode(self._socket.recv())
                if protocol.take(reply, "seq", int) == self.seq and time.monotonic() <= until:
                    return reply
        return None

    def insist(self, request: Message, timeout: float) -> Message:
        """Repeat a harmless request until it is answered. Raises on silence or refusal."""
        until = time.monotonic() + timeout
        patience = _RETRY_SECONDS
        while (reply := self.ask(request, min(until, time.monotonic() + patience))) is None:
            patience *= 2
            if time.monotonic() >= until:
                raise UnreachableError(
                    f"no runtime answered at {self.endpoint} within {timeout:g} s; "
                    "is `runtime serve` running, and do the keys match?"
                )
        if "error" in reply or reply.get("v") != protocol.VERSION:
            cause = reply.get("message", f"it speaks protocol {reply.get('v')}")
            raise ProtocolError(f"the runtime at {self.endpoint} refused: {cause}")
        return reply

    def close(self) -> None:
        if not self._context.closed:
            self._send(protocol.encode({"op": "bye", "client": self._client, "seq": self.seq + 1}))
            self._context.destroy(linger=_GOODBYE_MS)

    def _send(self, payload: bytes) -> bool:
        try:
            self._socket.send(payload, zmq.NOBLOCK)
        except zmq.Again:
            return False
        return True

    def _wait(self, event: int, until: float) -> bool:
        while (left := until - time.monotonic()) > 0:
            # Polls count whole milliseconds, and rounding up would overrun the deadline.
            if zmq.zmq_poll([(self._socket, event)], int(left * 1000)):
                return True
        return False
