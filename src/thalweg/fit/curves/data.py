"""The columns that a model needs, as one source of blocks or sorted into groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.fit.blocks import Source
from thalweg.fit.curves.models.model import CurveModel, Weighting
from thalweg.native.structs import Integers, Matrix, Vector
from thalweg.tables.columns import Account, read_columns
from thalweg.tables.report import Report
from thalweg.tables.table import EXACT_INTEGERS, LeftOut, Selection, Table

_NO_GROUP = -1


@dataclass(frozen=True)
class Readings:
    """A block of rows: the model's columns, and then any sigma or weights."""

    columns: Sequence[Vector]
    clusters: Vector | None = None

    def __len__(self) -> int:
        return len(self.columns[0])

    def take(self, rows: Any) -> Readings:
        clusters = None if self.clusters is None else self.clusters[rows]
        return Readings([column[rows] for column in self.columns], clusters)

    def only(self, mask: Any) -> Readings:
        return self if mask.all() else self.take(mask)

    def join(self, parts: Sequence[Readings]) -> Readings:
        columns = [*map(np.concatenate, zip(*(p.columns for p in parts), strict=True))]
        clusters: Any = [part.clusters for part in parts]
        return Readings(columns, None if self.clusters is None else np.concatenate(clusters))

    def in_order(self, groups: Any = None) -> Readings:
        """Sorted by the first column, within each run of equal `groups`."""
        x = self.columns[0]
        falls = x[1:] < x[:-1]
        if not np.count_nonzero(falls if groups is None else falls & (groups[1:] == groups[:-1])):
            return self
        return self.take(x.argsort(kind="stable") if groups is None else np.lexsort((x, groups)))


@dataclass(frozen=True)
class Wanted:
    """The columns of a fit: the model's own, that of its weighting, and that of its clusters."""

    model: CurveModel
    given: str | None
    cluster: str | None

    @property
    def numbers(self) -> list[str]:
        return [*self.model.columns, self.given] if self.given else self.model.columns

    def selection(self, *others: str, as_text: Sequence[str] = (), **options: Any) -> Selection:
        """Clusters are text, since long ids would merge as floats."""
        labels = [self.cluster] if self.cluster else []
        as_text = [name for name in (*labels, *as_text) if name not in self.numbers]
        return Selection([*self.numbers, *labels, *others], as_text, self.numbers, **options)

    def readings(self, block: Any) -> Readings:
        count = len(self.numbers)
        return Readings(block[:count], block[count] if self.cluster else None)

    def has_weight(self, rows: Readings) -> Any:
        weighted = self.model.noise.weighting is Weighting.WEIGHTS
        return rows.columns[-1] != 0 if weighted else np.ones(len(rows), bool)

    def counted(self, rows: Readings) -> Readings:
        return rows.only(self.has_weight(rows))

    def check(self, source: Source, report: Report) -> None:
        if self.given or self.model.family.targets or self.model.measured.root.args:
            source.refuse(source.map(_first_fault, self), report, first=1)


def _first_fault(block: Readings, wanted: Wanted) -> tuple[int, str] | None:
    model, given = wanted.model, block.columns[-1]
    sigma = model.noise.weighting is Weighting.SIGMA
    if wanted.given and not (sound := given > 0 if sigma else given >= 0).all():
        must = "sigma must be positive" if sigma else "weights must not be negative"
        row = int(sound.argmin())
        return row, f"{must}, but column {wanted.given!r} holds {given[row]:g} in \0"
    y = model.observed(block.columns)
    if not (sound := np.isfinite(y)).all():
        words = f"the left side, {model.measured}, is not finite in \0; leave such rows out"
        return int(sound.argmin()), words
    return model.family.fault(y, str(model.measured).strip("`"))


def read_rows(table: Any, wanted: Wanted) -> tuple[Source, Report]:
    if not wanted.cluster and (plain := table.plain_columns(wanted.numbers)) is not None:
        source, report = Source.of([Readings(plain)]), Report()
    elif table.remote:
        return _read_on_workers(table, wanted)
    else:
        read = read_columns(table, wanted.selection())
        read.account.refuse_empty()
        store, report = read.store, read.account.report()
        source = Source(lambda at: wanted.readings(store[at][0]), [b.shape[1] for (b,) in store])
    wanted.check(source, report)
    if wanted.model.noise.weighting is Weighting.WEIGHTS:
        every, sizes = source, [len(wanted.counted(block)) for block in source]
        kept = np.flatnonzero(sizes).tolist()
        source = Source(lambda at: wanted.counted(every[kept[at]]), [sizes[at] for at in kept])
    _refuse_weightless(source.rows)
    return source, report


def _refuse_weightless(counted: int) -> None:
    if not counted:
        raise InputError("no row can be used: every weight is zero")


