"""What our self-contained HTML reports share. All text is escaped here."""

import io
from collections.abc import Container, Iterable, Sequence
from html import escape
from typing import Any

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .25em .7em; border-bottom: 1px solid #ddd }
.failed { color: #b3261e; font-weight: 600 }
svg { width: 100%; height: auto; margin-top: 1.5em }
img { max-width: 100% }
"""


def document(title: str, parts: Iterable[str]) -> str:
    """Return an HTML page. The title is escaped; the parts must already be HTML."""
    head = f"<!doctype html>\n<meta charset=utf-8>\n<title>{escape(title)}</title>"
    return "\n".join([head, f"<style>{_STYLE}</style>", f"<h1>{escape(title)}</h1>", *parts, ""])


def inline_svg(figure: Any) -> str:
    """Render a matplotlib figure as an `<svg>` element."""
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None})
    return "<svg" + text.getvalue().split("<svg", 1)[1]


def html_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], failed: Container[int] = ()
) -> str:
    def line(tag: str, texts: Sequence[str], red: bool = False) -> str:
        inner = "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
        return f"<tr class=failed>{inner}</tr>" if red else f"<tr>{inner}</tr>"

    body = (line("td", row, number in failed) for number, row in enumerate(rows))
    return "\n".join(["<table>", line("th", header), *body, "</table>"])
