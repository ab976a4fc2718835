"""Chooses the rows for each stage of a fit, and calls on the search where it is needed."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg.fit.blocks import Source
from thalweg.fit.curves.data import Readings
from thalweg.fit.curves.fitter import (
    Fitter,
    Outcomes,
    Setup,
    as_it_stands,
    fitter,
    from_start,
    onward,
    outcomes,
)
from thalweg.fit.curves.models.model import CurveModel
from thalweg.fit.curves.passes import Hook, Loss
from thalweg.native.kernels import Kernel
from thalweg.native.structs import Integers, Matrix, Vector
from thalweg.native.threads import spread

_SAMPLE, _SEARCHED = 2_000, 1 << 18  # rows at hand: for a given start, and for a search
_ROWS_PER_CALL = 20_000  # so that Ctrl-C is heard
_OF_A_GROUP = 1 / 3  # of a lone fit's effort
_ONE_RANGE = np.empty(0, np.int64)
_FIELDS: Sequence[str] = Outcomes.kinds  # type: ignore[attr-defined]
_spare: dict[tuple[CurveModel, int], Fitter] = {}  # making one takes as long as a small fit

ByRow = Callable[[CurveModel, Sequence[Vector], Any, Any], Any]  # takes columns, θ and a scale


@dataclass
class Found:
    """Outcomes, and what a search has to say about some of them."""

    outcomes: Outcomes
    searched: dict[int, bool] = field(default_factory=dict)  # whether it beat the given start
    rivals: dict[int, Vector | None] = field(default_factory=dict)
    strides: Any = 0.0  # by which it scanned for the places of steps
    on_edge: Collection[int] = ()  # fits whose mean touches an end of the family's range

    @classmethod
    def at(cls, θ: Matrix, scale: Any = 0.0, strides: Any = 0.0) -> Found:
        """Fits that are yet to be made, from these points."""
        found = outcomes(*θ.shape)
        for name in ("twin", "inverses", "rss", "pearson", "null", "pattern"):
            getattr(found, name).fill(np.nan)
        found.θ[:], found.scale[:] = θ, scale
        return cls(found, strides=strides)

    def adopt(self, which: Any, other: Found, theirs: Any) -> None:
        """Put some of another's fits in these places."""
        for name in _FIELDS:
            own, given = (
                getattr(o, name).reshape(len(o.rss), -1) for o in (self.outcomes, other.outcomes)
            )
            own[which] = given[theirs]

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = {name: getattr(self.outcomes, name) for name in _FIELDS}
        return _restored, (arrays, self.searched, self.rivals, self.strides, self.on_edge)


def _restored(arrays: dict[str, Any], *rest: Any) -> Found:
    return Found(Outcomes(**arrays), *rest)


