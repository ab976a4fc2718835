"""The columns that a model needs, as one source of blocks or sorted into groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.fitting.blocks import Source
from thalweg.native.structs import Integers, Vector
from thalweg.tables.columns import read_columns
from thalweg.tables.report import Report
from thalweg.tables.table import LeftOut, Selection, Table


def read_rows(table: Any, names: Sequence[str]) -> tuple[Source, Report]:
    """Blocks that are lists of columns."""
    if (plain := table.plain_columns(names)) is not None:
        return Source([plain].__getitem__, [len(plain[0])]), Report()
    selection = Selection(names, numeric=names)
    read: Any = table.read(selection) if table.remote else read_columns(table, selection)
    read.account.refuse_empty()
    if table.remote:
        from thalweg.fitting.cluster import Cluster

        source: Source = Cluster([part[0] for part in read.parts], lambda block: block.shape[1])
    else:
        spool = read.spool
        source = Source(lambda index: spool[index][0], [block.shape[1] for (block,) in spool])
    return source, read.account.report()


def read_groups(
    table: Table, names: Sequence[str], by: str, *, exact: bool = False
) -> tuple[Any, Integers, list[Vector], Report]:
    """The groups in sorted order, their sizes, and the columns in that order."""
    as_text = [] if by in names or (table.holds_numbers(by) and not exact) else [by]  # 007 is not 7
    read = read_columns(table, Selection([*names, by], as_text, names, keep_missing=True))
    account = read.account
    *columns, labels = block = read.whole()
    named = ~np.isnan(labels)
    if not named.any():
        raise InputError(f"column {by!r} names no group")
    if words := list(account.tallies[-1].words):
        groups, places = np.unique(_as_numbers(words), return_inverse=True)
        labels = places[labels[named].astype(np.int64)]
    else:
        groups, labels = np.unique(labels[named], return_inverse=True)
        if np.abs(groups).max() >= 2**53 and not exact:  # floats would run such ids together
            return read_groups(table, names, by, exact=True)
        groups = groups.astype(np.int64) if (groups % 1 == 0).all() else groups
    complete: Any = ~np.isnan(block).any(axis=0)
    labels = labels[complete[named]]
    order = np.flatnonzero(complete)[np.argsort(labels, kind="stable")]
    account.left_out[LeftOut.MISSING], account.rows = account.rows - len(order), len(order)
    account.refuse_empty()
    return (
        groups,
        np.bincount(labels, minlength=len(groups)),
        [c[order] for c in columns],
        account.report(),
    )


def _as_numbers(words: list[str]) -> Any:
    """Numbers if nothing is lost by that, so that 2 comes before 10."""
    for kind in (int, float):
        try:
            numbers = [kind(word) for word in words]
        except ValueError:
            continue
        if all(
            word in (str(n), str(n).removesuffix(".0"))
            for word, n in zip(words, numbers, strict=True)
        ):
            return np.array(numbers)
    return np.array(words)
