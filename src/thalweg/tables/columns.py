"""Reads chosen columns once, into numbers. A text column becomes codes for its words."""

import math
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.native.structs import Matrix, Vector
from thalweg.progress import progress_bar
from thalweg.tables import cells
from thalweg.tables.frames import Frame, is_frame
from thalweg.tables.spool import Spool
from thalweg.tables.table import Batch, Cells, Table

MAX_LEVELS = 100_000
_WORTH_A_BAR = 100 * 2**20  # bytes


def is_table(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) or is_frame(data)


def open_table(data: Any, expected: Collection[str] = (), decimal: str | None = None) -> Table:
    """`expected` names help to find the header. `decimal` is "." or "," if the caller knows."""
    decimals = None
    if decimal is not None:
        comma = checks.choice("decimal", decimal, (".", ",")) == ","
        decimals = cells.Decimals.COMMA if comma else cells.Decimals.POINT
    if isinstance(data, str | os.PathLike):
        from thalweg.tables.files import Files, matching

        return Files(matching(data), expected, decimals)
    if not is_frame(data):
        raise InputError(
            f"a table must be a path, a frame or a dict of columns, not {type(data).__name__}"
        )
    return Frame(data, decimals)


@dataclass
class Tally:
    """What a column has held so far. `words` gives each its code, in the order met."""

    name: str
    as_text: bool = False
    numbers: int = 0
    texts: int = 0
    words: dict[str, int] = field(default_factory=dict)
    first_word: str = ""  # where the first one stood, for a message
    used: set[int] = field(default_factory=set)  # codes in the rows that were kept

    def read(self, column: Cells, batch: Batch, out: Vector) -> None:
        """Write the column's numbers or codes into `out`, with NaN where a cell is missing."""
        out[:] = column.numbers
        self.as_text |= column.categorical
        is_word = None
        if column.codes is not None:
            values, wordy = np.array(
                [self._cell(column, batch, i) for i in range(len(column.texts))] + [(math.nan, 0)]
            ).T
            np.copyto(out, values[column.codes], where=column.codes >= 0)
            is_word = wordy[column.codes] > 0
            if not self.first_word and is_word.any():
                row = int(is_word.argmax())
                self.first_word = self._place(batch, row, column.texts[column.codes[row]])
        words = 0 if is_word is None else int(np.count_nonzero(is_word))
        finite = int(np.count_nonzero(np.isfinite(out)))
        if finite < len(out) and (infinite := np.isinf(out)).any():
            raise InputError(
                f"{self._place(batch, int(infinite.argmax()), 'inf')}, which is not finite"
            )
        self.numbers, self.texts = self.numbers + finite - words, self.texts + words

    def _cell(self, column: Cells, batch: Batch, index: int) -> tuple[float, bool]:
        text = cells.tidy(column.texts[index])
        try:
            value = (
                None
                if self.as_text and text not in cells.MISSING
                else cells.number(text, batch.decimals)
            )
        except cells.Ambiguous:
            place = self._place(batch, int(np.argmax(column.codes == index)), text)
            raise InputError(
                f"{place}, which may have decimals or thousands; give the decimal mark, as"
                ' decimal="," or decimal="." (--decimal)'
            ) from None
        return (
            (self.words.setdefault(text, len(self.words)), True)
            if value is None
            else (value, False)
        )

    def _place(self, batch: Batch, row: int, text: str) -> str:
        cell = f"row {batch.first_row + row:,}{batch.origin} of column {self.name!r}"
        return f"{cell} holds {text[:60]!r}"

    def levels(self) -> list[str]:
        return sorted(word for word, code in self.words.items() if code in self.used)


@dataclass
class Columns:
    """Blocks of a row for each column. The table's incomplete rows have been left out."""

    tallies: list[Tally]
    spool: Spool
    rows: int = 0
    dropped: int = 0

    def whole(self) -> Matrix:
        blocks = [block for (block,) in self.spool]
        return (
            blocks[0]
            if len(blocks) == 1
            else np.hstack([np.empty((len(self.tallies), 0)), *blocks])
        )


def read_columns(
    table: Table,
    names: Sequence[str],
    *,
    as_text: Collection[str] = (),
    numeric: Collection[str] = (),
    keep_missing: bool = False,
) -> Columns:
    """`as_text` columns are words whatever they hold, and `numeric` ones may hold no word."""
    found = Columns(
        [Tally(name, name in as_text) for name in names], Spool(in_memory=table.in_memory)
    )
    with progress_bar(1.0, shown=table.size > _WORTH_A_BAR and sys.stderr.isatty()) as advance:
        for batch in table.batches(names, as_text):
            block = np.empty((len(names), len(batch.columns[0].numbers)))
            known = sum(tally.numbers + tally.texts for tally in found.tallies)
            for tally, column, out in zip(found.tallies, batch.columns, block, strict=True):
                tally.read(column, batch, out)
                _refuse_stray_word(tally, tally.name in numeric, final=False)
            if (
                sum(t.numbers + t.texts for t in found.tallies) - known < block.size
                and not keep_missing
            ):
                complete: Any = ~np.isnan(block).any(axis=0)
                found.dropped += len(complete) - int(np.count_nonzero(complete))
                block = np.ascontiguousarray(block[:, complete])
            for tally, codes in zip(found.tallies, block, strict=True):
                if tally.words and not tally.numbers:
                    tally.used.update(
                        np.flatnonzero(np.bincount(codes[codes >= 0].astype(np.int64))).tolist()
                    )
            if block.size:
                found.spool.append(block)
            found.rows += block.shape[1]
            advance(batch.done, f"read {found.rows:,} rows")
    for tally in found.tallies:
        _refuse_stray_word(tally, tally.name in numeric, final=True)
    if mixed := [tally.name for tally in found.tallies if tally.numbers and tally.texts]:
        return read_columns(
            table, names, as_text=[*as_text, *mixed], numeric=numeric, keep_missing=keep_missing
        )
    return found


def _refuse_stray_word(tally: Tally, numeric: bool, *, final: bool) -> None:
    """Words among numbers are mistakes. A few numbers among many words are only more words."""
    if not tally.texts:
        return
    mostly_numbers = tally.numbers and (
        4 * tally.numbers >= tally.texts or cells.disguise([*tally.words, *tally.words])
    )
    if numeric or (mostly_numbers and (final or tally.numbers > 100 * tally.texts)):
        mend = "" if numeric else ", or list the column in categorical= (--categorical)"
        raise InputError(
            f"{tally.first_word}, which is not a number; correct or empty the cell{mend}"
        )
    if len(tally.words) > MAX_LEVELS and not tally.as_text:
        raise InputError(
            f"column {tally.name!r} has over {MAX_LEVELS:,} different values, the limit for a"
            " category; if it is an id, leave it out with features= (--features)"
        )


def refuse_empty(tallies: Iterable[Tally], rows: int, dropped: int) -> None:
    if not rows:
        empty = checks.listing(repr(t.name) for t in tallies if not t.numbers + t.texts)
        cause = f"there is no value in column {empty}" if empty else "each has a missing value"
        raise InputError(f"no row can be used: {cause}" if dropped else "the table has no rows")
