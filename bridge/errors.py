"""Errors whose message alone tells the user what is wrong."""

from bridge.step import Reason


class ForestallError(Exception):
    """A mistake in what the user gave us. Commands print it as one line."""


class RequestError(ForestallError, ValueError):
    """A program's mistake in a request, such as a missing field or a wrong shape."""


class DescriptionError(ForestallError, ValueError):
    """A robot or a task that is not as it was described."""


class ProtocolError(ForestallError):
    """A message that does not follow the wire protocol."""


class UnreachableError(ForestallError, ConnectionError):
    """No runtime answered the handshake."""


class MismatchError(ForestallError):
    """The runtime serves another robot, policy or shield mode than the client expects."""


class FaultError(ForestallError):
    """A fault at run time. `act` and `check` turn it into a fallback; `subgoal` raises it."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(f"no usable answer: {reason}")
        self.reason = reason
