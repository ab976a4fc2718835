"""Reads chosen columns of any table, once, into numbers. A text column becomes codes for words."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.native.structs import Matrix
from thalweg.progress import progress_bar
from thalweg.tables import cells
from thalweg.tables.conventions.summaries import ends_with_total
from thalweg.tables.decimals import Decimals
from thalweg.tables.frames import Frame, is_frame
from thalweg.tables.paths import Files, matching
from thalweg.tables.report import Report
from thalweg.tables.store import BlockStore
from thalweg.tables.table import Batch, LeftOut, Options, Selection, Sought, Table
from thalweg.tables.tally import Tally

_WORTH_A_BAR = 100 * 2**20  # bytes
_FEWEST_BLOCK_CELLS = 150_000  # smaller batches are joined, so that a pass has few to visit


def is_path(data: Any) -> bool:
    return isinstance(data, str) or hasattr(data, "__fspath__")


def is_table(data: Any) -> bool:
    return is_path(data) or is_frame(data)


def computed(data: Any) -> Any:
    """In this process, if it was Dask's."""
    return data.compute() if hasattr(data, "dask") else data


def open_table(
    data: Any, sought: Sought, options: Options, added: Mapping[str, Any] | None = None
) -> Table:
    """`added` are columns that were given beside a frame, under names that no frame has."""
    if is_path(data):
        for name in added or ():
            raise InputError(f"with a file, {name.strip('()')} must be the name of a column")
        return Files(matching(data), sought, options)
    if not is_frame(data):
        raise InputError(
            f"a table must be a path, a frame or a dict of columns, not {type(data).__name__}"
        )
    if hasattr(data, "dask"):
        from thalweg.tables.partitions import DaskFrame

        return DaskFrame(data, options, added or {})
    options.refuse("a table in memory", "sheet", "encoding")
    return Frame(data, Decimals(options.decimal), added or {})


class Reader(NamedTuple):
    """Opens tables to predict on. A fit's sheet and encoding were for its own file alone."""

    path: str | None
    options: Options

    @classmethod
    def of(cls, data: Any, options: Options) -> Reader:
        return cls(os.fspath(data) if is_path(data) else None, options)

    def open(self, data: Any, names: Sequence[str], given: Mapping[str, Any]) -> Table:
        same = self.path is not None and self.of(data, self.options).path == self.path
        options = self.options if same else Options(self.options.decimal)
        return open_table(data, Sought(names), options.updated(given))


@dataclass
class Account:
    """What became of a table's lines, and what its chosen columns hold."""

    tallies: list[Tally]
    rows: int = 0
    left_out: Counter[LeftOut] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def refuse_empty(self) -> None:
        if not self.rows:
            empty = checks.listing(repr(t.name) for t in self.tallies if not t.numbers + t.texts)
            cause = f"there is no value in column {empty}" if empty else "each has a missing value"
            dropped = self.left_out[LeftOut.MISSING]
            raise InputError(f"no row can be used: {cause}" if dropped else "the table has no rows")

    def report(self) -> Report:
        levels = {tally.name: tally.used for tally in self.tallies if tally.used}
        return Report(dict(self.left_out), self.notes, levels)


@dataclass
class Columns:
    """Blocks of a row for each column. The table's incomplete rows have been left out."""

    account: Account
    store: BlockStore

    def whole(self) -> Matrix:
        blocks = [block for (block,) in self.store]
        empty = np.empty((len(self.account.tallies), 0))
        return blocks[0] if len(blocks) == 1 else np.hstack([empty, *blocks])


class _Accounted(Protocol):
    account: Account


def settled[R: _Accounted](read: Callable[[Selection], R], selection: Selection) -> R:
    """Read, and again if a column turns out to be words, some of which were taken for numbers."""
    found = read(selection)
    for tally in found.account.tallies:
        tally.judge()
    if mixed := [tally.name for tally in found.account.tallies if tally.mixed]:
        del found
        return read(replace(selection, as_text=[*selection.as_text, *mixed]))
    return found


def read_columns(table: Table, selection: Selection) -> Columns:
    return settled(lambda chosen: scan(table, chosen), selection)


def scan(table: Table, selection: Selection) -> Columns:
    """One pass over a table, or over one of its partitions."""
    names, as_text = selection.names, selection.as_text
    tallies = [Tally(name, name in as_text, name in selection.numeric) for name in names]
    account, store = (
        Account(tallies, notes=list(table.notes)),
        BlockStore(in_memory=table.in_memory),
    )
    waiting: list[Matrix] = []
    last = ""  # the place of the last row
    with progress_bar(1.0, shown=table.size > _WORTH_A_BAR and sys.stderr.isatty()) as advance:
        for batch in table.batches(selection):
            if (block := _block(batch, account, selection.keep_missing)).size:
                waiting.append(block)
                last = batch.place(-1)
            if sum(block.size for block in waiting) >= _FEWEST_BLOCK_CELLS:
                store.append(_joined(waiting))
            advance(batch.done, f"read {account.rows:,} rows")
    if waiting:
        store.append(_joined(waiting))
    numeric = [j for j, tally in enumerate(tallies) if not tally.texts]
    if not (table.in_memory or selection.every_row) and ends_with_total(store, numeric):
        raise InputError(f"{last} is the sum of the rows above and is not data; delete it")
    return Columns(account, store)


def observe_decimals(batch: Batch, names: Iterable[str], as_text: Collection[str]) -> None:
    for name, column in zip(names, batch.columns, strict=True):
        if column.texts and not (name in as_text or column.categorical):
            found = [reading for reading in column.readings.values() if reading != cells.WORD]
            missing = sum(column.texts[code] in cells.MISSING for code in column.unclear)
            if 2 * len(found) >= len(column.texts) - missing:
                batch.decimals.observe(name, found)


def _block(batch: Batch, account: Account, keep_missing: bool) -> Matrix:
    tallies = account.tallies
    observe_decimals(batch, (t.name for t in tallies), [t.name for t in tallies if t.as_text])
    block = np.empty((len(tallies), len(batch.numbers)))
    known = -sum(tally.numbers + tally.texts for tally in tallies)
    for tally, column, out in zip(tallies, batch.columns, block, strict=True):
        tally.read(column, batch, out)
        known += tally.numbers + tally.texts
    account.left_out.update(batch.left_out)
    if known < block.size and not keep_missing:
        block = np.compress(~np.isnan(block).any(axis=0), block, axis=1)
        account.left_out[LeftOut.MISSING] += len(batch.numbers) - block.shape[1]
    for tally, codes in zip(tallies, block, strict=True):
        tally.keep(codes)
    account.rows += block.shape[1]
    return block


def _joined(waiting: list[Matrix]) -> Matrix:
    block = waiting[0] if len(waiting) == 1 else np.hstack(waiting)
    waiting.clear()
    return block
