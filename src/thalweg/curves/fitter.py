"""Whole fits in one compiled call: one for each range of rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from thalweg.curves import marquardt
from thalweg.curves.linearise import Rows, linearise, rows_for
from thalweg.curves.marquardt import FITTED, Marquardt, conclude, descend
from thalweg.curves.model import Model
from thalweg.curves.scales import pools
from thalweg.curves.search import Search, find_start
from thalweg.native.kernels import Kernel, compiled
from thalweg.native.structs import Integers, Matrix, Vector, struct
from thalweg.native.threads import spread
from thalweg.native.vectors import assign

# After a fit's parameters, its row holds those of its rival, its inverse, and then these.
RSS, TSS, RIVAL_RSS, ENDING, STEPS, SEARCHED = range(-6, 0)
_ROWS_PER_CALL = 20_000


@dataclass(frozen=True)
class Setup:
    model: Model
    start: Vector  # NaN where none was given
    lower: Vector
    upper: Vector
    maxiter: int

    @property
    def nonlinear(self) -> bool:
        return not all(self.model.linear)

    def marquardt(self) -> Marquardt:
        count = len(self.start)
        θ, trial, scale, step = np.zeros((4, count))
        triangle, tried, damped, block = np.zeros((4, count + 1, count + 1))
        return Marquardt(
            lower=self.lower,
            upper=self.upper,
            θ=θ,
            triangle=triangle,
            trial=trial,
            tried=tried,
            spread=np.zeros((2, 2)),
            scale=scale,
            step=step,
            held=np.empty(count, np.int64),
            damped=damped,
            block=block,
            maxiter=self.maxiter,
        )

    def results(self, fits: int) -> Matrix:
        return np.zeros((fits, len(self.start) * (len(self.start) + 2) + 6))


@struct
class Fits:
    lm: Marquardt
    rows: Rows
    given: Vector
    nonlinear: bool
    edges: Integers  # of the ranges of rows
    which: Integers  # the ranges to fit
    results: Matrix
    inverse: Matrix  # scratch


@struct
class Searches:
    fits: Fits
    search: Search


@compiled
def _prepare(fits: Fits, index: int) -> None:
    fits.rows.start, fits.rows.stop = fits.edges[index], fits.edges[index + 1]
    assign(fits.lm.trial, 1.0, fits.given)
    linearise(fits.rows, fits.given, fits.lm.tried, fits.lm.spread)


@compiled
def _store(fits: Fits, index: int) -> None:
    lm, row, count = fits.lm, fits.results[index], len(fits.given)
    row[ENDING] = conclude(lm, fits.nonlinear, fits.inverse)
    row[RSS], row[TSS], row[STEPS], row[RIVAL_RSS] = lm.rss, lm.spread[1, 1] ** 2, lm.nit, math.inf
    assign(row[:count], 1.0, lm.θ)
    for j in range(count):
        assign(row[(2 + j) * count : (3 + j) * count], 1.0, fits.inverse[j])


@Kernel
def _from_start(fits: Fits) -> None:
    for index in fits.which:
        _prepare(fits, index)
        marquardt.begin(fits.lm)
        marquardt.advance(fits.lm)
        marquardt.go_on(fits.lm, fits.rows)
        _store(fits, index)


@Kernel
def store_fit(fits: Fits) -> None:
    _store(fits, 0)


@Kernel
def _by_search(job: Searches) -> None:
    """A fit that is already there gives way only to a clearly better one."""
    fits, search, count = job.fits, job.search, len(job.fits.given)
    for index in fits.which:
        _prepare(fits, index)
        find_start(search, fits.lm, fits.rows, fits.given)
        assign(fits.lm.trial, 1.0, search.best)
        descend(fits.lm, fits.rows)
        row = fits.results[index]
        needed = (1 - 1e-6) * row[RSS] - 1e-24 * row[TSS]
        if not row[ENDING] or (math.isfinite(fits.lm.rss) and not fits.lm.rss >= needed):
            _store(fits, index)
            row[RIVAL_RSS], row[SEARCHED] = search.rival_rss, 1
            assign(row[count : 2 * count], 1.0, search.rival)


def fits_of(
    setup: Setup, columns: Sequence[Vector], edges: Integers, which: Integers, results: Matrix
) -> Fits:
    count = len(setup.start)
    return Fits(
        lm=setup.marquardt(),
        rows=rows_for(setup.model.program, columns, count),
        given=setup.start,
        nonlinear=setup.nonlinear,
        edges=edges,
        which=which,
        results=results,
        inverse=np.empty((count, count)),
    )


def fit_ranges(
    setup: Setup, columns: Sequence[Vector], edges: Integers, only: Integers | None = None
) -> Matrix:
    """A row of results for each range. Where a given start ends badly, a better one is sought."""
    results = setup.results(len(edges) - 1)
    every = np.arange(len(results)) if only is None else only
    typical = _typical_size(edges, every)
    missing = np.isnan(setup.start)
    if not missing.any():
        _in_parts(
            lambda which: _from_start(fits_of(setup, columns, edges, which, results)),
            every,
            typical,
        )
    elif not missing.all():
        _search(setup, columns, edges, every, results, missing)
    if setup.nonlinear or missing.all():
        doubtful = every[is_doubtful(results)[every]]
        if len(doubtful):
            _search(setup, columns, edges, doubtful, results, missing | True)
    return results


def fit_one(setup: Setup, columns: Sequence[Vector]) -> Matrix:
    """One row of results, for all the rows together."""
    return fit_ranges(setup, columns, np.array([0, len(columns[0])]))


def _typical_size(edges: Integers, which: Integers) -> int:
    return int((edges[which + 1] - edges[which]).sum()) // len(which) + 1


def is_doubtful(results: Matrix) -> NDArray[np.bool_]:
    return np.asarray((results[:, ENDING] != FITTED) | (2 * results[:, RSS] > results[:, TSS]))


def _search(
    setup: Setup,
    columns: Sequence[Vector],
    edges: Integers,
    which: Integers,
    results: Matrix,
    sought: NDArray[np.bool_],
) -> None:
    typical = _typical_size(edges, which)
    free, linear = setup.lower < setup.upper, np.array(setup.model.linear)
    tried = sought & free & ~linear
    table, tries = (
        pools(setup.model, columns, setup.lower, setup.upper, typical)
        if tried.any()
        else (np.ones((1, 1)), [0])
    )
    alone, unknown = len(edges) == 2, int(tried.sum())
    given = np.clip(np.nan_to_num(setup.start, nan=1.0), setup.lower, setup.upper)
    abandoned = np.zeros(1, np.int64)

    def work(part: Integers) -> None:
        point, best, rival = np.empty((3, len(given)))
        search = Search(
            pools=table,
            tries=np.where(tried, tries, 0),
            linear=(linear & free).astype(np.int64),
            point=point,
            best=best,
            rival=rival,
            repeats=(4 + 2 * unknown) if alone else 1 + unknown,
            rounds=(20 + 20 * unknown) if alone else 8 + 8 * unknown,
            abandoned=abandoned,
        )
        fits = fits_of(setup, columns, edges, part, results)
        fits.given = given
        _by_search(Searches(fits=fits, search=search))

    setup.model.program.ready(1000 * typical * len(which) * unknown)
    cost = 20 * typical * max(unknown, 1) ** 2
    _in_parts(work, which, cost, abandon=lambda: abandoned.fill(1))


def _in_parts(
    work: Callable[[Integers], object],
    which: Integers,
    cost: int,
    abandon: Callable[[], None] = lambda: None,
) -> None:
    """All but brief jobs run in other threads, so that this one hears Ctrl-C."""
    if parts := min(len(which) * cost // _ROWS_PER_CALL, len(which)):
        spread(work, np.array_split(which, parts), abandon)
    else:
        work(which)
