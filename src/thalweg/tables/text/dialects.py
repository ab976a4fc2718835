"""The ways in which a line of text is cut into cells, and which of them a file uses."""

import csv
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thalweg.tables import arrow
from thalweg.tables.cells import is_number, tidy
from thalweg.tables.conventions.heading import Line
from thalweg.tables.conventions.layout import Layout
from thalweg.tables.table import Origin, Sought

_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_NAME_WITH_UNIT = re.compile(r'"[^"]*"|\S+(?: (?:\([^)]*\)|\[[^]]*\]))?')


class OpenQuote(Exception):
    """A quoted cell runs on into other rows, or past the lines at hand if `at_end`."""

    def __init__(self, *, at_end: bool = False) -> None:
        self.at_end = at_end


@dataclass(frozen=True)
class Dialect:
    """One separator between every two cells, as in CSV."""

    separator: str

    @property
    def regular(self) -> bool:
        """Whether Arrow can cut the lines, once they are `compact`."""
        return True

    def compact(self, data: bytes) -> bytes | memoryview:
        return data

    def plain(self, width: int, spare: int) -> Callable[[str], object]:
        """The test of a line that holds a whole row, with nothing about it to explain."""
        s = re.escape(self.separator)
        cell = rf'(?:{_QUOTED}|(?! *")[^{s}]*)'
        row = rf'(?! *#|[-=+_:|\s"{s}]*$){cell}(?:{s}{cell}){{{width - 1}}}(?:{s} *){{{spare}}}'
        return re.compile(row).fullmatch

    def split(self, text: str) -> list[str]:
        return next(self._reader([text])) if '"' in text else text.split(self.separator)

    def record(self, lines: Sequence[str], at: int, number: int) -> tuple[Line, int]:
        """The record that starts at `lines[at]`, and how many lines it takes."""
        text, count = lines[at], 1
        if '"' in text and not text.lstrip(" ").startswith("#"):
            following = (lines[i] + "\n" for i in range(at, len(lines)))
            try:
                next(reader := self._reader(itertools.chain(following, [""])))
                if at + (count := reader.line_num) > len(lines):
                    raise OpenQuote(at_end=True)
                if count > 1:
                    next(self._reader([text := "\n".join(lines[at : at + count])], strict=True))
            except csv.Error:
                raise OpenQuote from None
            if count > 1 and self._joins_rows(text):
                raise OpenQuote
        return self.line(number, text), count

    def line(self, number: int, text: str) -> Line:
        return Line(number, text, [tidy(cell) for cell in self.split(text)])

    def _reader(self, lines: Iterator[str] | list[str], *, strict: bool = False) -> Any:
        padded = self.separator != " " or type(self) is not Dialect
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=padded, strict=strict)

    def _joins_rows(self, record: str) -> bool:
        """Whether a record's first and last lines are whole rows, as with two ditto marks."""
        lines = record.replace('"', "'").split("\n")
        first, last = self.line(0, lines[0]).numeric, self.line(0, lines[-1]).numeric
        whole = len(first) == len(last) >= len(self.split(record))
        return whole and any(a and b for a, b in zip(first, last, strict=True))


@dataclass(frozen=True)
class Spaces(Dialect):
    """Any run of spaces and tabs parts two cells.

    Where that gives a row the wrong `width`, a cell is empty or has a space in it. The row is
    then cut at the `gaps` that the columns line up on, or else at each single space.
    """

    separator: str = " "
    width: int = 0
    gaps: tuple[int, ...] = ()
    ragged: bool = False  # so many rows are like that, that all are cut at the gaps
    padded: bool = True

    @property
    def regular(self) -> bool:
        return not self.ragged

    def compact(self, data: bytes) -> bytes | memoryview:
        codes = np.frombuffer(data.replace(b"\t", b" "), np.uint8)
        space = codes == ord(" ")
        if b'"' in data:
            space &= ~np.logical_xor.accumulate(codes == ord('"'))
        ends = codes == ord("\n")
        kept = ~space
        kept[1:] |= ~(space[:-1] | ends[:-1])  # and the first space after each cell
        if (space[:-1] & ends[1:]).any():
            return bytes(arrow.compressed(codes, kept)).replace(b" \n", b"\n")
        return arrow.compressed(codes, kept)

    def plain(self, width: int, spare: int) -> Callable[[str], object]:
        cell = rf'(?:{_QUOTED}|(?!# )[^ \t"]+)'
        row = rf"(?! *#|[-=+_:|\s]*$)[ \t]*{cell}(?:[ \t]+{cell}){{{width - 1}}}[ \t]*"
        return re.compile(row).fullmatch if self.regular else lambda _: False

    def split(self, text: str) -> list[str]:
        spaced = text.replace("\t", " ").strip(" ")
        cells = (
            next(self._reader([spaced])) if '"' in text else list(filter(None, spaced.split(" ")))
        )
        cells = cells[: cells.index("#", 1)] if "#" in cells[1:] else cells
        if len(cells) == self.width and self.regular:
            return cells
        if self.gaps and not "".join(text[gap : gap + 1] for gap in self.gaps).strip():
            return [text[a:b] for a, b in itertools.pairwise([0, *self.gaps, len(text)])]
        if not self.padded and len(single := Dialect(" ").split(text)) == self.width:
            return single
        return cells