class Lone:
    """The rows of one fit. `Groups` has the same methods, for many."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @property
    def sizes(self) -> Integers:
        return np.array([self.source.rows])

    def own(self, index: int) -> Source:
        return self.source

    def pooled(self, values: Any) -> Any:
        """For each fit, the sum over those that stand or fall with it."""
        return values

    def at_hand(self, model: CurveModel, size: int = _SEARCHED) -> Readings:
        if not model.rowwise:
            return self.source[0]  # type: ignore[no-any-return]
        many = self.source.rows > 2 * size
        rows: Readings = self.source.sample(size if many else self.source.rows)
        return rows.in_order()

    def of(self, rows: Readings) -> Lone:
        """The same fits, with other columns for the rows at hand."""
        return Lone(Source.of([rows]))

    def total(self, by_row: ByRow, model: CurveModel, θ: Matrix, scale: Vector) -> Matrix:
        """For each quantity, its sum in each fit."""
        return np.sum([*self.source.map(_total, by_row, model, θ[0], scale[0])], axis=0)[:, None]

    def least_squares(self, setup: Setup) -> Found:
        found = Found(outcomes(1, len(setup.start)))
        if setup.started:
            self._run(setup, _SAMPLE, found, lambda job, _: from_start(job))
        if _needs_search(setup, found.outcomes.doubtful.item() > 0):
            self._run(
                setup, _SEARCHED, found, lambda job, rows: _search(setup, job, rows, found, [0])
            )
        return found

    def onward(self, setup: Setup, found: Found) -> Found:
        """From where they are, to the nearest minima."""
        self._run(setup, _SAMPLE, found, lambda job, _: onward(job))
        return found

    def as_it_stands(self, setup: Setup, found: Found) -> Found:
        """The outcome of one fit, at a point that another method has found."""
        self._run(setup, _SAMPLE, found, lambda job, _: as_it_stands(job))
        return found

    def _run(
        self, setup: Setup, size: int, found: Found, work: Callable[[Fitter, Readings], Any]
    ) -> None:
        """Do the work with some rows at hand, and the others within reach."""
        rows, total, hook = self.at_hand(setup.model, size), self.source.rows, None
        job = fitter(
            setup, rows, found.outcomes, _ONE_RANGE, total, _spare.pop((setup.model, total), None)
        )
        if setup.model.has_jumps:
            job.strides[:] = found.strides
        if len(rows) < total:
            loss = Loss(self.source, setup.model, found.outcomes.scale[0])
            job.lm.elsewhere = (hook := Hook(loss.sums, len(setup.start), total)).elsewhere
        work(job, rows)
        setup.model.reraise()
        if hook:
            hook.reraise()
        if total <= _SAMPLE and setup.model.rowwise:
            _spare.clear()
            _spare[setup.model, total] = job


def _total(block: Readings, by_row: ByRow, model: CurveModel, θ: Vector, scale: float) -> Any:
    parts = (block.take(rows).columns for rows in model.stretches(len(block)))
    return sum(np.sum(by_row(model, columns, θ, scale), axis=1) for columns in parts)


class Groups(Lone):
    """Rows in memory, sorted into groups. Small groups share compiled calls, and threads."""

    def __init__(self, rows: Readings, sizes: Integers) -> None:
        self.rows, self._sizes, self.edges = rows, sizes, np.append(0, sizes.cumsum())
        self.source = Source.of([rows])

    @property
    def sizes(self) -> Integers:
        return self._sizes

    def own(self, index: int) -> Source:
        return Source.of([self.rows.take(slice(self.edges[index], self.edges[index + 1]))])

    def at_hand(self, model: CurveModel, size: int = 0) -> Readings:
        return self.rows

    def of(self, rows: Readings) -> Groups:
        return Groups(rows, self.sizes)

    def total(self, by_row: ByRow, model: CurveModel, θ: Matrix, scale: Vector) -> Matrix:
        used = np.flatnonzero(self.sizes).tolist()
        if model.rowwise:
            owners = np.repeat(np.arange(len(θ)), self.sizes)
            values = by_row(model, self.rows.columns, θ.T[:, owners], scale[owners])
        else:
            values = np.hstack(
                [by_row(model, self.own(i)[0].columns, θ[i], scale[i]) for i in used]
            )
        totals = np.zeros((len(values), len(θ)))
        totals[:, used] = np.add.reduceat(values, self.edges[used], axis=1)
        return totals

    def least_squares(self, setup: Setup) -> Found:
        found = Found.at(np.full((len(self.sizes), len(setup.start)), np.nan))
        small, abandoned = (self.sizes > 0) & (self.sizes <= 2 * _SAMPLE), list[bool]()
        if setup.started:
            self._in_runs(from_start, setup, found, np.flatnonzero(small))

        def search(job: Fitter, part: Integers) -> None:
            _search(setup, job, self.rows, found, part.tolist(), abandoned)

        sought = np.flatnonzero(small & _needs_search(setup, found.outcomes.doubtful > 0))
        self._in_parts(search, setup, found, sought, 50, lambda: abandoned.append(True))
        for index in np.flatnonzero(self.sizes > 2 * _SAMPLE).tolist():
            found.adopt(index, alone := Lone(self.own(index)).least_squares(setup), 0)
            found.searched[index], found.strides = alone.searched.get(0, False), alone.strides
        return found

    def onward(self, setup: Setup, found: Found) -> Found:
        self._in_runs(onward, setup, found, np.flatnonzero(self.sizes))
        return found

    def _in_runs(self, kernel: Kernel, setup: Setup, found: Found, which: Integers) -> None:
        def work(job: Fitter, part: Integers) -> None:
            job.strides[:] = found.strides
            for run in np.split(part, np.flatnonzero(np.diff(part) > 1) + 1):
                kernel(job, int(run[0]), len(run))
                setup.model.reraise()

        self._in_parts(work, setup, found, which, 1, lambda: None)

    def _in_parts(
        self, work: Any, setup: Setup, found: Found, which: Integers, cost: int, abandon: Any
    ) -> None:
        def one(part: Integers) -> None:
            most = int(self.sizes[which].max())
            work(fitter(setup, self.rows, found.outcomes, self.edges, most), part)

        parts = min(int(self.sizes[which].sum()) * cost // _ROWS_PER_CALL + 1, len(which))
        if parts > 1 and setup.model.rowwise:  # the user's own code is never run in threads
            spread(one, np.array_split(which, parts), abandon)
        elif parts:
            one(which)


def _needs_search(setup: Setup, doubtful: Any) -> Any:
    """For one fit, or for each of an array of them."""
    model = setup.model
    wanted = doubtful | (model.has_jumps or not setup.started)
    if not (model.rowwise and (setup.maxiter != 0 or not setup.started)) or wanted is False:
        return False
    return wanted & (not setup.started or (setup.lower < setup.upper)[model.linear == 0].any())


def _search(
    setup: Setup, job: Fitter, rows: Readings, found: Found, which: Any, abandoned: Any = ()
) -> None:
    from thalweg.fit.curves.starts.search import Searcher

    searcher = Searcher(setup, rows, job, _OF_A_GROUP if len(job.edges) else 1.0)
    for index in which:
        searcher.go(index, abandoned)
        found.searched[index] = searcher.left_the_start()
        found.rivals[index], found.strides = searcher.rival(), job.strides.copy()
