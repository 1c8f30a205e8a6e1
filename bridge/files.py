"""Writing a file whole or not at all, and reading one within limits."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from bridge.errors import ForestallError

LONGEST_LINE = 1 << 20
"""Characters."""


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{path.name}.partial")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def lines(file: TextIO) -> Iterator[str]:
    """Yield a file's lines, and refuse an endless one before it has filled the memory."""
    while line := file.readline(LONGEST_LINE + 1):
        if len(line) > LONGEST_LINE:
            raise ForestallError(f"{file.name} has a line of over {LONGEST_LINE:,} characters")
        yield line
