"""Finds the line of names among a table's first lines, and puts a name over each cell."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from thalweg.tables.cells import MISSING, SHEET_ERRORS, is_number
from thalweg.tables.table import Sought

_RULE = re.compile(r"[-=+_:|]*(?:---|===)[-=+_:|]*|")
_MARKER = re.compile(r"\s*(#+(?! of )|%|//)(\s*(columns|fields):)?", re.I)  # not "# of cats"
_NOTES = re.compile(r"(comment|note|remark)s?", re.I)
_CONNECTIVE = re.compile(r"[=~]|vs\.?|versus|against|and|of|by|is|are|the|with")
_INVENTED = re.compile(r"column\d+")

Splits = Callable[[str, bool], Iterator[list[str]]]  # the ways to cut a heading, commented or not


@dataclass(eq=False)
class Line:
    """A record: one line, or several where a quoted cell spans them."""

    number: int  # from 1
    text: str  # as written
    cells: list[str]  # tidy

    @property
    def blank(self) -> bool:
        return _RULE.fullmatch("".join(self.cells)) is not None

    @property
    def hashed(self) -> bool:
        return (text := self.text.lstrip(" ")).startswith("#") and not text.startswith(SHEET_ERRORS)

    @functools.cached_property
    def numeric(self) -> list[bool]:
        return [is_number(cell) for cell in self.cells]


class Body:
    """What the rows are like, judged on the lines that hold a number if any do."""

    def __init__(self, lines: Sequence[Line], header_width: int) -> None:
        plain = [line for line in lines if not line.hashed]
        labelled = [line for line in lines if line.hashed and any(line.numeric)]
        self.rows = [line for line in plain if any(line.numeric)]
        self.hashed = not self.rows and len(labelled) > len(plain)  # rows labelled #1, #2, ...
        self.rows = labelled if self.hashed else self.rows or plain
        widths = Counter(len(line.cells) for line in self.rows)
        self.width = max(widths, key=lambda w: (widths[w], w == header_width), default=header_width)
        self.usual = [line for line in self.rows if len(line.cells) == self.width]
        votes = [0] * self.width
        for line in self.usual:
            for j, cell in enumerate(line.cells):
                votes[j] += 1 if line.numeric[j] else -(cell not in MISSING)
        self.numeric = [vote > 0 for vote in votes]

    def column(self, j: int) -> list[str]:
        return [line.cells[j] for line in self.rows if j < len(line.cells)]

    def is_numeric(self, j: int) -> bool:
        return j < self.width and self.numeric[j]

    def are_notes(self, names: Sequence[str], first: int) -> bool:
        """Whether the columns from `first` on are for words alone, by their cells or their name."""
        columns = ((self.column(j), names[j]) for j in range(first, len(names)))
        return all(
            (any(cells) or _NOTES.fullmatch(name)) and not any(map(is_number, cells))
            for cells, name in columns
        )

    def agrees(self, line: Line) -> bool:
        """Whether a line has a number, and no word, in the columns of numbers."""
        found = [
            number
            for cell, number, wanted in zip(line.cells, line.numeric, self.numeric, strict=False)
            if wanted and cell not in MISSING
        ]
        return all(found) and (bool(found) or not any(self.numeric))

    def holds(self, line: Line) -> bool:
        return len(line.cells) == self.width and self.agrees(line)


class Heading(NamedTuple):
    line: Line | None
    names: list[str]
    body: Body
    notes: list[str]


def find_heading(head: Sequence[Line], sought: Sought, splits: Splits) -> Heading:
    """Of the lines above the first row, the one whose names fit the rows and are those sought."""
    lines = [line for line in head if not line.blank]

    def ways(line: Line) -> Iterator[list[str]]:
        marker = _MARKER.match(line.text)
        cuts: list[list[str]] = []
        if not (marker and line.hashed) or sought.count_in(line.cells[:1]):
            cuts += splits(line.text, False)
        if marker:
            cuts += splits(" " * marker.end() + line.text[marker.end() :], True)
        words = line.text[marker.end() if marker else 0 :].split()
        titles = [words] * is_prose(set(words) - sought.keys)
        yield from [names for names in cuts if names not in titles] or [[line.text.strip()]]

    anchor = _anchor(lines, sought, ways)
    body = Body([line for line in lines if line.number > anchor.number], len(anchor.cells))
    unnamed = any(map(_INVENTED.fullmatch, sought.keys))
    best: Heading | None = None
    best_rank: tuple[int, ...] = ()
    for line in lines:
        is_row = body.holds(line) and (body.hashed or not line.hashed)
        if is_row and line.number > anchor.number and best:
            break
        over = filter(None, (_over(body, line, names) for names in ways(line)))
        fitting = max(over, key=lambda heading: sought.count_in(heading.names), default=None)
        found = fitting or Heading(line, _trimmed(next(ways(line))), body, [])
        count = sought.count_in(found.names)
        if (count and not (is_row and unnamed)) or not (any(line.numeric) or unnamed):
            met = sought.met_by(found.names), bool(count and fitting)
            rank = *met, all(met) and not line.hashed, count, bool(fitting)
            # Of equals the lower has the names, unless it is their units: "t, V" over "s, V".
            moved = best and sought.places_in(best.names) != sought.places_in(found.names)
            if rank > best_rank or (rank == best_rank and (moved or line.hashed)):
                best, best_rank = found, rank
        if is_row and line.number >= anchor.number and any(body.numeric):
            break
    if best is None or best.line is None:
        body = Body(lines, body.width)
        return Heading(None, [f"column{j}" for j in range(body.width)], body, [])
    if best.line is not anchor:
        body = Body([line for line in lines if line.number > best.line.number], len(best.names))
    return best._replace(body=body)


def is_prose(words: Iterable[str]) -> bool:
    """Whether these are the words of a title such as "y against x", and not names."""
    return any(map(_CONNECTIVE.fullmatch, words))


def _anchor(
    lines: Sequence[Line], sought: Sought, ways: Callable[[Line], Iterator[list[str]]]
) -> Line:
    """A line that the rows lie below: one of words that names what is sought, or the first."""
    with_numbers = (line.number for line in reversed(lines) if any(line.numeric))
    end = next(with_numbers, lines[-1].number)
    worded = [line for line in lines if line.number < end and not any(line.numeric)]
    if naming := [line for line in worded if not line.hashed and sought.count_in(line.cells)]:
        return max(naming, key=lambda line: sought.count_in(line.cells))
    return next((line for line in worded if any(map(sought.count_in, ways(line)))), lines[0])


def _over(body: Body, line: Line, names: list[str]) -> Heading | None:
    """The names over the rows' cells, if they are as many or a convention explains why not."""
    named = len(_trimmed(names))
    if named <= body.width <= len(names):
        return Heading(line, names[: body.width], body, [])
    if named > body.width:
        notes = body.are_notes(names[:named], body.width)
        return Heading(line, names[:named], body, []) if notes else None
    if sum(any(row.cells[len(names) :]) for row in body.usual) <= len(body.usual) // 2:
        return Heading(line, names, body, [])  # a separator ends the rows
    if len(names) + 1 == body.width and _has_row_names(body, line):
        note = "The first column has no name, and was taken for the rows' names."
        return Heading(line, ["", *names], body, [note])
    return None


def _has_row_names(body: Body, header: Line) -> bool:
    """As R and pandas write them: all different, and quoted, words, or counting the rows."""
    first, rows = [row.cells[0] for row in body.usual], body.usual
    if len(set(first)) < len(first) or header.hashed:
        return False
    numbers_quoted = all(row.text.count('"') >= 2 * body.width for row in rows) and any(
        body.numeric
    )
    if all(row.text.startswith('"') for row in rows) and not numbers_quoted:
        return True
    if all("," in row.text and "." not in row.text for row in rows):
        return False  # the cell too many may be the half of a number with a decimal comma
    if not body.numeric[0] or (header.text.startswith(" ") and all(map(str.isdecimal, first))):
        return True
    return any(first == [str(i + start) for i in range(len(first))] for start in (0, 1))


def _trimmed(names: list[str]) -> list[str]:
    return names[: max((j + 1 for j, name in enumerate(names) if name), default=0)]
