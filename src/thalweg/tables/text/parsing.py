"""From a block of lines to cells. Arrow parses strictly, and must return a row for each line.

Where it does not, the lines that are not plain rows go one by one to the `Layout`, which leaves
them out, rewrites them as plain rows, or refuses them. Then Arrow parses the block again.
"""

import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv

from thalweg.errors import InputError
from thalweg.tables import arrow
from thalweg.tables.cells import MISSING
from thalweg.tables.conventions.heading import Line
from thalweg.tables.conventions.layout import Layout
from thalweg.tables.table import Batch, Cells, LeftOut, Selection, position
from thalweg.tables.text.dialects import Dialect, OpenQuote

_NULLS = sorted(MISSING)


@dataclass(frozen=True)
class Block:
    data: bytes  # whole lines, in UTF-8
    first: int  # the first one's number
    count: int
    last: bool = False

    def joined(self, later: Block) -> Block:
        return Block(self.data + later.data, self.first, self.count + later.count, later.last)


Parsed = tuple[Batch, Block | None]  # with the lines of a record that the block left unfinished


class BlockParser:
    def __init__(
        self, dialect: Dialect, layout: Layout, selection: Selection, decimal: str | None
    ) -> None:
        self._dialect, self._layout, self._every_row = dialect, layout, selection.every_row
        used = {position(layout.names, name): name for name in selection.names}
        self._decimals = decimals = layout.decimals(decimal, used, dialect.separator == ";")
        width, self._spare = len(layout.names), layout.spare
        self._plain = dialect.plain(width, self._spare)
        self._keys = [str(j) for j in range(width + self._spare)]
        self._wanted = [self._keys[position(layout.names, name)] for name in selection.names]

        # Arrow itself converts the columns of numbers whose decimal mark is known.
        numeric = {
            self._keys[j]: name
            for j, name in used.items()
            if layout.body.is_numeric(j) and name not in selection.as_text
        }
        marks = {k: m for k, name in numeric.items() for m in ",." if decimals.mark(name, m) == m}
        self._mark = max(".,", key=list(marks.values()).count)
        self._numeric = {key for key, mark in marks.items() if mark == self._mark}
        decimals.taken = {numeric[key]: self._mark for key in self._numeric}

    def __call__(self, block: Block) -> Parsed:
        if (columns := self._as_written(block)) is not None:
            lines = range(block.first, block.first + block.count)
            return Batch(columns, self._decimals, lines, self._layout.origin), None
        return self._put_in_order(block)

    def _as_written(self, block: Block) -> list[Cells] | None:
        """The cells, if every line proves to be a whole row."""
        data = block.data
        if block.last or not self._dialect.regular or _has_comment(data):
            return None
        if not self._plain(data[data.rfind(b"\n", 0, -1) + 1 : -1].decode()):
            return None  # a quote left open there would cost no row
        table = self._with_numbers(self._dialect.compact(data))
        if table is None or len(table) != block.count:
            return None
        columns = [arrow.cells(table[key]) for key in self._wanted]
        if any('"' in text[:1] for column in columns for text in column.texts):
            return None  # Arrow takes a quote after a space for part of the word
        if all(
            column.codes is not None or table[key].null_count
            for key, column in zip(self._wanted, columns, strict=True)
        ):
            empty: Any = np.all([column.empty() for column in columns], axis=0)
            if empty.any():
                return None  # blank, or missing? The other cells will tell
        return columns

    def _put_in_order(self, block: Block) -> Parsed:
        layout, lines = self._layout, block.data.decode().split("\n")[:-1]
        records, unfinished = self._unusual(block, lines)
        closing = set(layout.closing(records)) if block.last else ()
        kept, left_out = np.ones(len(lines), bool), Counter[LeftOut]()
        for line in records:
            at = line.number - block.first
            kept[at : at + line.text.count("\n") + 1] = False
            found = (
                LeftOut.COMMENT if line in closing else layout.read(line, every_row=self._every_row)
            )
            if isinstance(found, LeftOut):
                left_out[found] += 1
            else:
                quoted = ['"' + cell.replace('"', '""') + '"' for cell in found]
                lines[at], kept[at] = (
                    self._dialect.separator.join(quoted + [""] * self._spare),
                    True,
                )
        if unfinished:
            kept[unfinished.first - block.first :] = False
        numbers = block.first + np.flatnonzero(kept)
        columns = [Cells(np.empty(0)) for _ in self._wanted]
        if len(numbers):
            text = "\n".join([*itertools.compress(lines, kept.tolist()), ""])
            columns = self._converted(self._dialect.compact(text.encode()), block, len(numbers))
        return Batch(columns, self._decimals, numbers, layout.origin, left_out), unfinished

    def _unusual(self, block: Block, lines: list[str]) -> tuple[list[Line], Block | None]:
        """The records that are not plain rows; at the end of the file, all of them."""
        records: list[Line] = []
        next_line = 0
        for at, plain in enumerate(map(self._plain, lines)):
            if (plain and not block.last) or at < next_line:
                continue
            try:
                line, count = self._dialect.record(lines, at, block.first + at)
            except OpenQuote as quote:
                if quote.at_end and not block.last:
                    rest = "\n".join([*lines[at:], ""]).encode()
                    return records, Block(rest, block.first + at, len(lines) - at)
                raise InputError(
                    f"{self._layout.origin.place(block.first + at)} opens a quote that is not"
                    " closed in its row, so other rows would be lost in it; close or remove it"
                ) from None
            records.append(line)
            next_line = at + count
        return records, None

    def _converted(self, data: bytes | memoryview, block: Block, rows: int) -> list[Cells]:
        table = self._with_numbers(data) or self._parse(data, ())
        if table is None or len(table) != rows:
            raise InputError(f"cannot read the rows from {self._layout.origin.place(block.first)}")
        return [
            arrow.cells(self._plain_numbers(table[key]) if key in self._numeric else table[key])
            for key in self._wanted
        ]

    def _with_numbers(self, data: bytes | memoryview) -> Any:
        table = self._parse(data, self._numeric)
        spelt = table and any(arrow.has_nan(table[key]) for key in self._numeric)  # the word Nan
        return None if spelt else table

    def _parse(self, data: bytes | memoryview, numeric: Collection[str]) -> Any:
        spare = self._keys[len(self._keys) - self._spare :]
        types = {k: pyarrow.float64() if k in numeric else pyarrow.string() for k in self._wanted}
        types |= dict.fromkeys(spare, pyarrow.null())
        try:
            return pyarrow.csv.read_csv(
                pyarrow.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    column_names=self._keys, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._dialect.separator, newlines_in_values=True
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=_NULLS,
                    strings_can_be_null=True,
                    check_utf8=False,
                    decimal_point=self._mark,
                ),
            )
        except pyarrow.ArrowInvalid:
            return None

    def _plain_numbers(self, column: Any) -> Any:
        """One odd cell sends a block to text. This brings back the columns that have none."""
        if not pyarrow.types.is_string(column.type) or len(column) < arrow.WORTH_COMPUTE:
            return column
        return arrow.plain_numbers(column, self._mark) or column


def _has_comment(data: bytes) -> bool:
    return b"#" in data and (data.startswith(b"#") or b"\n#" in data or b" #" in data)
