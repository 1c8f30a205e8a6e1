"""Who can reach the server: this machine alone, unless there are keys or an explicit waiver."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import tyro
import zmq

from bridge.errors import ForestallError
from bridge.transport import endpoints, keys, protocol

_DOMAIN = "forestall"


@dataclass(frozen=True)
class Access:
    bind: str = endpoints.DEFAULT
    """Where to listen: tcp://HOST:PORT or ipc://PATH. Port 0 takes any free one."""
    key: Path | None = None
    """The server's CURVE .key_secret file, from `runtime keygen`."""
    allow: tyro.conf.UseAppendAction[tuple[tuple[Path, ...], ...]] = ()
    """The .key files of the clients that may connect. The option may be repeated."""
    insecure: bool = False
    """Listen beyond loopback without keys, so that anyone on the network can connect."""


@contextmanager
def listen(access: Access) -> Iterator[zmq.Socket]:
    endpoint = access.bind.replace("//localhost:", "//127.0.0.1:")
    if bool(access.key) != bool(access.allow):
        raise ForestallError("CURVE needs both --key and --allow")
    if not (endpoints.is_local(endpoint) or access.key or access.insecure):
        raise ForestallError(
            f"{endpoint} can be reached from other machines: give --key and --allow "
            "(see `runtime keygen`), or --insecure"
        )
    if endpoint.startswith("ipc://"):
        _require_vacant(Path(endpoint.removeprefix("ipc://")))
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.linger = 0
        router.maxmsgsize = protocol.MAX_BYTES
        router.rcvhwm = router.sndhwm = 16  # For each peer, so that a flood costs little memory.
        router.ipv6 = "[" in endpoint
        with _curve(router, access.key, [file for files in access.allow for file in files]):
            try:
                router.bind(endpoint)
            except zmq.ZMQError as error:
                cause = zmq.strerror(error.errno or 0)
                raise ForestallError(f"cannot listen on {endpoint}: {cause}") from None
            yield router


def _require_vacant(path: Path) -> None:
    """ZeroMQ deletes whatever is at an ipc path, a live server's socket included."""
    if path.exists():
        with socket.socket(socket.AF_UNIX) as probe:
            if not path.is_socket() or probe.connect_ex(str(path)) == 0:
                raise ForestallError(f"cannot listen on ipc://{path}: it is already in use")


class _Listed:
    """The credentials provider that pyzmq's authenticator asks about each client."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._keys = {keys.public_key(file) for file in files}

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._keys


@contextmanager
def _curve(router: zmq.Socket, key: Path | None, allow: Sequence[Path]) -> Iterator[None]:
    if key is None:
        yield
        return
    from zmq.auth.thread import ThreadAuthenticator

    listed = _Listed(allow)
    router.curve_publickey, router.curve_secretkey = keys.key_pair(key)
    router.curve_server = True
    # Without this, ZeroMQ lets everybody in if the authenticator has died.
    router.zap_domain = _DOMAIN.encode()
    router.zap_enforce_domain = 1
    authenticator = ThreadAuthenticator(router.context)
    authenticator.configure_curve_callback(_DOMAIN, listed)
    authenticator.start()
    try:
        yield
    finally:
        authenticator.stop()
