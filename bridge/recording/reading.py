"""Reading a recording, with every step that a crash or a bad disk has left."""

import json
import logging
import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mcap import records
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from bridge.errors import ForestallError, ProtocolError
from bridge.recording import rows
from bridge.recording.rows import Header
from bridge.spec import RobotSpec
from bridge.transport.handshake import ServerInfo
from bridge.transport.protocol import Message

# Found by their content, since the lengths that lead to them may be what is damaged.
_HEADER = re.compile(rb"format.{4}(\d{1,9}).{4}(server|robot).{4}(?=\{)", re.DOTALL)
_TEXT = re.compile(rb"[ -~]*")
_DAMAGE = (AttributeError, KeyError, ProtocolError, RecursionError, TypeError, ValueError)
_LARGEST_RECORD = 256 << 20
_MOST_LISTED = 5

log = logging.getLogger(__name__)


class _Found(NamedTuple):
    row: Message
    nanoseconds: int
    skipped: int
    """About how many rows would fit between the last one and this."""


def read(path: Path) -> Iterator[tuple[Header, Message]]:
    """Yield each step that can be saved, with arrays restored, and log what cannot."""
    if not path.stat().st_size:
        raise ForestallError(f"{path} is empty, and so not a recording")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        header, losses = _read_header(path, data), _Losses()
        for row, nanoseconds, skipped in _find_rows(file, data):
            try:
                row = rows.restore({"stamp": nanoseconds / 1e9} | row, header.robot)
            except _DAMAGE:
                continue
            losses.note(row.get("number", losses.last + skipped + 1))
            yield header, row
        if news := losses.describe(_written(file), data[-len(MCAP0_MAGIC) :] == MCAP0_MAGIC):
            log.warning("%s %s", path, news)


def _read_header(path: Path, data: mmap.mmap) -> Header:
    if not (match := _HEADER.search(data)):
        raise ForestallError(f"{path} is not a Forestall recording")
    if (version := int(match[1])) > rows.FORMAT:
        raise ForestallError(f"{path} has recording format {version}; upgrade Forestall")
    try:
        about, _ = _parse(data, match.end())
        if match[2] == b"robot":
            return Header(RobotSpec.from_dict(about))
        server = ServerInfo.from_message(about)
    except _DAMAGE as error:
        raise ForestallError(f"{path} is a recording with a damaged header: {error!r}") from None
    return Header(server.robot, server)


def _find_rows(file: BinaryIO, data: mmap.mmap) -> Iterator[_Found]:
    """Read chunks for as long as their checksums hold, and then search what is left for rows."""
    done = 0
    with suppress(Exception):  # Damage raises errors of every kind, in decompressors too.
        reader = StreamReader(file, emit_chunks=True, record_size_limit=_LARGEST_RECORD)
        for record in reader.records:
            first = rows.START.search(data, done, file.tell())
            if isinstance(record, records.Chunk) and record.compression:
                inside = breakup_chunk(record, validate_crc=True)
            elif not first:
                continue
            elif isinstance(record, records.Chunk) and first.start() > file.tell() - len(
                record.data
            ):
                inside = breakup_chunk(record, validate_crc=True)
            else:
                break
            messages = [one for one in inside if isinstance(one, records.Message)]
            yield from [_Found(json.loads(one.data), one.log_time, 0) for one in messages]
            done = file.tell()

    position, last_end = done, done or None
    while match := rows.START.search(data, position):
        start, position = match.span()
        try:
            row, text = _parse(data, start)
        except _DAMAGE:
            last_end = last_end or start
            continue
        if rows.is_intact(text, row):
            (nanoseconds,) = struct.unpack_from("<Q", data, start - 16)
            yield _Found(row, nanoseconds, round((start - (last_end or start)) / len(text)))
            position = last_end = start + len(text)


def _parse(data: mmap.mmap, start: int) -> tuple[Message, bytes]:
    """Return the JSON object that begins here, and its text."""
    match = _TEXT.match(data, start)
    text = match[0] if match else b""
    value, end = json.JSONDecoder().raw_decode(text.decode())
    return value, text[:end]


def _written(file: BinaryIO) -> int:
    """Return how many steps the file's own summary counts, or 0 if it has none to read."""
    with suppress(Exception):
        file.seek(0)
        summary = SeekingReader(file, record_size_limit=_LARGEST_RECORD).get_summary()
        if summary and summary.statistics:
            return summary.statistics.message_count
    return 0


@dataclass
class _Losses:
    """Which steps are missing, by their numbers."""

    last: int = 0
    saved: int = 0
    gaps: tuple[range, ...] = ()

    def note(self, number: int) -> None:
        if number > self.last + 1:
            self.gaps += (range(self.last + 1, number),)
        self.last, self.saved = number, self.saved + 1

    def describe(self, written: int, closed: bool) -> str:
        gaps = (*self.gaps, range(self.last + 1, written + 1))
        spans = [f"{gap[0]}" + f" to {gap[-1]}" * (gap[0] < gap[-1]) for gap in gaps if gap]
        news = []
        if spans:
            listed = ", ".join(spans[:_MOST_LISTED]) + ", ..." * (len(spans) > _MOST_LISTED)
            lost = sum(gap.stop - gap.start for gap in gaps if gap)
            news.append(f"has lost {lost} of its steps (number {listed})")
        if not closed:
            news.append(f"was not closed or is cut short, so any after step {self.last} are lost")
        return f"{' and '.join(news)}; {self.saved} steps were read" if news else ""