@dataclass(frozen=True)
class Attempt:
    """A file's first lines, as one dialect reads them."""

    dialect: Dialect
    head: list[Line]
    layout: Layout
    sought: Sought

    @functools.cached_property
    def score(self) -> tuple[bool, int, float]:
        """Whether there are columns at all, the names found, and the share of rows that fit."""
        layout, rows = self.layout, self.layout.body.rows
        fitting = sum(layout.fitted(row) is not None for row in rows) / len(rows) if rows else 1
        return layout.body.width > 1, self.sought.count_in(layout.names), fitting

    @property
    def sure(self) -> bool:
        layout = self.layout
        written = layout.header is not None and set(layout.names) <= {"", *layout.header.cells}
        return self.score[0] and self.score[2] == 1 and written and self.sought.met_by(layout.names)


def choose(lines: Sequence[str], sought: Sought, origin: Origin) -> Attempt:
    """The dialect under which the names sought stand over rows of as many cells.

    On a tie the earlier wins: commas also turn up inside numbers, and spaces anywhere.
    """

    def attempt(dialect: Dialect) -> Attempt:
        head = _records(dialect, lines)
        layout = Layout.of(head, sought, origin, functools.partial(_heading_splits, dialect))
        return Attempt(dialect, head, layout, sought)

    text, attempts = "\n".join(lines), []
    for separator in "\t;|,":
        if separator in text or separator == ",":
            attempts.append(attempt(Dialect(separator)))
            if attempts[-1].sure:
                return attempts[-1]
    if " " in text or "\t" in text:
        attempts += _spaced(attempt)
    best = max(attempts, key=lambda found: found.score)
    if best.score[1]:  # "# x y" names "1,5 2" and "1, 2" alike; the right cut leaves numbers
        rivals = [found for found in attempts if found.score == best.score and found.layout.header]
        return max(rivals, key=lambda found: sum(found.layout.body.numeric), default=best)
    return best


def _spaced(attempt: Callable[[Dialect], Attempt]) -> list[Attempt]:
    runs = attempt(Spaces())
    layout, header = runs.layout, runs.layout.header
    texts = [row.text for row in layout.body.rows]
    dialect = Spaces(width=len(layout.names), padded=any(t != " ".join(t.split()) for t in texts))
    found = [replace(runs, dialect=dialect)]
    if runs.score[2] < 1:
        found.append(attempt(Dialect(" ")))
    if header and texts and not (header.hashed and runs.score[2] == 1):
        names = header.text.replace("#", " ", header.hashed)
        if (gaps := _gaps(names, texts)) and (names[: gaps[0]].strip() or not header.hashed):
            ragged = any(len(text.split()) != len(gaps) + 1 for text in texts)
            aligned = attempt(Spaces(gaps=gaps, ragged=True))
            dialect = Spaces(width=len(gaps) + 1, gaps=gaps, ragged=ragged)
            found.insert(0, replace(aligned, dialect=dialect))
    return found


def _gaps(names: str, rows: Sequence[str]) -> tuple[int, ...]:
    """The places between columns that line up, each under its name; none if they do not."""
    if any('"' in text or "\t" in text or " # " in text for text in (names, *rows)):
        return ()
    length = max(map(len, (names, *rows)))
    ink = np.array([t.ljust(length) for t in (names, *rows)]).view(np.uint32).reshape(-1, length)
    ink = ink != ord(" ")
    edges = np.flatnonzero(np.diff(ink.any(axis=0), prepend=False, append=False)).tolist()
    spans = [[start, stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    at = 0
    while at < len(spans):  # a word with nothing above or below it belongs to its neighbour
        start, stop = spans[at]
        if ink[1:, start:stop].any() and (at == 0 or ink[0, start:stop].any()):
            at += 1
        elif at + 1 < len(spans) and spans[at + 1][0] == stop + 1:
            spans[at][1] = spans.pop(at + 1)[1]
        elif at and spans[at - 1][1] == start - 1:
            spans[at - 1][1] = spans.pop(at)[1]
        else:
            return ()
    cells = (text[start:stop].split() for text in rows for start, stop in spans)
    if any(len(words) > 1 and all(map(is_number, words)) for words in cells):
        return ()
    return tuple(start - 1 for start, _ in spans[1:])


def _records(dialect: Dialect, lines: Sequence[str]) -> list[Line]:
    """A quote left open is harmless in a title. Among the rows, reading them will refuse it."""
    found: list[Line] = []
    at = 0
    while at < len(lines):
        try:
            line, count = dialect.record(lines, at, at + 1)
        except OpenQuote:
            line, count = dialect.line(at + 1, lines[at]), 1
        found.append(line)
        at += count
    return found


def _heading_splits(dialect: Dialect, text: str, commented: bool) -> Iterator[list[str]]:
    """Typed names may have units, and a comment need not use the rows' separator."""
    text = text.lstrip(" ") if commented and dialect == Dialect(" ") else text
    if isinstance(dialect, Spaces) and not dialect.gaps and "\n" not in text:
        yield [tidy(name.strip('"')) for name in _NAME_WITH_UNIT.findall(text)]
    others = [Dialect(separator) for separator in "\t;,"] if commented else []
    for way in (dialect, *others, *[Spaces()] * commented):
        yield [tidy(name) for name in way.split(text)]
    if commented or isinstance(dialect, Spaces):
        yield [tidy(name) for name in re.split(r"\s\s+|\t", text.strip())]
