"""The columns that a model needs, as one source of blocks or sorted into groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.fit.blocks import Source
from thalweg.fit.curves.models.model import CurveModel, Weighting
from thalweg.native.structs import Integers, Matrix, Vector
from thalweg.tables.columns import Account, read_columns
from thalweg.tables.report import Report
from thalweg.tables.table import EXACT_INTEGERS, LeftOut, Selection, Table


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

    def counted(self, rows: Readings) -> Readings:
        """Without the rows of no weight."""
        weighted = self.model.noise.weighting is Weighting.WEIGHTS
        return rows.take(rows.columns[-1] != 0) if weighted and not rows.columns[-1].all() else rows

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
    return _not_empty(source), report


def _not_empty(source: Source) -> Source:
    if not source.rows:
        raise InputError("no row can be used: every weight is zero")
    return source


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
    return _not_empty(source), report


def _of_partition(part: tuple[Matrix, Account], wanted: Wanted, levels: list[str]) -> Readings:
    """Each partition has its own codes for the clusters' names."""
    rows, tally = wanted.readings(part[0]), part[1].tallies[-1]
    if rows.clusters is None or not tally.words:
        return rows
    return Readings(rows.columns, tally.places_among(levels, rows.clusters))


def read_groups(
    table: Table, wanted: Wanted, by: str, *, exact: bool = False
) -> tuple[Any, Integers, Readings, Report]:
    """The groups in sorted order, their sizes, and the columns in that order."""
    as_text = [] if table.holds_numbers(by) and not exact else [by]  # 007 is not 7
    read = read_columns(table, wanted.selection(by, as_text=as_text, keep_missing=True))
    account = read.account
    *columns, labels = block = read.whole()
    named = ~np.isnan(labels)
    if not named.any():
        raise InputError(f"column {by!r} names no group")
    if words := list(account.tallies[-1].words):
        groups, places = np.unique(_as_numbers(words), return_inverse=True)
        labels = places[labels[named].astype(np.int64)]
    else:
        groups, labels = _distinct(labels[named])
        if np.abs(groups).max() >= EXACT_INTEGERS and not exact:
            return read_groups(table, wanted, by, exact=True)
        groups = groups.astype(np.int64) if (groups % 1 == 0).all() else groups
    complete: Any = ~np.isnan(block).any(axis=0)
    rows = wanted.readings(columns)
    if not complete.all():
        groups, labels = _without_footer(groups, labels, complete[named], account)
        rows = rows.take(complete)
    account.left_out[LeftOut.MISSING], account.rows = account.rows - len(rows), len(rows)
    account.refuse_empty()
    wanted.check(Source.of([rows]), report := account.report())
    if (counted := wanted.counted(rows)) is not rows:
        rows, labels = _not_empty(Source.of([counted]))[0], labels[rows.columns[-1] != 0]
    if (labels[1:] < labels[:-1]).any():
        rows, labels = rows.take(order := labels.argsort(kind="stable")), labels[order]
    sizes = np.bincount(labels, minlength=len(groups))
    return groups, sizes, rows.in_order(labels) if wanted.model.rowwise else rows, report


def read_series(table: Table, wanted: Wanted, by: str | None) -> Iterator[tuple[Matrix, Any]]:
    """Each group's rows with their gaps, in the table's order, and which of them are fitted."""
    named = [by] if by else []
    as_text = [name for name in named if not table.holds_numbers(name)]
    block = read_columns(
        table, wanted.selection(*named, as_text=as_text, keep_missing=True)
    ).whole()
    used = ~np.isnan(block).any(axis=0)
    if wanted.model.noise.weighting is Weighting.WEIGHTS:
        used &= block[len(wanted.numbers) - 1] != 0
    labels = block[-1] if by else np.zeros(len(used))
    for label in np.unique(labels[~used & ~np.isnan(labels)]):
        yield block[:, labels == label], used[labels == label]


def _without_footer(
    groups: Any, labels: Integers, complete: Any, account: Account
) -> tuple[Any, Integers]:
    """The groups, and the labels of the complete rows. Words below the last of those name none."""
    above = np.bincount(labels[: len(labels) - complete[::-1].argmax()], minlength=len(groups)) > 0
    if not above.all():
        words = checks.listing(map(repr, groups[~above].tolist()))
        account.notes.append(f"Not taken for a group, as no complete row follows: {words}.")
    return groups[above], (above.cumsum() - 1)[labels[complete]]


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
