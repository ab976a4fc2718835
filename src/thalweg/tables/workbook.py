"""Tables on the sheets of a workbook. A sheet's text gives its layout, and never its numbers."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.extras import require
from thalweg.tables import arrow
from thalweg.tables.cells import tidy
from thalweg.tables.conventions.heading import Line
from thalweg.tables.conventions.layout import HEAD_LINES, TAIL_LINES, Layout
from thalweg.tables.decimals import Decimals
from thalweg.tables.table import (
    Batch,
    Cells,
    LeftOut,
    Options,
    Origin,
    Selection,
    Sought,
    Table,
    position,
)


def open_workbook(path: Path, sought: Sought, options: Options) -> Table:
    """The sheet that was asked for, or the one visible sheet that has the columns sought."""
    options.refuse(f"a workbook, as {path.name} is", "encoding")
    require("fastexcel", "xlsx", "Reading a workbook")
    with _opened(path) as book:
        titles = book.sheet_names
        if options.sheet is not None:
            titles = [_chosen(titles, options.sheet, path)]
        elif len(titles) > 1:
            titles = [t for t in titles if book.load_sheet(t, n_rows=0).visible == "visible"]
        grids = ((title, _load(book, title, "string")) for title in titles)
        sheets = [
            Sheet(path, title, grid, sought, options.decimal)
            for title, grid in grids
            if any(column.null_count < len(column) for column in grid.columns)
        ]
    if not sheets:
        raise InputError(f"{path.name} has no table on {checks.listing(map(repr, titles))}")
    fitting = [sheet for sheet in sheets if sought.met_by(sheet.names) and sheet.layout.body.rows]
    if len(fitting) > 1:
        listed = checks.listing(repr(sheet.title) for sheet in fitting)
        raise InputError(
            f"{path.name} has such a table on the sheets {listed}; choose with sheet= (--sheet)"
        )
    sheet = max(fitting or sheets, key=lambda sheet: sought.count_in(sheet.names))
    sheet.layout.check(sheet.head)
    if len(book.sheet_names) > 1:
        sheet.notes = [f"The table is on the sheet {sheet.title!r}.", *sheet.notes]
    return sheet


def _chosen(titles: list[str], sheet: str | int, path: Path) -> str:
    if isinstance(sheet, str) and sheet in titles:
        return sheet
    if str(sheet).isdecimal() and int(sheet) < len(titles):
        return titles[int(sheet)]
    raise InputError(
        f"{path.name} has no sheet {sheet!r}; its sheets, counted from 0, are"
        f" {checks.listing(map(repr, titles))}"
    )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import fastexcel

    try:
        yield fastexcel.read_excel(path)
    except fastexcel.FastExcelError as error:
        raise InputError(f"cannot read {path.name}: {str(error).splitlines()[0]}") from None


def _load(book: Any, title: str, kind: str) -> Any:
    """Every cell as this kind, or null if it cannot be."""
    return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind, eager=True)


class Sheet(Table):
    def __init__(
        self, path: Path, title: str, grid: Any, sought: Sought, decimal: str | None
    ) -> None:
        self._path, self.title, self._decimal = path, title, decimal
        self._filled = [j for j, c in enumerate(grid.columns) if c.null_count < len(c)]
        self._grid = grid.select(self._filled)
        self.head = self._lines(range(min(len(grid), HEAD_LINES)))
        origin = Origin("row", f"{path.name}, sheet {title!r},")
        self.layout = Layout.of(self.head, sought, origin, _heading_splits)
        super().__init__(self.layout.names, notes=self.layout.notes)

    def _lines(self, rows: Any) -> list[Line]:
        picked = self._grid.take(arrow.indices(rows))
        texts = zip(*(column.to_pylist() for column in picked.columns), strict=True)
        cells = ([" ".join(tidy(cell or "").split("\0")) for cell in row] for row in texts)
        return [
            Line(int(at) + 1, "\0".join(row).replace("\n", " "), row)
            for at, row in zip(rows, cells, strict=True)
        ]

    @functools.cached_property
    def _numbers(self) -> Any:
        return self._reloaded("float")

    @functools.cached_property
    def _typed(self) -> Any:
        """Null where a cell is text: as "float", fastexcel also reads the text 1.500 or 007."""
        return self._reloaded("boolean")

    def _reloaded(self, kind: str) -> Any:
        with _opened(self._path) as book:
            return _load(book, self.title, kind).select(self._filled)

    def batches(self, selection: Selection) -> Iterator[Batch]:
        names, as_text = selection.names, selection.as_text
        layout, left_out = self.layout, self.layout.above.copy()
        filled: Any = np.any([arrow.valid(column) for column in self._grid.columns], axis=0)
        kept = np.arange(len(filled)) >= layout.start - 1
        tail = self._lines(np.flatnonzero(kept & filled)[-TAIL_LINES:])
        closing = {line.number for line in layout.closing(tail)}
        hashed = np.flatnonzero(kept & arrow.starts_with(self._grid.column(0), "#"))
        for line in {line.number: line for line in (*self._lines(hashed), *tail)}.values():
            found = (
                LeftOut.COMMENT if line.number in closing else layout.read(line, every_row=False)
            )
            if isinstance(found, LeftOut):
                left_out[found] += 1
                kept[line.number - 1] = False
        rows = np.flatnonzero(kept & filled)
        if selection.every_row and len(rows):
            rows = np.flatnonzero(kept[: rows[-1] + 1])
        left_out[LeftOut.BLANK] += int(np.count_nonzero(kept)) - len(rows)
        columns = [self._cells(position(self.names, n), rows, n in as_text) for n in names]
        yield Batch(columns, Decimals(self._decimal), rows + 1, layout.origin, left_out, 1.0)

    def _cells(self, j: int, rows: Any, as_text: bool) -> Cells:
        text = self._grid.column(j).take(arrow.indices(rows))
        numbers = arrow.floats(self._numbers.column(j))[rows]
        is_number = np.isfinite(numbers)
        is_number &= ~(arrow.starts_with(text, "true") | arrow.starts_with(text, "false"))
        plain = not as_text and self._decimal != ","
        if plain and np.count_nonzero(is_number) == len(text) - text.null_count:
            return Cells(numbers)
        cells = arrow.cells(text)
        if is_number.any() and cells.codes is not None:
            is_number &= arrow.valid(self._typed.column(j))[rows]
            used, codes = np.unique(
                np.append(-1, np.where(is_number, -1, cells.codes)), return_inverse=True
            )
            texts = [cells.texts[code] for code in used[1:]]
            return Cells(np.where(is_number, numbers, np.nan), codes[1:] - 1, texts)
        return cells


def _heading_splits(text: str, commented: bool) -> Iterator[list[str]]:
    yield [name.strip() for name in text.split("\0")]
