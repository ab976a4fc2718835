"""The columns that a model needs, as one source of blocks or sorted into groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.fitting.blocks import Source
from thalweg.native.structs import Integers, Vector
from thalweg.tables.columns import open_table, read_columns, refuse_empty
from thalweg.tables.table import Table


def read_rows(
    data: Any, table: Table, names: Sequence[str], decimal: str | None
) -> tuple[Source, int]:
    """Blocks that are lists of columns, and the number of rows left out."""
    if hasattr(data, "dask"):
        from thalweg.fitting.cluster import Cluster, later

        parts = [later(_read_partition, part, names, decimal) for part in data.to_delayed()]
        source = Cluster(parts, lambda columns: len(columns[0]))
        refuse_empty([], source.rows, 0)
        return source, len(data) - source.rows
    if (plain := table.plain_columns(names)) is not None:
        return Source([plain].__getitem__, [len(plain[0])]), 0
    read = read_columns(table, names, numeric=names)
    refuse_empty(read.tallies, read.rows, read.dropped)
    return Source(
        lambda index: read.spool[index][0], [block.shape[1] for (block,) in read.spool]
    ), read.dropped


def _read_partition(frame: Any, names: Sequence[str], decimal: str | None) -> Any:
    return read_columns(open_table(frame, names, decimal), names, numeric=names).whole()


def read_groups(
    table: Table, names: Sequence[str], by: str
) -> tuple[Any, Integers, list[Vector], int]:
    """The groups in sorted order, their sizes, the columns in that order, and the rows left out."""
    as_text = [] if table.in_memory or by in names else [by]  # in a file, 007 is not 7
    read = read_columns(table, [*names, by], numeric=names, as_text=as_text, keep_missing=True)
    *columns, labels = block = read.whole()
    named = ~np.isnan(labels)
    if not named.any():
        raise InputError(f"column {by!r} names no group")
    if words := list(read.tallies[-1].words):
        groups, places = np.unique(_as_numbers(words), return_inverse=True)
        labels = places[labels[named].astype(np.int64)]
    else:
        groups, labels = np.unique(labels[named], return_inverse=True)
        if np.abs(groups).max() >= 2**53:
            raise InputError(f"column {by!r} has numbers too long to tell apart; make it text")
        groups = groups.astype(np.int64) if (groups % 1 == 0).all() else groups
    complete: Any = ~np.isnan(block).any(axis=0)
    labels = labels[complete[named]]
    order = np.flatnonzero(complete)[np.argsort(labels, kind="stable")]
    refuse_empty(read.tallies, len(order), read.rows)
    return (
        groups,
        np.bincount(labels, minlength=len(groups)),
        [c[order] for c in columns],
        read.rows - len(order),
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
