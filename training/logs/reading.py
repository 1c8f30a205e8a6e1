"""Reads several logs of one robot."""

from collections.abc import Sequence
from pathlib import Path

from bridge.errors import ForestallError
from training.logs.columns import Columns
from training.logs.recordings import read_recording
from training.logs.tables import read_table
from training.logs.track import Track

MAX_BYTES = 4 << 30


def read_logs(paths: Sequence[Path], columns: Path | None) -> list[Track]:
    """Read logs into tracks. A file named twice is read once, so no row is tested on itself."""
    paths = list({path.resolve(): path for path in paths}.values())
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise ForestallError(f"the logs may have {MAX_BYTES >> 30} GB together")
    mapping, tracks = columns and Columns.read(columns), []
    for path in paths:
        if path.suffix.lower() == ".mcap":
            its_own = read_recording(path)
        elif mapping:
            its_own = [read_table(path, mapping)]
        else:
            raise ForestallError(f"{path} is not an .mcap; a CSV file needs --columns FILE.toml")
        if not any(len(track.stamp) for track in its_own):
            raise ForestallError(f"{path} holds no steps")
        tracks += its_own
    if not tracks:
        raise ForestallError("name at least one log")
    return tracks
