"""The densities and distribution functions of `scipy.stats`, on stand-ins."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.tracing.elementwise import ELEMENTWISE, near_log_ndtr, where
from thalweg.tracing.factorisations import cholesky, solve_lower
from thalweg.tracing.values import operand

_FAR_TAIL = -30  # standard deviations: nearer than this, erfc alone serves and costs less
_HALF_LOG_TAU = math.log(math.tau) / 2
_gammaln, _xlogy, _xlog1py = (ELEMENTWISE[name] for name in ("gammaln", "xlogy", "xlog1py"))


def _positive(z: Any, value: Any) -> Any:
    return where(z < 0, -math.inf, value)


def _student(z: Any, df: Any) -> Any:
    scale = _gammaln((df + 1) / 2) - _gammaln(df / 2) - np.log(df * math.pi) / 2
    return scale - (df + 1) / 2 * np.log1p(z * z / df)


def _gamma(z: Any, a: Any) -> Any:
    return _positive(z, _xlogy(a - 1, z) - z - _gammaln(a))


def _choose(n: Any, k: Any) -> Any:
    return _gammaln(n + 1) - _gammaln(k + 1) - _gammaln(n - k + 1)


def _log_normal_below(z: Any) -> Any:
    return ELEMENTWISE["log_ndtr"](z) if np.any(z < _FAR_TAIL) else near_log_ndtr(z)


# For `scipy.stats`, at z = (x − loc)/scale and the shapes: the logarithms of the density, and where
# they are known, of the chance to lie below and above.
DISTRIBUTIONS: dict[str, tuple[Callable[..., Any], ...]] = {
    "norm": (
        lambda z: -0.5 * z * z - _HALF_LOG_TAU,
        _log_normal_below,
        lambda z: _log_normal_below(-z),
    ),
    "lognorm": (
        lambda z, s: where(
            z > 0, -0.5 * (np.log(z) / s) ** 2 - np.log(s * z) - _HALF_LOG_TAU, -math.inf
        ),
        lambda z, s: _log_normal_below(np.log(np.maximum(z, 0)) / s),
        lambda z, s: _log_normal_below(-np.log(np.maximum(z, 0)) / s),
    ),
    "expon": (
        lambda z: _positive(z, -z),
        lambda z: _positive(z, np.log(-np.expm1(-z))),
        lambda z: -np.maximum(z, 0),
    ),
    "weibull_min": (
        lambda z, c: _positive(z, np.log(c) + _xlogy(c - 1, z) - z**c),
        lambda z, c: _positive(z, np.log(-np.expm1(-(z**c)))),
        lambda z, c: -(np.maximum(z, 0) ** c),
    ),
    "logistic": (
        lambda z: -z - 2 * np.logaddexp(0.0, -z),
        lambda z: -np.logaddexp(0.0, -z),
        lambda z: -np.logaddexp(0.0, z),
    ),
    "gumbel_r": (lambda z: -z - np.exp(-z), lambda z: -np.exp(-z)),
    "laplace": (lambda z: -abs(z) - math.log(2),),
    "cauchy": (lambda z: -np.log1p(z * z) - math.log(math.pi),),
    "halfnorm": (lambda z: _positive(z, math.log(2) - 0.5 * z * z - _HALF_LOG_TAU),),
    "t": (_student,),
    "gamma": (_gamma,),
    "chi2": (lambda z, df: _gamma(z / 2, df / 2) - math.log(2),),
    "beta": (
        lambda z, a, b: _positive(
            z * (1 - z), _xlogy(a - 1, z) + _xlog1py(b - 1, -z) - ELEMENTWISE["betaln"](a, b)
        ),
    ),
    "poisson": (lambda k, mu: _xlogy(k, mu) - mu - _gammaln(k + 1),),
    "bernoulli": (lambda k, p: _choose(1.0, k) + _xlogy(k, p) + _xlog1py(1 - k, -p),),
    "binom": (lambda k, n, p: _choose(n, k) + _xlogy(k, p) + _xlog1py(n - k, -p),),
    "nbinom": (lambda k, n, p: _choose(k + n - 1, k) + n * np.log(p) + _xlog1py(k, -p),),
}
KINDS = {"pdf": 0, "pmf": 0, "cdf": 1, "sf": 2}


def probability(distribution: Any, method: str, x: Any, *args: Any, **named: Any) -> Any:
    """A method of one of SciPy's distributions. It is NaN where a parameter is out of its range."""
    shapes = (distribution.shapes or "").replace(",", " ").split()
    placed = dict(zip([*shapes, "loc", "scale"], args, strict=False))
    given = {"loc": 0.0, "scale": 1.0} | placed | named
    given = {name: operand(value) for name, value in given.items()}
    kind = KINDS[method.removeprefix("log")]
    z, scale = (operand(x) - given["loc"]) / given["scale"], given["scale"]
    value = DISTRIBUTIONS[distribution.name][kind](z, *(given[name] for name in shapes))
    if method.endswith("pmf") and np.any(outside := (z < 0) | (z != np.floor(z))):
        value = where(outside, -math.inf, value)
    poison = 0 * np.sqrt(scale) if kind else -np.log(scale)
    for name in shapes:
        poison = poison + 0 * np.sqrt(
            given[name] * (1 - given[name]) if name == "p" else given[name]
        )
    return value + poison if method.startswith("log") else np.exp(value + poison)


def normal_density(method: str, x: Any, mean: Any = 0.0, cov: Any = 1.0) -> Any:
    """Of `scipy.stats.multivariate_normal`."""
    cov, gaps = operand(cov), operand(x) - operand(0.0 if mean is None else mean)
    size = len(cov) if np.ndim(cov) else np.size(mean)
    lower = cholesky(cov if np.ndim(cov) == 2 else np.eye(size) * cov)
    whitened = solve_lower(lower, np.reshape(gaps, (-1, size)).T)
    value = (
        -0.5 * np.sum(whitened**2, 0) - np.sum(np.log(np.diagonal(lower))) - size * _HALF_LOG_TAU
    )
    value = operand(np.squeeze(np.reshape(value, np.shape(gaps)[:-1] if size > 1 else -1)))
    return value if method == "logpdf" else np.exp(value)
