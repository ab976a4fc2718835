"""Rows of totals or means, which would pass for observations: known by label, or by arithmetic."""

import math
import re
import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from thalweg.native.structs import Matrix
from thalweg.tables.cells import MISSING, readings
from thalweg.tables.conventions.heading import Body, Line
from thalweg.tables.store import BlockStore

_LABEL = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|avg|median|st(andar)?d\.? ?(dev\w*)?)[:.]?", re.I
)
_LABEL_WITHIN = re.compile(rf"\b{_LABEL.pattern}(?!\w)", re.I)  # as in "North Total"
_NO_LEVEL = re.compile("grand|sub", re.I)  # unlike "total" or "average"
_MOST_ROWS = 12  # as many as a block of descriptive statistics has
_FEWEST_TERMS = 4  # fewer add up by chance
_ROUNDED = 1e-3  # of the rows' spread or size, since a summary is written with few digits
_ROUNDED_TOTAL = 1e-7  # of a total, whose terms may have been rounded for the file
_LAST_ROWS = 1000  # that show whether a pass over all rows is worth it


def is_label(cell: object) -> bool:
    return isinstance(cell, str) and _LABEL.fullmatch(cell) is not None


def suspects(rows: Sequence[Line], body: Body, width: int) -> Iterator[tuple[Line, str]]:
    """Those of a table's first and last rows that sum up others, each with the evidence."""
    columns = [[row.cells[j] for row in rows] for j in range(width)]
    last = range(len(rows) - min(_MOST_ROWS, len(rows) // 2 + 1), len(rows))
    for j, column in enumerate(columns):
        labels = {cell for cell in set(column) if is_label(cell)}
        for at, cell in enumerate(column if labels else ()):
            sure = cell in labels and (body.is_numeric(j) or _NO_LEVEL.match(cell))
            if sure or (cell in labels and at in last and column.count(cell) == 1):
                yield rows[at], f"is labelled {cell!r} and is not data; delete it"
    yield from _subtotals(rows, body, columns)
    first = next((j for j, column in enumerate(columns) if any(column)), 0)
    stub = columns[first]
    figures = [column for j, column in enumerate(columns) if body.is_numeric(j) and j != first]
    for at in last:
        worded = stub[at][:1].isalpha() and stub[at] not in MISSING and any(rows[at].numeric)
        if body.is_numeric(first) and worded and not any(c[:1].isdigit() for c in stub[at:]):
            yield (
                rows[at],
                (
                    f"is labelled {stub[at][:40]!r}, unlike the rows above, and may sum them up;"
                    " delete it, or number it like the others"
                ),
            )
        if at < _FEWEST_TERMS:
            continue
        set_off = rows[at].number - rows[at - 1].number > 1 == rows[1].number - rows[0].number
        if set_off or (worded and stub.count(stub[at]) == 1):
            numeric = figures + [stub] * body.is_numeric(first)
            if len(numeric) > 1 and all(_ends_with_mean(column[: at + 1]) for column in numeric):
                yield rows[at], "is the mean of the rows above and is not data; delete it"


def _subtotals(
    rows: Sequence[Line], body: Body, columns: list[list[str]]
) -> Iterator[tuple[Line, str]]:
    """A label that recurs may be a level, so the first row that has it must also add up."""
    numeric = [column for j, column in enumerate(columns) if body.is_numeric(j)]
    for column in (column for j, column in enumerate(columns) if not body.is_numeric(j)):
        labels = {cell for cell in set(column) if _LABEL_WITHIN.search(cell)}
        if (at := next((at for at, cell in enumerate(column) if cell in labels), 0)) < 2:
            continue
        blocks = [cells[: at + 1] for cells in numeric if cells[at] not in MISSING]
        if at * len(blocks) >= _FEWEST_TERMS and (
            all(map(_ends_with_mean, blocks)) or all(map(_ends_with_sum, blocks))
        ):
            yield (
                rows[at],
                f"is labelled {column[at][:40]!r} and sums up the rows above; delete all such",
            )


def _split_last(cells: Sequence[str]) -> tuple[list[float], float]:
    """The numbers above the last cell, and that one; NaN unless those differ."""
    *values, last = [comma if point is None else point for point, comma in map(readings, cells)]
    known = [value for value in values if value is not None]
    return known, math.nan if last is None or len(set(known)) < 2 else last


def _ends_with_mean(cells: Sequence[str]) -> bool:
    known, mean = _split_last(cells)
    return mean == mean and abs(statistics.fmean(known) - mean) < _ROUNDED * statistics.pstdev(
        known
    )


def _ends_with_sum(cells: Sequence[str]) -> bool:
    known, total = _split_last(cells)
    return abs(sum(known) - total) < _ROUNDED * sum(map(abs, known))


def ends_with_total(blocks: BlockStore, numeric: Sequence[int]) -> bool:
    """Whether the last row is the sum of the others, in each of two or more columns."""
    if len(numeric) < 2 or not len(blocks):
        return False
    tail: Matrix = blocks[-1][0][numeric, -_LAST_ROWS:]
    above, total = tail[:, :-1], tail[:, -1]
    if (np.count_nonzero(above, axis=1) < _FEWEST_TERMS).any():
        return False
    if not (np.abs(total) > np.abs(above).max(axis=1)).any():  # spares most files a pass
        return False
    sums = sum(block[numeric].sum(axis=1) for (block,) in blocks)
    return (
        np.allclose(sums, 2 * total, rtol=_ROUNDED_TOTAL, atol=0)
        and np.linalg.matrix_rank(tail) > 1
    )
