"""CURVE key files, in ZeroMQ's own certificate format."""

import os
import re
from pathlib import Path

from bridge.errors import ForestallError

_KEY = re.compile(rb"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")


def generate(name: Path) -> tuple[Path, Path]:
    """Write NAME.key, to hand out, and NAME.key_secret, which only its owner can read."""
    from zmq.auth import create_certificates  # Brings in asyncio, which few programs need.

    public, secret = (name.with_name(f"{name.name}.{suffix}") for suffix in ("key", "key_secret"))
    if taken := [path for path in (public, secret) if os.path.lexists(path)]:
        raise ForestallError(f"{taken[0]} already exists; choose another name")
    secret.touch(mode=0o600, exist_ok=False)
    create_certificates(name.parent, name.name)
    return public, secret


def public_key(path: str | Path) -> bytes:
    return _load(path)[0]


def key_pair(path: str | Path) -> tuple[bytes, bytes]:
    public, secret = _load(path)
    if secret is None:
        raise ForestallError(f"{path} holds no secret key; use the .key_secret file")
    return public, secret


def _load(path: str | Path) -> tuple[bytes, bytes | None]:
    from zmq.auth import load_certificate

    try:
        keys = load_certificate(path)
    except OSError:
        raise ForestallError(f"cannot read the key file {path}") from None
    except (IndexError, ValueError):
        keys = (b"", None)
    if not all(key is None or _KEY.fullmatch(key) for key in keys):
        raise ForestallError(f"{path} is not a key file as `runtime keygen` writes them")
    return keys
