"""The report as one self-contained HTML page, and as Markdown."""

import re
from base64 import b64encode
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from sim.markup import document, html_table
from training.report.tables import Table


class Picture(NamedTuple):
    file: str
    caption: str
    png: bytes


class Section(NamedTuple):
    title: str
    tables: list[Table]
    pictures: list[Picture]


def html(sections: Sequence[Section]) -> str:
    parts = []
    for section in sections:
        parts.append(f"<h2>{escape(section.title)}</h2>")
        for table in section.tables:
            parts += [f"<p>{escape(table.caption)}</p>", html_table(table.header, table.rows)]
        for _, caption, png in section.pictures:
            source = f"data:image/png;base64,{b64encode(png).decode()}"
            parts.append(f'<p><img alt="{escape(caption)}" src="{source}"></p>')
    return document("Forestall report", parts)


def markdown(sections: Sequence[Section], pictures_at: str = "") -> str:
    parts = []
    for section in sections:
        parts.append(f"### {_plain(section.title)}")
        for table in section.tables:
            head, *body = (f"| {' | '.join(map(_plain, r))} |" for r in (table.header, *table.rows))
            parts += [
                _plain(table.caption),
                "\n".join([head, "|---" * len(table.header) + "|", *body]),
            ]
        parts += [f"![{_plain(p.caption)}]({pictures_at}{p.file})" for p in section.pictures]
    return "\n\n".join(parts) + "\n"


def _plain(text: str) -> str:
    """An underscore within a word means nothing, and is left readable."""
    return re.sub(r"[\\`*\[\]<>|&$~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
