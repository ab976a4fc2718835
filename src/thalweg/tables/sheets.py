"""Finds the table in rows of text, among the titles, notes and totals that people put around it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from thalweg.errors import InputError
from thalweg.tables.cells import MISSING, readings, tidy

Rows = Sequence[Sequence[str]]

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    names: list[str]
    first_row: int  # of the data
    sure: bool  # it holds a name that the caller expects


def find_header(rows: Rows, expected: Collection[str]) -> Header:
    """The row that names the most `expected` columns, or else the first as full as the rest.

    If that row holds numbers alone, there is no header: the names are column0, column1, ...
    """
    rows = [[tidy(cell) for cell in row] for row in rows[:300]]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise InputError("the table is empty")
    usual = Counter(count for count in reversed(filled) if count).most_common(1)[0][0]
    width = max(len(row) for row, count in zip(rows, filled, strict=True) if count == usual)
    full = [i for i, count in enumerate(filled) if count >= max(usual - 1, min(usual, 2))]
    hits = [len(set(expected).intersection(rows[i])) for i in full[:50]]
    index = full[hits.index(max(hits))]
    if (
        not max(hits)
        and len(full) > 1
        and _kinds(rows[index]) == _kinds(rows[full[1]])
        and any(_kinds(rows[index]))
    ):
        return Header([f"column{j}" for j in range(width)], index, sure=False)
    return Header(rows[index] + [""] * (width - len(rows[index])), index + 1, sure=max(hits) > 0)


def _kinds(row: Sequence[str]) -> list[bool]:
    return [cell in MISSING or readings(cell) != (None, None) for cell in row]


def refuse_total(last_row: Sequence[str], earlier: Rows, file: str) -> None:
    """A row of sums would pass for one more observation, and a wild one."""
    label = next(
        (tidy(cell) for cell in last_row if cell.strip() and not _kinds([tidy(cell)])[0]), ""
    )
    if _TOTAL.fullmatch(label) and not any(label in row for row in earlier if row != last_row):
        raise InputError(f"the last row of {file} is labelled {label!r} and is not data; delete it")
