"""What a family's distribution adds to its loss: a likelihood, and where a new row will fall."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thalweg.native.structs import Vector

_NEARLY_NORMAL = 10_000  # degrees of freedom, beyond which a series serves and SciPy is not loaded
_LEAST_VARIANCE = 1e-9  # of a mean's logarithm, since less gives shapes too large for the quantiles


class Distribution(NamedTuple):
    """`saturated(y, weights, dispersion)` is the log-likelihood, were each mean its own y.

    `quantile(share, mean, error, dispersion, dof)` is that of a new row of weight 1, where the
    predictor has that standard error.
    """

    saturated: Callable[[Vector, Vector, float], Any]
    quantile: Callable[[float, Vector, Vector, Any, float], Any] | None
    exact: bool = False  # estimates follow Student's t, and the likelihood has its own dispersion


def t_quantile(share: float, dof: float) -> float:
    if dof > _NEARLY_NORMAL:
        from statistics import NormalDist

        z = NormalDist().inv_cdf(share)
        return z + (z**3 + z) / (4 * dof) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * dof**2)
    from scipy.special import stdtrit

    return float(stdtrit(dof, share)) if dof > 0 else math.nan


def t_tails(ratios: Vector, dof: float) -> list[float]:
    """The chance of a ratio as far from zero, on either side."""
    if dof > _NEARLY_NORMAL:  # by a normal deviate that is right to the order of 1/dof²
        squares = ratios**2 if dof == math.inf else (dof - 0.5) * np.log1p(ratios**2 / dof)
        return [math.erfc(math.sqrt(square / 2)) for square in squares.tolist()]
    from scipy.special import stdtr

    return (2 * stdtr(dof, -ratios)).tolist()  # type: ignore[no-any-return]


def _normal(_: Vector, weights: Vector, dispersion: float) -> Any:
    return np.log(weights[weights > 0] / (2 * math.pi * dispersion)).sum() / 2


def _stirling(k: Vector) -> Any:
    """log k! − k log k + k."""
    from scipy.special import gammaln, xlogy

    large = np.maximum(k, 1e4)  # where the three terms cancel
    series = np.log(2 * math.pi * large) / 2 + 1 / (12 * large)
    return np.where(k < large, gammaln(k + 1) - xlogy(k, k) + k, series)


def _binomial(y: Vector, trials: Vector, _: float) -> Any:
    y, trials = y[mixed := (y > 0) & (y < 1)], trials[mixed]
    parts = (trials, trials * y, trials * (1 - y))
    return np.dot([1, -1, -1], [_stirling(part).sum() for part in parts]) if len(y) else 0.0


def _gamma(y: Vector, weights: Vector, dispersion: float) -> Any:
    y, shape = y[weights > 0], weights[weights > 0] / dispersion
    return (np.log(shape / y) - _stirling(shape)).sum()


def _count_quantile(share: float, mean: Vector, error: Vector, *_: Any) -> Any:
    """A Poisson count whose mean has a gamma distribution is negative binomial."""
    from scipy.stats import nbinom

    shape = 1 / np.maximum(error**2, _LEAST_VARIANCE)
    return nbinom.ppf(share, shape, shape / (shape + mean))


def _gamma_quantile(share: float, mean: Vector, error: Vector, dispersion: Any, _: float) -> Any:
    """The ratio of two gamma variables, the row and its fitted mean, is Fisher's F."""
    from scipy.special import fdtri

    return mean * fdtri(2 / dispersion, 2 / np.maximum(error**2, _LEAST_VARIANCE), share)


NORMAL = Distribution(
    _normal,
    lambda share, mean, error, noise, dof: (
        mean + t_quantile(share, dof) * np.sqrt(error**2 + noise)
    ),
    exact=True,
)
BINOMIAL = Distribution(_binomial, None)
POISSON = Distribution(lambda y, weights, _: -weights @ _stirling(y), _count_quantile)
GAMMA = Distribution(_gamma, _gamma_quantile)
