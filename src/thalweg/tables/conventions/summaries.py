"""Rows of totals or means, which would pass for observations: known by label, or by arithmetic."""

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
_MOST_ROWS = 12  # as many as a block of descriptive statistics has
_FEWEST_TERMS = 4  # fewer add up by chance
_ROUNDED_MEAN = 1e-3  # of the rows' standard deviation, since a mean is written with few digits
_ROUNDED_TOTAL = 1e-7  # of a total, whose terms may have been rounded for the file
_LAST_ROWS = 1000  # that show whether a pass over all rows is worth it


def is_label(cell: object) -> bool:
    return isinstance(cell, str) and _LABEL.fullmatch(cell) is not None


def suspects(rows: Sequence[Line], body: Body, width: int) -> Iterator[tuple[Line, str]]:
    """Those of a table's first and last rows that sum up others, each with the evidence."""
    columns = [[row.cells[j] for row in rows] for j in range(width)]
    last = range(len(rows) - min(_MOST_ROWS, len(rows) // 2 + 1), len(rows))
    for j, column in enumerate(columns):
        for at in range(len(rows)) if body.is_numeric(j) else last:
            if is_label(column[at]) and (body.is_numeric(j) or column.count(column[at]) == 1):
                yield rows[at], f"is labelled {column[at]!r} and is not data; delete it"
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


def _ends_with_mean(cells: Sequence[str]) -> bool:
    found = [readings(cell) for cell in cells]
    *values, mean = [comma if point is None else point for point, comma in found]
    known = [value for value in values if value is not None]
    if mean is None or len(set(known)) < 2:
        return False
    return abs(statistics.fmean(known) - mean) < _ROUNDED_MEAN * statistics.pstdev(known)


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
