"""One fit of many rows, wherever they are: a start from a sample, then a pass for each step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.curves import marquardt
from thalweg.curves.fitter import (
    RIVAL_RSS,
    SEARCHED,
    Setup,
    fit_one,
    fit_ranges,
    fits_of,
    store_fit,
)
from thalweg.curves.linearise import Slab, linearise_slab, rows_for
from thalweg.curves.model import compiled_model
from thalweg.fitting.blocks import Source
from thalweg.fitting.loss import stacked
from thalweg.native.structs import Integers, Matrix, Vector
from thalweg.native.threads import spread

SAMPLE = 2_000  # rows
MANY = 2 * SAMPLE
_SLAB = 1 << 17


def triangles(
    source: Source, setup: Setup, θ: Vector, *, constant: bool = False
) -> tuple[Matrix, Matrix]:
    """The triangle of all rows at θ, and on request that of a constant model."""
    parts = [
        part for block in source.map(_of_block, setup.model.key, θ, constant) for part in block
    ]
    if not all(np.isfinite(part[0]).all() for part in parts):
        parts = [(np.full_like(parts[0][0], np.nan), part[1]) for part in parts]
    with np.errstate(all="ignore"):
        return _merged([part[0] for part in parts]), _merged([part[1] for part in parts])


def _merged(parts: list[Matrix]) -> Matrix:
    return (
        parts[0]
        if len(parts) == 1 or not parts[0].size
        else stacked(parts[0], np.vstack(parts[1:]))
    )


def _of_block(
    columns: Sequence[Vector], key: tuple[Any, ...], θ: Vector, constant: bool
) -> list[tuple[Matrix, Matrix]]:
    program, count = compiled_model(*key).program, len(columns[0])

    def slab(start: int) -> tuple[Matrix, Matrix]:
        rows = rows_for(program, columns, len(θ))
        rows.start, rows.stop = start, min(start + _SLAB, count)
        job = Slab(
            rows=rows, θ=θ, triangle=np.empty((len(θ) + 1,) * 2), spread=np.empty((2 * constant, 2))
        )
        linearise_slab(job)
        return job.triangle, job.spread

    program.ready(count)
    return [slab(0)] if count <= _SLAB else spread(slab, range(0, count, _SLAB))


def sample_of(source: Source) -> list[Vector]:
    return list(np.hstack(list(source.map(_rows_of, SAMPLE / source.rows))))


def _rows_of(columns: Sequence[Vector], share: float) -> Matrix:
    count = min(int(share * len(columns[0])) + 1, len(columns[0]))
    rows = (np.arange(count) + np.random.default_rng(0).random(count)) * (len(columns[0]) / count)
    return np.array([column[rows.astype(np.int64)] for column in columns])


def fit_large(source: Source, setup: Setup) -> Matrix:
    """One row of results, as `fit_ranges` gives."""
    sample = sample_of(source)
    rough = fit_one(setup, sample)
    results = finish(source, setup, sample, rough[0, : len(setup.start)])
    results[0, SEARCHED], results[0, RIVAL_RSS] = rough[0, SEARCHED], np.inf
    return results


def fit_groups(setup: Setup, columns: Sequence[Vector], sizes: Integers) -> Matrix:
    """A row of results for each run of rows. Small groups share compiled calls."""
    edges, small = np.append(0, sizes.cumsum()), np.flatnonzero(sizes <= MANY)
    results = fit_ranges(setup, columns, edges, small) if len(small) else setup.results(len(sizes))
    for index in np.flatnonzero(sizes > MANY):
        rows = [column[edges[index] : edges[index + 1]] for column in columns]
        results[index] = fit_large(Source([rows].__getitem__, [len(rows[0])]), setup)[0]
    return results


def finish(
    source: Source, setup: Setup, sample: Sequence[Vector], θ: Vector, *, as_it_is: bool = False
) -> Matrix:
    """Levenberg-Marquardt on all rows from θ, or only the error bars of θ `as_it_is`."""
    results = setup.results(1)
    fits = fits_of(setup, sample, np.zeros(2, np.int64), np.zeros(1, np.int64), results)
    lm = fits.lm
    lm.trial[:], lm.nit, lm.damping = θ, -1, 1e-8
    lm.tried[:], lm.spread[:] = triangles(source, setup, lm.trial, constant=True)
    while marquardt.advance_once(lm) and lm.ending == marquardt.GOING and not as_it_is:
        lm.tried[:] = triangles(source, setup, lm.trial)[0]
    if as_it_is and lm.ending != marquardt.UNDEFINED:
        lm.ending = marquardt.FITTED
    store_fit(fits)
    return results