def _read_on_workers(table: Any, wanted: Wanted) -> tuple[Source, Report]:
    from thalweg.fit.cluster import Cluster
    from thalweg.tables.partitions import later

    read = table.read(wanted.selection())
    read.account.refuse_empty()
    levels = read.account.tallies[-1].levels()
    blocks = [later(_of_partition, part, wanted, levels) for part in read.parts]
    wanted.check(source := Cluster(blocks), report := read.account.report())
    if wanted.model.noise.weighting is Weighting.WEIGHTS:
        source = Cluster([later(wanted.counted, block) for block in blocks])
    _refuse_weightless(source.rows)
    return source, report


def _of_partition(part: tuple[Matrix, Account], wanted: Wanted, levels: list[str]) -> Readings:
    """Each partition has its own codes for the clusters' names."""
    rows, tally = wanted.readings(part[0]), part[1].tallies[-1]
    if rows.clusters is None or not tally.words:
        return rows
    return Readings(rows.columns, tally.places_among(levels, rows.clusters))


class Series(NamedTuple):
    """Every row that names a group: one group after another, each in the table's order."""

    groups: Any  # sorted
    labels: Integers  # each row's place among those
    rows: Readings
    counted: Any  # a mask of the rows that are complete and have weight
    report: Report

    @property
    def sizes(self) -> Integers:
        return np.bincount(self.labels[self.counted], minlength=len(self.groups))

    def in_order(self) -> Readings:
        """The rows that count, with each group's sorted by the first column."""
        return self.rows.only(self.counted).in_order(self.labels[self.counted])


def read_series(table: Table, wanted: Wanted, by: str | None) -> Series:
    """Without `by`, all rows are of one group."""
    if by is None:
        read = read_columns(table, wanted.selection(keep_missing=True))
        block, account = read.whole(), read.account
        groups, labels = np.zeros(1), np.zeros(block.shape[1], np.int64)
    else:
        block, account, groups, labels = _read_labelled(table, wanted, by)
    rows, complete = wanted.readings(list(block)), ~np.isnan(block).any(axis=0)
    count = int(np.count_nonzero(complete))
    account.left_out[LeftOut.MISSING], account.rows = len(rows) - count, count
    account.refuse_empty()
    if count < len(rows):
        groups, labels = _without_footer(groups, labels, complete, account)
    wanted.check(Source.of([rows.only(complete)]), report := account.report())
    counted = complete & wanted.has_weight(rows)
    _refuse_weightless(int(np.count_nonzero(counted)))
    if labels[0] == _NO_GROUP or (labels[1:] < labels[:-1]).any():
        order = labels.argsort(kind="stable")[np.count_nonzero(labels == _NO_GROUP) :]
        labels, rows, counted = labels[order], rows.take(order), counted[order]
    return Series(groups, labels, rows, counted, report)


def _read_labelled(
    table: Table, wanted: Wanted, by: str, *, exact: bool = False
) -> tuple[Matrix, Account, Any, Integers]:
    """The columns with their gaps, the groups in sorted order, and each row's place among those."""
    as_text = [] if table.holds_numbers(by) and not exact else [by]  # 007 is not 7
    read = read_columns(table, wanted.selection(by, as_text=as_text, keep_missing=True))
    block = read.whole()
    named, labels = ~np.isnan(block[-1]), np.full(block.shape[1], _NO_GROUP)
    if not named.any():
        raise InputError(f"column {by!r} names no group")
    if words := list(read.account.tallies[-1].words):
        groups, places = np.unique(_as_numbers(words), return_inverse=True)
        labels[named] = places[block[-1][named].astype(np.int64)]
    else:
        groups, labels[named] = _distinct(block[-1][named])
        if np.abs(groups).max() >= EXACT_INTEGERS and not exact:
            return _read_labelled(table, wanted, by, exact=True)
        groups = groups.astype(np.int64) if (groups % 1 == 0).all() else groups
    return block, read.account, groups, labels


def _without_footer(
    groups: Any, labels: Integers, complete: Any, account: Account
) -> tuple[Any, Integers]:
    """Words below the last complete row name no group."""
    above = np.isin(np.arange(len(groups)), labels[: len(labels) - complete[::-1].argmax()])
    if not above.all():
        words = checks.listing(map(repr, groups[~above].tolist()))
        account.notes.append(f"Not taken for a group, as no complete row follows: {words}.")
    named = (labels != _NO_GROUP) & above[labels]
    return groups[above], np.where(named, (above.cumsum() - 1)[labels], _NO_GROUP)


def _distinct(labels: Vector) -> tuple[Any, Any]:
    """As `np.unique` with its inverse. Only the first row of each run needs sorting."""
    firsts = np.append(0, np.flatnonzero(labels[1:] != labels[:-1]) + 1)
    groups, places = np.unique(labels[firsts], return_inverse=True)
    return groups, places.repeat(np.diff(firsts, append=len(labels)))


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
