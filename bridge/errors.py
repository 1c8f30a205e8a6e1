"""Errors whose message alone tells the user what is wrong."""


class ForestallError(Exception):
    """A mistake in what the user gave us. Commands print it as one line."""


class RequestError(ForestallError, ValueError):
    """A program's mistake in a request, such as a missing field or a wrong shape."""


class ProtocolError(ForestallError):
    """A message that does not follow the wire protocol."""


class UnreachableError(ForestallError, ConnectionError):
    """No runtime answered the handshake."""
