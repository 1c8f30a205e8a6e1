"""An indexed MCAP file that is also readable after every single message.

The library's writer keeps each chunk in memory, so a crash loses the seconds that matter most.
Here a message goes to the file at once, behind a private record of the size of a chunk's header,
which readers skip. When the chunk is full, its header takes that record's place.
"""

import os
import struct
import zlib
from pathlib import Path

from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

_CHUNK_BYTES = 1 << 20
_CHUNK_HEADER = struct.Struct("<BQQQQIIQ")
_PLACEHOLDER = struct.pack("<BQ40x", 0x80, 40)
_ID = 1


class McapFile:
    """A new file with one channel of JSON messages. A write that fails leaves it as it was."""

    def __init__(
        self, path: Path, topic: str, schema: records.Schema, about: records.Metadata
    ) -> None:
        self._file = path.open("xb", buffering=0)
        self._schema, self._about = schema, about
        self._channel = records.Channel(_ID, topic, "json", {}, schema.id)
        self._chunks: list[records.ChunkIndex] = []
        self._open_chunk: list[tuple[int, int]] = []
        """The time and offset of each message in the chunk that is being filled."""
        self._end = self._count = self._chunk_start = self._crc = 0
        self._append(MCAP0_MAGIC + _encode(records.Header("", "forestall")))
        self._about_index = records.MetadataIndex(self._end, len(_encode(about)), about.name)
        self._append(_encode(about, schema, self._channel))

    def add(self, data: bytes, nanoseconds: int) -> None:
        """Hand a message to the operating system. Raises OSError if it cannot be written."""
        if self._open_chunk and self._end - self._chunk_start >= _CHUNK_BYTES:
            self._seal_chunk()
        start, first = self._end, not self._open_chunk
        message = _encode(
            records.Message(
                channel_id=_ID,
                log_time=nanoseconds,
                data=data,
                publish_time=nanoseconds,
                sequence=self._count % 2**32,
            )
        )
        self._append(_PLACEHOLDER * first + message)
        if first:
            self._chunk_start, self._crc = start, 0
        offset = self._end - len(message) - self._chunk_start - len(_PLACEHOLDER)
        self._open_chunk.append((nanoseconds, offset))
        self._crc = zlib.crc32(message, self._crc)
        self._count += 1

    def close(self) -> None:
        """Write the index, and wait until the disk has everything."""
        with self._file:
            if self._open_chunk:
                self._seal_chunk()
            self._append(self._summary())
            os.fsync(self._file.fileno())

    def _seal_chunk(self) -> None:
        times, size = [time for time, _ in self._open_chunk], self._end - self._chunk_start
        first, last, data = min(times), max(times), size - _CHUNK_HEADER.size
        header = _CHUNK_HEADER.pack(Opcode.CHUNK, size - 9, first, last, data, self._crc, 0, data)
        index_start, index = self._end, _encode(records.MessageIndex(_ID, self._open_chunk))
        self._append(index)
        self._write_at(self._chunk_start, header)
        self._open_chunk = []
        self._chunks.append(
            records.ChunkIndex(
                message_start_time=first,
                message_end_time=last,
                chunk_start_offset=self._chunk_start,
                chunk_length=size,
                message_index_offsets={_ID: index_start},
                message_index_length=len(index),
                compression="",
                compressed_size=data,
                uncompressed_size=data,
            )
        )

    def _summary(self) -> bytes:
        statistics = records.Statistics(
            attachment_count=0,
            channel_count=1,
            channel_message_counts={_ID: self._count},
            chunk_count=len(self._chunks),
            message_count=self._count,
            message_start_time=min((c.message_start_time for c in self._chunks), default=0),
            message_end_time=max((c.message_end_time for c in self._chunks), default=0),
            metadata_count=1,
            schema_count=1,
        )
        end = _encode(records.DataEnd(0))
        footer = records.Footer(self._end + len(end), summary_offset_start=0, summary_crc=0)
        summary = (self._schema, self._channel, statistics, *self._chunks, self._about_index)
        return end + _encode(*summary, footer) + MCAP0_MAGIC

    def _append(self, data: bytes) -> None:
        try:
            self._write_at(self._end, data)
        except OSError:
            self._file.truncate(self._end)
            raise
        self._end += len(data)

    def _write_at(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        while data:
            data = data[self._file.write(data) :]


def _encode(*items: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for item in items:
        item.write(builder)
    return bytes(builder.end())
