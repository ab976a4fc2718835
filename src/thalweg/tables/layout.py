"""The conventions by which people lay out a table, in a text file or on a sheet.

Each line is the names, a row, or left out under a `LeftOut`; whatever else it is, is refused.

    Above the names   anything is a title, unless it is rows of this very table
    The names         may follow a `#`, lack one for R's row names, or be absent: column0, ...
    Under the names   lines of words where the rows have numbers are units
    Among the rows    empty lines and rules are blank, and a `#` starts a comment
    A row             has a cell for each name. It may add empty cells, or leave off a last note
    Below the rows    lines of words are comments, and totals or means are refused
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from thalweg.errors import InputError
from thalweg.tables.cells import MISSING, is_number, readings
from thalweg.tables.decimals import Decimals
from thalweg.tables.heading import Body, Line, Splits, find_heading
from thalweg.tables.table import LeftOut, Origin, Sought

HEAD_LINES, TAIL_LINES = 1000, 100  # that the conventions are judged on

_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|avg|median|st(andar)?d\.? ?(dev\w*)?)[:.]?", re.I
)
_SUMMARY_ROWS = 12  # as many as a block of descriptive statistics has
_QUANTITY = re.compile(r"\W{0,2}(?!1/|10\^)\d")  # 12 kg and $5, but not the units 1/s and 10^3


@dataclass
class Layout:
    """Made from the first lines of a table, and then asked about any of its lines."""

    origin: Origin
    header: Line | None
    names: list[str]
    body: Body
    notes: list[str]
    start: int = 1  # the number of the first row's line
    above: Counter[LeftOut] = field(default_factory=Counter)

    @classmethod
    def of(cls, head: Sequence[Line], sought: Sought, origin: Origin, splits: Splits) -> "Layout":
        if all(line.blank for line in head):
            raise InputError(f"{origin.source} is empty")
        layout = cls(origin, *find_heading(head, sought, splits))
        for line in head:
            if line is not layout.header:
                if not (kind := layout._above_the_rows(line)):
                    break
                layout.above[kind] += 1
            layout.start = line.number + line.text.count("\n") + 1
        return layout

    def _above_the_rows(self, line: Line) -> LeftOut | None:
        if line.blank:
            return LeftOut.BLANK
        if self.header and line.number < self.header.number:
            return LeftOut.COMMENT if line.hashed else LeftOut.TITLE
        if line.hashed:
            return None if self.body.holds(line) else LeftOut.COMMENT
        if self._is_text(line):
            return LeftOut.UNITS if self.header else LeftOut.TITLE
        return None

    def check(self, head: Sequence[Line]) -> None:
        """Refuse rows above the names, which would be lost as titles."""
        above = [line for line in head if self.header and line.number < self.header.number]
        rows = [line for line in above if not line.hashed and self.body.holds(line)]
        if self.header and len(rows) > 1 and sum(self.body.numeric) > 1:
            raise self.refusal(
                rows[0],
                f"is a row of numbers, but the names are below it, in {self.origin.unit}"
                f" {self.header.number:,}; keep one table, with its names first",
            )

    def decimals(self, given: str | None, *, semicolons: bool = False) -> Decimals:
        found = Decimals(given, semicolons)
        for j, name in enumerate(self.names):
            if self.body.is_numeric(j):
                found.observe(name, map(readings, self.body.column(j)))
        return found

    def refusal(self, line: Line, reason: str) -> InputError:
        return InputError(f"{self.origin.place(line.number)} {reason}")

    def fitted(self, line: Line) -> list[str] | None:
        """A cell for each name, if a convention says which is which."""
        cells, width = line.cells, len(self.names)
        if len(cells) >= width:
            surplus = "".join(cells[width:])
            return cells[:width] if not surplus or surplus.startswith("#") else None
        if all(self.body.is_note(j) for j in range(len(cells), width)) and self.body.agrees(line):
            return cells + [""] * (width - len(cells))
        return None

    def read(self, line: Line) -> list[str] | LeftOut:
        """A line among the rows."""
        if line.blank:
            return LeftOut.BLANK
        if self._is_comment(line):
            return LeftOut.COMMENT
        if (cells := self.fitted(line)) is not None:
            return cells
        count, width = len(line.cells), len(self.names)
        if count > width:
            mend = "name every column, and put quotes around any cell that holds the separator"
        elif self._is_text(line):
            mend = "if it is a comment, start it with #"
        else:
            mend = "give every row a cell for each name, with NA where there is no value"
        than = "the names" if self.header else "the other rows"
        raise self.refusal(
            line,
            f"has {'more' if count > width else 'fewer'} cells than {than}"
            f" ({count}, not {width}); {mend}",
        )

    def closing(self, tail: Sequence[Line]) -> list[Line]:
        """The lines of text below the last row. `tail` ends where the table does."""
        lines = [line for line in tail if not (line.blank or self._is_comment(line))]
        text = list(itertools.takewhile(self._is_text, reversed(lines)))
        self._refuse_summaries(lines[: len(lines) - len(text)])
        return text

    def _is_comment(self, line: Line) -> bool:
        """`#clay,3,4` is a row put out of use, and `#3,3,4` among other labels may be either."""
        if not line.hashed:
            return False
        if not self.body.holds(line) or not line.cells[0].strip("#") or line.cells[0][1].isspace():
            return not (self.body.hashed and self.fitted(line))
        if self.body.hashed:
            return False
        if _shape(line.cells[0].lstrip("#")) in map(_shape, self.body.column(0)):
            return True
        if self.origin.unit == "row":  # a sheet has no quotes to tell a label by
            return False
        raise self.refusal(
            line,
            f"starts with {line.cells[0][:40]!r}, which may be a label or a comment; put quotes"
            " around a label, or a space after the # of a comment",
        )

    def _is_text(self, line: Line) -> bool:
        """Whether a line is words about the table, and not a row that has something wrong."""
        body, fits = self.body, self.fitted(line) is not None
        figures = [c for j, c in enumerate(line.cells) if body.is_numeric(j) and c not in MISSING]
        if not fits and body.is_numeric(0) and line.cells[0][:1].isalpha() and figures:
            return figures[0] == line.cells[0]
        if any(is_number(cell) or _QUANTITY.match(cell) for cell in figures):
            return False
        known = (
            c and not body.is_numeric(j) and c in body.column(j) for j, c in enumerate(line.cells)
        )
        return bool(figures or not fits) and not any(known)

    def _refuse_summaries(self, tail: Sequence[Line]) -> None:
        """A row of sums or means would pass for one more observation."""
        seen = {line.number: line for line in (*self.body.rows, *tail)}
        rows = [row for _, row in sorted(seen.items()) if len(row.cells) >= len(self.names)]
        if not rows:
            return
        last = rows[-min(_SUMMARY_ROWS, len(rows) // 2 + 1) :]
        columns = [[row.cells[j] for row in rows] for j in range(len(self.names))]
        for j, column in enumerate(columns):
            for row in rows if self.body.is_numeric(j) else last:
                label = row.cells[j]
                if _SUMMARY.fullmatch(label) and (
                    self.body.is_numeric(j) or column.count(label) == 1
                ):
                    raise self.refusal(row, f"is labelled {label!r} and is not data; delete it")
        stub = next((column for column in columns if any(column)), [])
        counted = list(itertools.takewhile(lambda cell: re.search(r"\d", cell), stub))
        labels = stub[len(counted) :]
        if 0 < len(labels) <= min(_SUMMARY_ROWS, len(counted) - 2) and all(map(_is_label, labels)):
            raise self.refusal(
                rows[len(counted)],
                f"is labelled {labels[0][:40]!r}, unlike the rows above, and may sum them up;"
                " delete it, or label it like the others",
            )
        if _is_total([c for j, c in enumerate(columns) if self.body.is_numeric(j) and c[-1]]):
            raise self.refusal(rows[-1], "is the sum of the rows above and is not data; delete it")


def _shape(label: str) -> str:
    return re.sub(r"\d+", "0", label)


def _is_label(cell: str) -> bool:
    return cell[:1].isalpha() and cell not in MISSING and not re.search(r"\d", cell)


def _is_total(columns: Sequence[Sequence[str]]) -> bool:
    """Whether two or more columns, and all of these, end with the sum of several cells."""

    def sums(*values: float) -> bool:
        *parts, total = values
        return sum(map(bool, parts)) > 3 and total not in parts and math.isclose(sum(parts), total)

    def either(column: Sequence[str]) -> bool:
        with_point, with_comma = zip(*map(readings, column), strict=True)
        return any(sums(*(v or 0.0 for v in values)) for values in (with_point, with_comma))

    return len(columns) > 1 and all(map(either, columns))
