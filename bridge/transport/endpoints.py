"""ZeroMQ endpoints."""

import ipaddress
import re

from bridge.errors import ForestallError

DEFAULT = "tcp://127.0.0.1:5555"

_TCP = re.compile(r"tcp://\[?(?P<host>[^\[\];]+)\]?:(?P<port>\d{1,5}|\*)")


def is_local(endpoint: str) -> bool:
    """Whether only this machine can reach it. Raises if it is neither a tcp nor an ipc endpoint."""
    if endpoint.startswith("ipc://"):
        return True
    match = _TCP.fullmatch(endpoint)
    if not match or (match["port"] != "*" and int(match["port"]) > 65535):
        raise malformed(endpoint)
    try:
        return match["host"] == "localhost" or ipaddress.ip_address(match["host"]).is_loopback
    except ValueError:  # A wildcard, or the name of a host or an interface.
        return False


def malformed(endpoint: str) -> ForestallError:
    return ForestallError(f"{endpoint!r} is not an endpoint like {DEFAULT}")
