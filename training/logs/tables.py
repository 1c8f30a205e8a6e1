"""Tracks from CSV files, as robots write them and as spreadsheets save them again."""

import csv
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import numpy as np

from bridge.errors import ForestallError
from bridge.files import lines
from training.logs.columns import Columns, Source, plain
from training.logs.track import Track

_DELIMITERS = ",;\t"
_TITLE_ROWS = 50
_WORDS = {"true": 1.0, "false": 0.0, "∞": math.inf}
_WORDS |= dict.fromkeys(("", "na", "n/a", "#n/a", "null", "none"), math.nan)


def read_table(path: Path, columns: Columns) -> Track:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return _Table(path, lines(file), columns).track()
    except UnicodeDecodeError:
        raise ForestallError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise ForestallError(f"{path} is not readable as CSV: {error}") from None


class _Table:
    def __init__(self, path: Path, file: Iterator[str], columns: Columns) -> None:
        self._path, self._columns = path, columns
        self._above, self._header, delimiter = self._find_header(file)
        self._reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        # Between commas, a quoted 1,234 could as well be a thousand.
        self._mark = "." if delimiter == "," else None

    def track(self) -> Track:
        columns, sources = self._columns, self._columns.sources(self._header)
        named = (one for field in sources.values() for one in field if isinstance(one, str))
        names = list(
            dict.fromkeys(filter(None, (columns.time, columns.cost, *columns.commands, *named)))
        )
        places = [self._place(name) for name in names]
        episode = self._place(columns.episode) if columns.episode else None
        robot, values, follows, last = columns.robot(sources), array("d"), bytearray(), None
        for cells in self._rows():
            if not values and _are_units([cells[place] for place in places]):
                continue
            values.append(self._time(cells[places[0]], places[0]))
            values.extend(self._number(cells[place], place) for place in places[1:])
            label = None if episode is None else cells[episode].strip()
            follows.append(label == last)
            last = label
        table = np.frombuffer(values).reshape(-1, len(names))

        def stack(field: Sequence[Source]) -> np.ndarray:
            picked = (table[:, names.index(s)] if isinstance(s, str) else s for s in field)
            return np.column_stack([np.broadcast_to(one, len(table)) for one in picked])

        observation = {n: stack(sources[n]).astype(f.dtype) for n, f in robot.observation.items()}
        stamp, cost = stack([columns.time, columns.cost or 0.0]).T
        rest = stack(columns.commands), cost, np.frombuffer(follows, bool)
        return Track(str(self._path), robot, columns.tick * stamp, observation, *rest)

    def _find_header(self, file: Iterator[str]) -> tuple[int, list[str], str]:
        """Return the header's line number, column names and delimiter, skipping title lines."""
        second = self._columns.cost or self._columns.commands[0]
        wanted = {plain(self._columns.time), plain(second)}
        for number, line in enumerate(islice(file, _TITLE_ROWS), start=1):
            for delimiter in _DELIMITERS:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if wanted <= set(names := list(map(plain, cells))):
                    return number, names, delimiter
        raise ForestallError(
            f"{self._path} has no header with the columns {self._columns.time!r} and "
            f"{second!r} in its first {_TITLE_ROWS} lines"
        )

    def _place(self, name: str) -> int:
        if (count := self._header.count(plain(name))) != 1:
            raise ForestallError(f"{self._path} has {count or 'no'} columns named {name!r}")
        return self._header.index(plain(name))

    def _rows(self) -> Iterator[list[str]]:
        """Yield each data row's cells. A last row that a killed logger cut is dropped."""
        width, cut_at = max(i + 1 for i, name in enumerate(self._header) if name), None
        for cells in self._reader:
            if not "".join(cells).strip() or list(map(plain, cells[:2])) == self._header[:2]:
                continue
            if cut_at or "".join(cells[width:]).strip():
                raise ForestallError(
                    f"{cut_at or self._here()} does not have the header's {width} columns"
                )
            if len(cells) < width:
                cut_at = self._here()
            else:
                yield cells

    def _time(self, cell: str, place: int) -> float:
        """Read a number, or an ISO 8601 time. One without a zone counts as UTC."""
        if ":" not in cell:
            return self._number(cell, place)
        try:
            moment = datetime.fromisoformat(cell.strip())
        except ValueError:
            raise ForestallError(
                f"{self._here()} has the time {cell[:40]!r}, which is no number and not ISO 8601"
            ) from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / self._columns.tick

    def _number(self, cell: str, place: int) -> float:
        mark = "," if "," in cell else "." if "." in cell else None
        self._mark = self._mark or mark
        if mark not in (None, self._mark):
            raise ForestallError(
                f"{self._here()} has {cell!r} under {self._header[place]!r}, but the file's "
                f"decimal mark is {self._mark!r}; save it without thousands separators"
            )
        try:
            return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            if (word := plain(cell)) in _WORDS:
                return _WORDS[word]
            raise ForestallError(
                f"{self._here()} has {cell[:40]!r} under {self._header[place]!r}, not a number"
            ) from None

    def _here(self) -> str:
        return f"{self._path}, line {self._above + self._reader.line_num},"


def _are_units(cells: Sequence[str]) -> bool:
    """Whether a row under the header has words such as m/s, and no number."""
    return not any(re.match(r"\s*[-+.,]?\d+($|[^/])", cell) for cell in cells)
