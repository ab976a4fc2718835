"""A table in partitions on a Dask cluster, which reads as the same table in one piece would."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import numpy as np

from thalweg.errors import InputError
from thalweg.tables.columns import Account, observe_decimals, scan, settled
from thalweg.tables.decimals import Decimals
from thalweg.tables.frames import Frame
from thalweg.tables.paths import open_file
from thalweg.tables.table import Options, Selection, Sought, Table
from thalweg.tables.tally import merged


def later(function: Callable[..., Any], part: Any, *args: Any) -> Any:
    """The arguments are sealed in a closure, where Dask will not take them apart."""
    return dask.delayed(lambda held: function(held, *args), pure=False)(part)


def each[R](function: Callable[..., R], partitions: Sequence[Any], *args: Any) -> list[R]:
    return list(dask.compute(*[later(function, part, *args) for part in partitions]))


def persisted(partitions: Sequence[Any]) -> list[Any]:
    """Kept by the workers, which spill to disk. With no cluster, each pass makes them anew."""
    clustered = dask.config.get("scheduler", None) in ("dask.distributed", "distributed")
    return list(dask.persist(*partitions) if clustered else partitions)


def split_like(name: str, column: Any, lengths: Sequence[int]) -> list[Any]:
    """Any column of values, as delayed arrays of these lengths."""
    import dask.array

    if hasattr(column, "to_dask_array"):
        column = column.to_dask_array(lengths=True)
    elif not hasattr(column, "dask"):
        column = dask.array.from_array(np.asarray(column), chunks=-1, name=False)
    column = column.compute_chunk_sizes() if np.isnan(column.size) else column
    if column.size != sum(lengths):
        raise InputError(f"{name} must have one value for each of the {sum(lengths):,} rows")
    return list(column.reshape(-1).rechunk((tuple(lengths),)).to_delayed())


@dataclass
class Read:
    parts: list[Any]  # delayed: a block with a row for each column, and the partition's `Account`
    account: Account


class Partitioned(Table):
    """`parts` are delayed tables, which all have the columns of `like`."""

    def __init__(self, like: Table, parts: Sequence[Any]) -> None:
        self._parts = parts
        super().__init__(like.names, like.index, like.notes, in_memory=False, remote=True)

    def read(self, selection: Selection) -> Read:
        return settled(lambda chosen: _scan_all(self._parts, chosen), selection)


def of_files(paths: Sequence[Path], sought: Sought, options: Options) -> Partitioned:
    parts = [later(open_file, path.absolute(), sought, options) for path in paths]
    return Partitioned(open_file(paths[0], sought, options), parts)


class DaskFrame(Partitioned):
    def __init__(self, data: Any, options: Options, added: Mapping[str, Any]) -> None:
        """`added` are columns that were given beside the frame, matched to its rows in order."""
        options.refuse("a Dask frame", "sheet", "encoding")
        self._decimal, frames = options.decimal, data.to_delayed()
        lengths = each(len, frames) if added else []
        columns = [split_like(name.strip("()"), added[name], lengths) for name in added]
        self._like = _frame(data._meta, "", list(added), *[np.empty(0)] * len(added))
        parts = [
            dask.delayed(_frame)(frame, f"partition {number}", list(added), *rest)
            for number, frame, *rest in zip(itertools.count(), frames, *columns)
        ]
        super().__init__(self._like, parts)

    def decimals(self, selection: Selection) -> Decimals:
        """One reading of 1.500 for all partitions, from what any of them shows."""
        whole = Decimals(self._decimal)
        names = [
            n
            for n in selection.names
            if not (n in selection.as_text or self._like.holds_numbers(n))
        ]
        if names and not self._decimal:
            for shown in each(_shown, self._parts, names):
                for name, marks in shown.items():
                    whole.shown.setdefault(name, set()).update(marks)
        return whole

    def read(self, selection: Selection) -> Read:
        decimals = self.decimals(selection)
        parts = [later(Frame.with_decimals, part, decimals) for part in self._parts]
        return Partitioned(self, parts).read(selection)


def _frame(data: Any, source: str, names: Sequence[str], *columns: Any) -> Frame:
    return Frame(data, Decimals(), dict(zip(names, columns, strict=True)), source)


def _shown(frame: Frame, names: Sequence[str]) -> dict[str | None, set[str]]:
    (batch,) = frame.batches(Selection(names))
    observe_decimals(batch, names, ())
    return batch.decimals.shown


def _scan(table: Table, selection: Selection) -> tuple[Any, Account]:
    columns = scan(table, selection)
    return columns.whole(), columns.account


def _scan_all(tables: Sequence[Any], selection: Selection) -> Read:
    parts = persisted([later(_scan, table, selection) for table in tables])
    accounts = each(lambda part: part[1], parts)
    whole = Account(
        [merged(column) for column in zip(*(a.tallies for a in accounts), strict=True)],
        sum(account.rows for account in accounts),
        sum((account.left_out for account in accounts), Counter()),
        accounts[0].notes,
    )
    return Read(parts, whole)
