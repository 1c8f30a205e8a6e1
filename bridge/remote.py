"""The command-line options that say how to reach a runtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bridge.client import Client
from bridge.launch import launch
from bridge.transport import endpoints


@dataclass(frozen=True)
class Remote:
    connect: str | None = None
    """The endpoint of a running `runtime serve`."""
    key: Path | None = None
    """This client's CURVE .key_secret file."""
    server_key: Path | None = None
    """The runtime's CURVE .key file."""

    @property
    def endpoint(self) -> str:
        return self.connect or endpoints.DEFAULT

    def client(self, **options: Any) -> Client:
        return Client(self.endpoint, key=self.key, server_key=self.server_key, **options)

    @contextmanager
    def or_launched(self, policy: str) -> Iterator["Remote"]:
        """Without an endpoint, serve this policy here for the length of the block."""
        if self.connect:
            yield self
        else:
            with launch(policy) as server:
                yield replace(self, connect=server.endpoint)
