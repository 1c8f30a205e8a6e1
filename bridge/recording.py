"""Recordings: MCAP files with a JSON message for each step, as docs/operations.md describes."""

import base64
import json
import logging
import math
import queue
import struct
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mcap import records
from mcap.exceptions import EndOfFile, McapError
from mcap.stream_reader import StreamReader
from mcap.writer import IndexType, Writer

from bridge.errors import ForestallError
from bridge.spec import NO_RETURN, Field, RobotSpec
from bridge.transport.handshake import ServerInfo
from bridge.transport.protocol import Message

FORMAT = 1

_NUMBER = {"type": "number"}
_VECTOR = {"type": "array", "items": _NUMBER}
_REQUEST = {
    "seq": {"type": "integer"},
    "after": {"type": "integer"},
    "stamp": _NUMBER,
    "sent": _NUMBER,
    "cost": _NUMBER,
    "applied": _VECTOR,
    "delay": _NUMBER,
    "in_flight": _VECTOR,
    "proposed": _VECTOR,
}
_OUTCOME = {
    "action": _VECTOR,
    "subgoal": _VECTOR,
    "risk": _NUMBER,
    "verdict": {"type": "string"},
    "reason": {"type": "string"},
    "intervened": {"type": "boolean"},
    "fallback": {"type": "boolean"},
    "latched": {"type": "boolean"},
}
_BACKLOG = 1000
_CLOSE_SECONDS = 2.0

log = logging.getLogger(__name__)


class Header(NamedTuple):
    robot: RobotSpec
    server: ServerInfo | None = None
    """None in a `Log`."""


class Recorder:
    """Writes from its own thread. If the disk is slow or full, steps are dropped and counted."""

    def __init__(self, path: Path, header: Header, *, lossless: bool = False) -> None:
        """If `lossless`, steps wait in memory for however long the disk takes."""
        try:
            self._file = path.open("xb")
        except FileExistsError:
            raise ForestallError(f"{path} already exists; choose a new name to record to") from None
        self._path, self._header, self._lossless = path, header, lossless
        self._queue: queue.SimpleQueue[tuple[int, Message] | None] = queue.SimpleQueue()
        self.failure: str | None = None
        self.dropped = 0
        self._thread = threading.Thread(target=self._drain, name="recorder", daemon=True)
        self._thread.start()

    def write(self, client: int, request: Mapping[str, Any], outcome: Mapping[str, Any]) -> None:
        if self.failure or (self._queue.qsize() >= _BACKLOG and not self._lossless):
            self.dropped += 1
            return
        row = {
            "client": client,
            "observation": {name: _own(value) for name, value in request["observation"].items()},
            **{key: _own(request[key]) for key in _REQUEST if request.get(key) is not None},
            **{key: _own(outcome[key]) for key in _OUTCOME if outcome.get(key) is not None},
        }
        self._queue.put((time.time_ns(), row))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(None if self._lossless else _CLOSE_SECONDS)
        if self.dropped:
            log.warning("%s lacks %d steps that could not be written", self._path, self.dropped)

    def _drain(self) -> None:
        try:
            # Without chunks or an index nothing waits in memory, so kill -9 loses only the queue.
            writer = Writer(self._file, use_chunking=False, index_types=IndexType.NONE)
            writer.start(library="forestall")
            robot, server = self._header
            about = {"server" if server else "robot": json.dumps(asdict(server or robot))}
            writer.add_metadata("forestall", {"format": str(FORMAT), **about})
            schema = json.dumps(_schema(robot)).encode()
            channel = writer.register_channel(
                "/step", "json", writer.register_schema("forestall.Step", "jsonschema", schema)
            )
            self._file.flush()
            while item := self._queue.get():
                at, row = item
                for name, field in robot.observation.items():
                    if field.no_return:
                        row["observation"][name] = row["observation"][name].clip(max=NO_RETURN)
                writer.add_message(channel, at, json.dumps(_plain(row)).encode(), at)
                self._file.flush()
            writer.finish()
            self._file.close()
        except OSError as error:
            self.failure = str(error)
            log.error("recording to %s has stopped, and control goes on: %s", self._path, error)
            with suppress(OSError):
                self._file.close()


def read(path: Path) -> Iterator[tuple[Header, Message]]:
    """Each step of a recording, with arrays restored. A file that was cut short ends early."""
    header = None
    with path.open("rb") as file:
        try:
            for record in StreamReader(file).records:
                if isinstance(record, records.Metadata) and record.name == "forestall":
                    header = _read_header(path, record.metadata)
                elif isinstance(record, records.Message) and header:
                    row = {"stamp": record.log_time / 1e9} | json.loads(record.data)
                    yield header, _restore(row, header.robot)
        except (EndOfFile, struct.error):
            pass
        except (McapError, KeyError, ValueError) as error:
            # The last message of a killed writer may be partial; anything earlier is damage.
            if header is None or file.read(1):
                raise ForestallError(f"{path} is not a readable recording: {error!r}") from None
    if header is None:
        raise ForestallError(f"{path} is not a Forestall recording")


def _read_header(path: Path, header: Mapping[str, str]) -> Header:
    if int(header["format"]) > FORMAT:
        raise ForestallError(f"{path} has recording format {header['format']}; upgrade Forestall")
    if "robot" in header:
        return Header(RobotSpec.from_dict(json.loads(header["robot"])))
    server = ServerInfo.from_message(json.loads(header["server"]))
    return Header(server.robot, server)


def _own(value: Any) -> Any:
    """A copy, since a robot's driver may refill its buffers before we have written them."""
    return value.copy() if isinstance(value, np.ndarray) else value


def _plain(value: Any) -> Any:
    """As JSON can hold it: arrays flat, images in base64, and null for what is not finite."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype == np.uint8:
        return base64.b64encode(value.tobytes()).decode()
    if isinstance(value, np.ndarray):
        return [_plain(number) for number in value.ravel().tolist()]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _restore(row: Message, robot: RobotSpec) -> Message:
    fields = robot.observation.items()
    row["observation"] = {name: _array(row["observation"][name], field) for name, field in fields}
    for key, shape in (
        ("applied", (-1,)),
        ("proposed", (-1,)),
        ("action", (-1,)),
        ("in_flight", (-1, robot.action.size)),
    ):
        if key in row:
            row[key] = np.array(row[key], dtype=np.float32).reshape(shape)
    return row


def _array(value: Any, field: Field) -> np.ndarray:
    if field.dtype == "uint8":
        return np.frombuffer(base64.b64decode(value), np.uint8).reshape(field.shape)
    return np.array(value, dtype=field.dtype).reshape(field.shape)


def _schema(robot: RobotSpec) -> Message:
    image = {"type": "string", "contentEncoding": "base64"}
    fields = {n: image if f.dtype == "uint8" else _VECTOR for n, f in robot.observation.items()}
    observation = {"type": "object", "properties": fields}
    properties = {"client": {"type": "integer"}, "observation": observation} | _REQUEST | _OUTCOME
    return {"title": "forestall.Step", "type": "object", "properties": properties}
