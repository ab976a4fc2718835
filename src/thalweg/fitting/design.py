"""From a table to the blocks of a regression."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.fitting.blocks import Block, Source
from thalweg.native.structs import Matrix, Vector
from thalweg.tables import cells
from thalweg.tables.columns import Columns, Tally, open_table, read_columns, refuse_empty
from thalweg.tables.spool import Spool
from thalweg.tables.table import position

_MOST_DENSE_DUMMIES = 64


@dataclass(frozen=True)
class Request:
    """Which columns of a table play which part."""

    target: str
    features: Sequence[str] | None
    weights: str | None
    categorical: Sequence[str]
    logistic: bool
    decimal: str | None

    def open(self, data: Any) -> Any:
        return open_table(data, [self.target, *(self.features or ())], self.decimal)

    def chosen(self, available: Sequence[str]) -> list[str]:
        """The columns to read: the features, the target, then any weights."""
        others = [self.target] + [self.weights] * (self.weights is not None)
        features = self.features
        if features is None:
            features = [name for name in available if name and name not in others]
        names = [*features, *others]
        for name in (*names, *self.categorical):
            position(available, name)
        if len(set(names)) < len(names):
            raise InputError(
                "a column is used twice; features must not repeat or include the target"
            )
        return names  # type: ignore[return-value]

    def read(self, table: Any, names: Sequence[str]) -> Columns:
        numeric = [self.weights or ""] + [self.target] * (not self.logistic)
        return read_columns(table, names, as_text=self.categorical, numeric=numeric)


@dataclass(frozen=True)
class Design:
    """How features become columns of X. A feature with `levels` has one for each but the first."""

    features: list[str]
    levels: dict[str, list[str]] = field(default_factory=dict)
    decimal: str | None = None

    @property
    def names(self) -> list[str]:
        return [
            name
            for f in self.features
            for name in (
                [f"{f}[{level}]" for level in self.levels[f][1:]] if f in self.levels else [f]
            )
        ]

    def matrix(self, block: Matrix, tallies: Sequence[Tally]) -> Any:
        """X for a block of `read_columns`: dense, or sparse if there are many levels."""
        if not self.levels:
            return block[: len(self.features)].T
        from scipy.sparse import csr_array

        count, rows, at = len(self.features), block.shape[1], 0
        places, values = np.empty((count, rows), np.int32), block[:count].copy()
        for j, (name, tally) in enumerate(zip(self.features, tallies, strict=False)):
            if name in self.levels:
                level = level_numbers(tally, self.levels[name], block[j])
                places[j] = np.maximum(at + level - 1, 0)
                values[j] = np.where(level < 0, np.nan, level > 0)
                at += len(self.levels[name]) - 1
            else:
                places[j] = at
                at += 1
        starts = count * np.arange(rows + 1)
        x = csr_array((values.T.ravel(), places.T.ravel(), starts), (rows, max(at, 1)))
        if at - count <= _MOST_DENSE_DUMMIES:
            return x.toarray()[:, :at]
        x.eliminate_zeros()
        return x


def level_numbers(tally: Tally, levels: Sequence[str], codes: Vector) -> Any:
    """Each code's place among `levels`, or -1 where it is missing."""
    place = {level: index for index, level in enumerate(levels)}
    if unseen := [word for word in tally.levels() if word not in place]:
        raise InputError(
            f"column {tally.name!r} holds {checks.listing(map(repr, unseen))}, which the fit never"
            f" saw; its levels are {checks.listing(map(repr, levels))}"
        )
    table = np.array([place.get(word, -1) for word in tally.words] + [-1])
    return table[np.where(np.isnan(codes), -1, codes).astype(np.int64)]


@dataclass
class Prepared:
    source: Source
    design: Design
    target: str = "y"
    classes: tuple[Any, Any] | None = None
    dropped: int = 0
    rounding: float = 1e-13


def design_of(
    request: Request, names: Sequence[str], levels: dict[str, list[str]], rows: int
) -> Design:
    features = list(names[: names.index(request.target)])
    levels = {name: levels[name] for name in features if name in levels}
    for name, words in levels.items():
        mend = "leave it out with features= (--features), or list it in categorical="
        if name in request.categorical:
            continue
        if kind := cells.disguise(words[:1000]):
            raise InputError(
                f"column {name!r} holds {kind}, such as {words[0]!r}; make it plain numbers, {mend}"
            )
        if len(words) == rows > 2:
            raise InputError(
                f"column {name!r} is text that differs in every row, like an id; {mend}"
            )
    return Design(features, levels, request.decimal)


def two_classes(values: Sequence[Any], name: str) -> tuple[Any, Any]:
    if len(values) != 2:
        found = checks.listing(map(repr, values[:4])) + ", ..." * (len(values) > 4)
        raise InputError(f"a logistic target needs exactly two values, but {name} has {found}")
    return values[0], values[1]


def target_values(columns: Columns, index: int) -> list[Any]:
    """A logistic target's values in sorted order: all, or enough to show that they are many."""
    if columns.tallies[index].texts:
        return columns.tallies[index].levels()
    return sorted({v for (block,) in columns.spool for v in distinct(block[index])[:5]})


def distinct(y: Any) -> list[Any]:
    if (
        y.dtype.kind in "biuf"
        and len(y)
        and ((y == (low := y.min())) | (y == (high := y.max()))).all()
    ):
        return sorted({low.item(), high.item()})  # sooner than sorting
    return list(np.unique(y).tolist())


def block_of(block: Matrix, tallies: Sequence[Tally], design: Design, classes: Any) -> Block:
    count = len(design.features)
    y, weights = block[count], block[count + 1] if len(block) > count + 1 else None
    if classes:
        y = (
            y == (tallies[count].words.get(classes[1]) if tallies[count].texts else classes[1])
        ).astype(float)
    return Block(design.matrix(block, tallies), y, checked_weights(weights))


def checked_weights(weights: Any) -> Any:
    if weights is not None and not (
        weights.min(initial=0) >= 0 and weights.max(initial=0) < np.inf
    ):
        raise InputError("weights must be finite and not negative")
    return weights


def from_table(data: Any, request: Request) -> Prepared:
    table = request.open(data)
    names = request.chosen(table.names)
    columns = request.read(table, names)
    refuse_empty(columns.tallies, columns.rows, columns.dropped)
    design = design_of(
        request, names, {t.name: t.levels() for t in columns.tallies if t.texts}, columns.rows
    )
    classes = None
    if request.logistic:
        classes = two_classes(target_values(columns, len(design.features)), repr(request.target))
    spool, tallies = columns.spool, columns.tallies
    sizes = [block.shape[1] for (block,) in spool]
    source = Source(lambda index: block_of(spool[index][0], tallies, design, classes), sizes)
    if design.levels:
        source = _stored(source, in_memory=table.in_memory)
    return Prepared(source, design, request.target, classes, columns.dropped)


def _stored(source: Source, *, in_memory: bool) -> Source:
    """Blocks that take work to make, made once."""
    spool, width = Spool(in_memory=in_memory), 0
    for block in source:
        x, width = block.x, block.x.shape[1]
        weights = block.y[:0] if block.weights is None else block.weights.copy()
        spool.append(
            block.y.copy(), weights, *((x.data, x.indices, x.indptr) if block.sparse else (x,))
        )

    def read(index: int) -> Block:
        y, weights, *x = spool[index]
        if len(x) > 1:
            from scipy.sparse import csr_array

            x = [csr_array(tuple(x), (len(y), width))]
        return Block(x[0], y, weights if len(weights) else None)

    return Source(read, source.sizes)
