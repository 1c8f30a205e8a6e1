"""Recordings: MCAP files with a JSON message for each step, as docs/operations.md describes."""

from bridge.recording.reading import read
from bridge.recording.rows import Header
from bridge.recording.writing import Recorder

__all__ = ["Header", "Recorder", "read"]
