"""A regression's blocks with what describes them, and how a table gives those."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.fit.blocks import Source
from thalweg.fit.linear.data.design import Design
from thalweg.fit.linear.data.request import Request, design_of
from thalweg.tables.columns import read_columns
from thalweg.tables.report import Report
from thalweg.tables.store import BlockStore
from thalweg.tables.table import Table
from thalweg.tables.tally import Tally

_ROUNDING, _SINGLE_ROUNDING = 1e-13, 1e-7  # of a column: what computing it may have left
_FEW = 5  # of a block's values: enough to refuse a logistic target, and to show why


@dataclass
class Prepared:
    source: Source
    design: Design
    target: str = "y"
    classes: tuple[Any, Any] | None = None
    report: Report = field(default_factory=Report)
    rounding: float = _ROUNDING
    has_offset: bool = False  # that was given as an array, so predictions must be given one too


def rounding_of(x: Any) -> float:
    return _SINGLE_ROUNDING if x.dtype == np.float32 else _ROUNDING


def two_classes(values: Sequence[Any], name: str) -> tuple[Any, Any] | None:
    """None for proportions."""
    least = values[:3]
    if all(isinstance(v, float) and 0 <= v <= 1 for v in least) and set(least) - {0, 1}:
        return None
    if len(values) != 2:
        found = checks.listing(map(repr, values[:4])) + ", ..." * (len(values) > 4)
        raise InputError(
            f"a logistic target needs exactly two values, or proportions, but {name} has {found}"
        )
    return values[0], values[1]


def classes_of(target: Tally, values: Iterable[list[Any]]) -> tuple[Any, Any] | None:
    """A logistic target's two values. `values` has the first few numbers of each block."""
    found = target.levels() if target.texts else sorted({v for some in values for v in some})
    return two_classes(found, repr(target.name))


def least_values(y: Any) -> list[Any]:
    """The first few of its distinct values."""
    if (
        y.dtype.kind in "biuf"
        and len(y)
        and ((y == (low := y.min())) | (y == (high := y.max()))).all()
    ):
        return sorted({low.item(), high.item()})  # sooner than sorting
    return list(np.unique(y)[:_FEW].tolist())


def from_table(table: Table, request: Request) -> Prepared:
    design, selection = request.plan(table)
    columns = read_columns(table, selection)
    store, tallies = columns.store, columns.account.tallies
    design, classes = design_of(request, design, selection, columns.account), None
    if request.binary:
        at = design.roles["target"]
        classes = classes_of(tallies[at], (least_values(block[at]) for (block,) in store))
    if classes or not design.is_plain:
        read, store = store, BlockStore(in_memory=table.in_memory)
        for (block,) in read:
            store.append(design.encode(block, tallies, classes))
    sizes = [block.shape[1] for (block,) in store]
    source = Source(lambda index: design.block(store[index][0]), sizes)
    return Prepared(source, design, request.target, classes, columns.account.report())
