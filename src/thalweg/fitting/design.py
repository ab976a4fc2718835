"""From a table to the blocks of a regression."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.fitting.blocks import Block, Source
from thalweg.native.structs import Matrix, Vector
from thalweg.tables import cells
from thalweg.tables.columns import Account, read_columns
from thalweg.tables.report import Report
from thalweg.tables.spool import Spool
from thalweg.tables.table import Options, Selection, Sought, Table, position
from thalweg.tables.tally import Tally

_MOST_DENSE_DUMMIES = 64


@dataclass(frozen=True)
class Request:
    """Which columns of a table play which part."""

    target: str
    features: Sequence[str] | None
    weights: str | None
    categorical: Sequence[str]
    logistic: bool
    options: Options

    @property
    def sought(self) -> Sought:
        weights = [] if self.weights is None else [self.weights]
        return Sought([self.target, *(self.features or ()), *weights, *self.categorical])

    def selection(self, table: Table) -> Selection:
        """The columns to read: the features, the target, then any weights."""
        others = [self.target] + ([] if self.weights is None else [self.weights])
        taken = [position(table.names, name) for name in others]
        features = self.features
        if features is None:
            features = [
                name
                for at, name in enumerate(table.names)
                if name and at not in taken and name not in table.index
            ]
        names = [*features, *others]
        places = [position(table.names, name) for name in names]
        if len(set(places)) < len(places):
            raise InputError(
                "a column is used twice; features must not repeat or include the target"
            )
        listed = {position(table.names, name) for name in self.categorical}
        as_text = [name for name, at in zip(names, places, strict=True) if at in listed]
        return Selection(names, as_text, numeric=others[self.logistic :])


@dataclass(frozen=True)
class Design:
    """How features become columns of X. A feature with `levels` has one for each but the first."""

    features: list[str]
    levels: dict[str, list[str]] = field(default_factory=dict)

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
    if unseen := [word for word in sorted(tally.used) if word not in place]:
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
    report: Report = field(default_factory=Report)
    rounding: float = 1e-13


def design_of(request: Request, selection: Selection, account: Account) -> Design:
    account.refuse_empty()
    features = account.tallies[: selection.names.index(request.target)]
    levels = {tally.name: tally.levels() for tally in features if tally.texts}
    for tally in features:
        if not tally.texts or tally.name in selection.as_text or tally.declared:
            continue
        name, words = tally.name, levels[tally.name]
        mend = "leave it out with features= (--features), or list it in categorical="
        if kind := cells.disguise(words[:1000]):
            raise InputError(f"column {name!r}, with {words[0]!r}, holds {kind}. Or {mend}")
        if len(words) == account.rows > 2:
            raise InputError(
                f"column {name!r} is text that differs in every row, like an id; {mend}"
            )
    return Design([tally.name for tally in features], levels)


def two_classes(values: Sequence[Any], name: str) -> tuple[Any, Any]:
    if len(values) != 2:
        found = checks.listing(map(repr, values[:4])) + ", ..." * (len(values) > 4)
        raise InputError(f"a logistic target needs exactly two values, but {name} has {found}")
    return values[0], values[1]


def classes_of(target: Tally, values: Iterable[list[Any]]) -> tuple[Any, Any]:
    """A logistic target's two values. `values` has the first few numbers of each block."""
    found = target.levels() if target.texts else sorted({v for some in values for v in some})
    return two_classes(found, repr(target.name))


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


def from_table(table: Table, request: Request) -> Prepared:
    selection = request.selection(table)
    columns = read_columns(table, selection)
    spool, tallies = columns.spool, columns.account.tallies
    design, classes = design_of(request, selection, columns.account), None
    if request.logistic:
        at = len(design.features)
        classes = classes_of(tallies[at], (distinct(block[at])[:5] for (block,) in spool))
    sizes = [block.shape[1] for (block,) in spool]
    source = Source(lambda index: block_of(spool[index][0], tallies, design, classes), sizes)
    if design.levels:
        source = _stored(source, in_memory=table.in_memory)
    return Prepared(source, design, request.target, classes, columns.account.report())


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
