"""Writing steps to a recording from a thread, so that control never waits."""

import atexit
import json
import logging
import queue
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from mcap import records

from bridge.errors import ForestallError
from bridge.recording import rows
from bridge.recording.mcap_file import McapFile
from bridge.recording.rows import Header
from bridge.transport.protocol import Message

_BACKLOG = 1000
_CLOSE_SECONDS = 2.0
_LATEST = 2**63 / 1e9
"""Seconds that a message's time can hold, with room to spare."""

log = logging.getLogger(__name__)


class Timeline:
    """Gives each message its stamp as its time, shifted where that would put steps out of order.

    Viewers sort by time, a simulator's clock restarts, and each client has a clock of its own.
    """

    def __init__(self, period: float) -> None:
        self._period = period
        self._end: float | None = None
        self._clocks: dict[int, tuple[float, float]] = {}
        """For each client, its last stamp and that stamp's time."""

    def place(self, client: int, stamp: float) -> float:
        """Return the time in seconds of the next message."""
        last_stamp, last_time = self._clocks.get(client, (float("nan"), 0.0))
        seconds = stamp if self._end is None else last_time + (stamp - last_stamp)
        if stamp < last_stamp or not 0 <= seconds < _LATEST:
            seconds = 0.0 if self._end is None else self._end + self._period
        self._clocks[client], self._end = (stamp, seconds), max(seconds, self._end or 0.0)
        return seconds


class Recorder:
    """Writes from its own thread. If the disk is slow or full, steps are dropped and counted."""

    def __init__(self, path: Path, header: Header, *, lossless: bool = False) -> None:
        """If `lossless`, steps wait in memory for however long the disk takes."""
        schema = json.dumps(rows.schema(header.robot)).encode()
        try:
            self._file = McapFile(
                path,
                "/step",
                records.Schema(id=1, data=schema, encoding="jsonschema", name="forestall.Step"),
                records.Metadata("forestall", header.to_metadata()),
            )
        except FileExistsError:
            raise ForestallError(f"{path} already exists; choose a new name to record to") from None
        self.path, self._robot, self._lossless = path, header.robot, lossless
        self._queue: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.failure: str | None = None
        self.dropped = self._steps = self._written = 0
        self._progress = threading.Condition()
        self._thread = threading.Thread(target=self._drain, name="recorder", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def write(self, client: int, request: Mapping[str, Any], outcome: Mapping[str, Any]) -> None:
        self._steps += 1
        if self.failure or (self._queue.qsize() >= _BACKLOG and not self._lossless):
            self.dropped += 1
            return
        # The number tells a reader which steps are missing.
        bookkeeping = {"number": self._steps, "wall_time": time.time()}
        self._queue.put(rows.make_row(client, request, outcome) | bookkeeping)

    def flush(self, timeout: float) -> None:
        """Wait so many seconds at most for the operating system to have every step."""
        with self._progress:
            self._progress.wait_for(lambda: self.failure or not self._unwritten, timeout)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._queue.put(None)
        self._thread.join(None if self._lossless else _CLOSE_SECONDS)
        if self._unwritten:
            log.warning("%s lacks %d steps that could not be written", self.path, self._unwritten)

    @property
    def _unwritten(self) -> int:
        return self._steps - self._written

    def _drain(self) -> None:
        timeline = Timeline(self._robot.control_period)
        try:
            with closing(self._file):
                while row := self._queue.get():
                    stamp: Any = row.get("stamp", row["wall_time"])
                    seconds = timeline.place(row["client"], stamp)
                    self._file.add(rows.encode(row, self._robot), round(seconds * 1e9))
                    with self._progress:
                        self._written += 1
                        self._progress.notify()
        except OSError as error:
            log.error("recording to %s has stopped: %s", self.path, error)
            with self._progress:
                self.failure = str(error)
                self._progress.notify()
