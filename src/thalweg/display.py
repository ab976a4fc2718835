"""How results look in a terminal and in a notebook."""

import html
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

_WIDTH = 100
_SHOWN = 8


@dataclass(frozen=True)
class Sheet:
    """A heading, a table and notes, all plain text."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()

    def text(self) -> str:
        table = [
            [printable(cell) for cell in row]
            for row in ([self.header] if self.header else []) + [*self.rows]
        ]
        columns = list(zip(*table, strict=True))
        widths = [max(map(_width, column)) for column in columns]
        right = [bool(self.header) and all(map(_is_figure, column[1:])) for column in columns]
        lines = textwrap.wrap(printable(self.title), _WIDTH)
        for row in table:
            gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
            cells = [g + c if r else c + g for c, g, r in zip(row, gaps, right, strict=True)]
            lines.append(("  " + "  ".join(cells)).rstrip())
        for note in self.notes:
            lines += textwrap.wrap(printable(note), _WIDTH)
        return "\n".join(lines)

    def html(self) -> str:
        def row(cells: Iterable[str], tag: str) -> str:
            return "<tr>{}</tr>".format("".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells))

        head = f"<thead>{row(self.header, 'th')}</thead>" if self.header else ""
        body = "".join(row(cells, "td") for cells in self.rows)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self.title)}</p>'
            f"<table>{head}<tbody>{body}</tbody></table>{notes}</div>"
        )


class Displayed:
    """A result that prints as its `sheet`."""

    def sheet(self) -> Sheet:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.sheet().text()

    def _repr_html_(self) -> str:
        return self.sheet().html()


def figure(value: float, digits: int = 8) -> str:
    return f"{value + 0.0:.{digits}g}"


def point_text(x: Any, name: Callable[[int], str], digits: int = 8) -> str:
    parts = [f"{name(j)} = {figure(x[j], digits)}" for j in range(min(len(x), _SHOWN))]
    return ", ".join(parts) + (f" and {len(x) - _SHOWN:,} more" if len(x) > _SHOWN else "")


def shortened(text: str, most: int = 70) -> str:
    text = " ".join(text[: 4 * most].split())
    return text if len(text) <= most else text[: most - 1] + "…"


def printable(text: str) -> str:
    """Users' text without the control characters that would steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _is_figure(text: str) -> bool:
    return text.lstrip("-<")[:1].isdigit() or text in ("", "nan", "inf", "-inf")
