"""Fisher's scoring to the nearest minimum, under the families that need more than one descent.

Those have a scale: Huber's own, the width over which a typed loss's corners are rounded, or the
height of a barrier that keeps a mean inside its range.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from thalweg.fit.convergence import ROUNDING, TINY
from thalweg.fit.curves.fitter import Setup
from thalweg.fit.curves.marquardt import Ending
from thalweg.fit.curves.models.model import CurveModel, Weighting
from thalweg.fit.curves.solver import Found, Lone
from thalweg.fit.families import HUBER, HUBER_EPSILON
from thalweg.fit.inverse import lengths
from thalweg.native.structs import Vector

_SCALE_ROUNDS, _SETTLED, _ROUGHLY = 200, 1e-9, 0.1
_SHARPENINGS, _SHARPER = 9, 5.0  # which leave a millionth of the first scale
_FINEST = 1e4  # roundings of y, below which a corner would be sharp again
_HALF_A_COUNT = 0.5  # over all rows, as Jeffreys' prior adds to a rate
_COLLAPSED = 0.5  # of an error with that count: a smaller one comes of the range's end


@np.errstate(all="ignore")
def descended(setup: Setup, fits: Lone, start: Found) -> Found:
    family, found = setup.model.family, Found.at(start.outcomes.θ, strides=start.strides)
    if family.clip or family.kinked:
        least = _first_scale(setup.model, fits, found)
        rounds = _with_scale if family.clip else _ever_sharper
        found.outcomes.steps[:] = sum(rounds(setup, fits, found, least))
        return found
    fits.onward(setup, found)
    if family.recession and setup.maxiter != 0:
        _along_a_barrier(setup, fits, found)
    return found


def _first_scale(model: CurveModel, fits: Lone, found: Found) -> Any:
    """Huber's, for the start's residuals. Return the least scale that rounding allows."""
    θ, scale = found.outcomes.θ, found.outcomes.scale
    weight, _, squares, size = fits.pooled(fits.total(within_clip, model, θ, scale + np.inf))
    least = ROUNDING * np.sqrt(size / weight) + TINY
    scale[:] = np.maximum(np.sqrt(squares / weight), least)
    for _ in range(_SCALE_ROUNDS):
        if not _rescaled(model, fits, found, least, _ROUGHLY).any():
            break
    return least


def _rescaled(model: CurveModel, fits: Lone, found: Found, least: Vector, tolerance: float) -> Any:
    """Return which scales have moved."""
    θ, scale, old = found.outcomes.θ, found.outcomes.scale, found.outcomes.scale.copy()
    scale[:] = HUBER.next_scale(old, fits.pooled(fits.total(within_clip, model, θ, old)[:3]), least)
    return np.abs(scale - old) > tolerance * old + 10 * least


def _with_scale(setup: Setup, fits: Lone, found: Found, least: Vector) -> Iterator[Any]:
    """Fit the scale and the parameters in turn. Yield the steps."""
    for _ in range(_SCALE_ROUNDS):
        moving = _rescaled(setup.model, fits, found, least, _SETTLED)
        yield fits.onward(setup, found).outcomes.steps.copy()
        if not moving.any():
            break
    found.outcomes.endings[moving] = Ending.OUT_OF_STEPS


def _ever_sharper(setup: Setup, fits: Lone, found: Found, least: Any) -> Iterator[Any]:
    """Follow the minimum as the scale shrinks. Yield the steps."""
    outcomes = found.outcomes
    for _ in range(_SHARPENINGS):
        outcomes.scale[:] = np.maximum(outcomes.scale / _SHARPER, _FINEST * least)
        yield fits.onward(setup, found).outcomes.steps.copy()


def _along_a_barrier(setup: Setup, fits: Lone, found: Found) -> None:
    """Where a mean comes to an end of its range, scoring jams and its errors collapse."""
    model, plain = setup.model, found.outcomes
    height = _HALF_A_COUNT / fits.pooled(fits.total(_near_an_end, model, plain.θ, plain.scale)[0])
    near = fits.pooled(fits.total(_near_an_end, model, plain.θ, height / _SHARPER)[1]) > 0
    if not (near := near & np.isfinite(plain.rss)).any():
        return
    path, standing = Found.at(plain.θ), dataclasses.replace(setup, maxiter=0)
    for times in (_SHARPER**2, _SHARPER, 1):
        path.outcomes.scale[:] = times * height
        fits.onward(setup, path)
    eased = fits.onward(standing, Found.at(path.outcomes.θ)).outcomes
    steps = plain.steps + sum(_ever_sharper(setup, fits, path, 0.0))
    end = fits.onward(standing, Found.at(path.outcomes.θ))
    roots, theirs = (o.inverses.reshape(*plain.θ.shape, -1) for o in (plain, eased))
    settled = np.isin(path.outcomes.endings, (Ending.FITTED, Ending.TIED))
    settled &= np.isfinite(theirs).all(axis=(1, 2)) & np.isfinite(end.outcomes.rss)
    moved = np.flatnonzero(near & settled & (plain.endings != Ending.FITTED))
    end.outcomes.endings[:], end.outcomes.steps[:] = Ending.FITTED, steps
    end.outcomes.doubtful[:], end.outcomes.pattern[:] = path.outcomes.doubtful, eased.pattern
    found.adopt(moved, end, moved)
    collapsed = near & settled & ~(lengths(roots) >= _COLLAPSED * lengths(theirs)).all(axis=1)
    collapsed = (fits.pooled(collapsed) > 0) & settled
    roots[collapsed], found.on_edge = theirs[collapsed], np.flatnonzero(collapsed).tolist()


def _near_an_end(model: CurveModel, columns: Sequence[Vector], θ: Any, height: Any) -> Any:
    """Each row's weight, and whether its mean is nearer than this to an end."""
    return model.precisions(columns), model.family.variance(model.curve(columns, θ)) < height


def within_clip(model: CurveModel, columns: Sequence[Vector], θ: Any, scale: Any) -> Any:
    """Each row's weight; that and its squared residual, if within the clip; and its squared y."""
    y, weights = model.observed(columns), model.precisions(columns)
    precisions: Any = 1.0
    if model.noise.weighting is Weighting.SIGMA:
        precisions, weights = weights, np.ones_like(y)
    squares = (y - model.curve(columns, θ)) ** 2 * precisions
    within = weights * (squares <= (HUBER_EPSILON * scale) ** 2)
    return weights, within, within * squares, weights * precisions * y * y
