"""Solutions, determinants and factors, by LAPACK."""

import functools
from typing import Any, NamedTuple

import numpy as np

from thalweg.tracing.algebra import summed_to
from thalweg.tracing.algebra import transposed as _t
from thalweg.tracing.trace import Rule
from thalweg.tracing.values import Array, call, operand

_WORTH_KEEPING = 50  # rows, from which one LU factorisation serves all that a matrix is asked


def _by_columns(rule: Rule, a: Any, b: Any) -> Any:
    return call(rule, a, b[:, None])[..., 0] if np.ndim(b := operand(b)) == 1 else call(rule, a, b)


_SOLVE = Rule(
    np.linalg.solve,
    [
        lambda s, x, a, b: summed_to(-np.linalg.solve(_t(a), s) @ _t(x), a),
        lambda s, x, a, b: summed_to(np.linalg.solve(_t(a), s), b),
    ],
)


def _substitute(lower: Any, b: Any, transposed: bool) -> Any:
    if np.ndim(lower) > 2:
        return np.linalg.solve(_t(np.tril(lower)) if transposed else np.tril(lower), b)
    from scipy.linalg import solve_triangular

    return solve_triangular(lower, b, int(transposed), lower=True, check_finite=False)


@functools.cache
def _triangular(transposed: bool) -> Rule:
    def by_b(s: Any, _: Any, lower: Any, b: Any) -> Any:
        return call(_triangular(not transposed), lower, s)

    def by_lower(s: Any, x: Any, lower: Any, b: Any) -> Any:
        share = by_b(s, x, lower, b)
        return -np.tril(x @ _t(share) if transposed else share @ _t(x))

    return Rule(functools.partial(_substitute, transposed=transposed), [by_lower, by_b])


def solve_lower(lower: Any, b: Any, *, transposed: bool = False) -> Any:
    return _by_columns(_triangular(transposed), lower, b)


def _cholesky_share(seed: Any, lower: Any, _: Any) -> Any:
    """Murray (2016). Only the lower triangle is read, so only that has a share."""
    halved = np.tri(size := np.shape(lower)[-1]) - np.eye(size) / 2
    inner = solve_lower(lower, (_t(lower) @ np.tril(seed)) * halved, transposed=True)
    outer = solve_lower(lower, _t(inner), transposed=True)
    return (outer + _t(outer)) * halved


def cholesky(a: Any, *, upper: bool = False) -> Any:
    lower = call(Rule(np.linalg.cholesky, [_cholesky_share]), _t(a) if upper else a)
    return _t(lower) if upper else lower


def _scaled(seed: Any, matrix: Any) -> Any:
    return np.expand_dims(seed, (-1, -2)) * matrix


_SLOGDET = Rule(
    lambda a: np.stack(np.linalg.slogdet(a)), [lambda s, _, a: _scaled(s[1], _t(np.linalg.inv(a)))]
)
_Determinant = NamedTuple("_Determinant", [("sign", Any), ("logabsdet", Any)])  # noqa: UP014


def _eigenvalues_share(seed: Any, _: Any, a: Any) -> Any:
    vectors, size = np.linalg.eigh(a)[1], np.shape(a)[-1]
    return (vectors * seed[..., None, :]) @ _t(vectors) * (2 * np.tri(size) - np.eye(size))


def _factorise(a: Any) -> Any:
    """LU of the transpose, which is how LAPACK sees C's order; and the pivots, as a last row."""
    from scipy.linalg.lapack import dgetrf

    lu, pivots, _ = dgetrf(a.T)
    return np.vstack([lu.T, pivots])


def _unpacked(factor: Any) -> tuple[Any, Any]:
    if not factor.diagonal().all():
        raise np.linalg.LinAlgError("Singular matrix")
    return factor[:-1].T, factor[-1].astype(np.int32)


def _by_factor(_: Any, b: Any, factor: Any, transposed: bool) -> Any:
    from scipy.linalg.lapack import dgetrs

    return dgetrs(*_unpacked(factor), b, trans=int(not transposed))[0]


def _inverse(_: Any, factor: Any) -> Any:
    from scipy.linalg.lapack import dgetri

    return dgetri(*_unpacked(factor), lwork=64 * len(factor))[0].T


def _determinant(_: Any, factor: Any) -> Any:
    swaps = np.count_nonzero(factor[-1] != np.arange(len(factor) - 1))
    pivots = factor.diagonal()
    return np.array([np.sign(pivots).prod() * (-1) ** swaps, np.log(abs(pivots)).sum()])


@functools.cache
def _solving(transposed: bool) -> Rule:
    """Each rule from here on takes the matrix for its slope, and the factor for its value."""

    def by_b(s: Any, _: Any, a: Any, b: Any, factor: Any) -> Any:
        return call(_solving(not transposed), a, s, factor)

    def by_a(s: Any, x: Any, *args: Any) -> Any:
        return x @ _t(-by_b(s, x, *args)) if transposed else -by_b(s, x, *args) @ _t(x)

    return Rule(functools.partial(_by_factor, transposed=transposed), [by_a, by_b])


_INVERSE = Rule(_inverse, [lambda s, y, *_: -_t(y) @ s @ _t(y)])
_FACTORED_SLOGDET = Rule(_determinant, [lambda s, _, *args: s[1] * _t(call(_INVERSE, *args))])


def _factor_of(a: Any) -> Any:
    """The trace's one factorisation of a large matrix, or None."""
    if type(a) is not Array or not (a.ndim == 2 and a.shape[0] == a.shape[1] >= _WORTH_KEEPING):
        return None
    if a.trace.most_unrolled or not a.storage.first:
        return None
    if (key := (a.storage.first + a.offset, a.shape, a.value.strides)) not in a.trace.factors:
        a.trace.factors[key] = (factor := call(Rule(_factorise), a)).value, factor.storage
    return Array(a.trace, *a.trace.factors[key])


def _solve(a: Any, b: Any) -> Any:
    if (factor := _factor_of(a := operand(a))) is None or np.ndim(b := operand(b)) > 2:
        return _by_columns(_SOLVE, a, b)
    return call(_solving(False), a, b.reshape(len(b), -1), factor).reshape(b.shape)


def _slogdet(a: Any) -> Any:
    factor = _factor_of(a := operand(a))
    return _Determinant(
        *(call(_SLOGDET, a) if factor is None else call(_FACTORED_SLOGDET, a, factor))
    )


FUNCTIONS: dict[Any, Any] = {
    np.linalg.solve: _solve,
    np.linalg.cholesky: cholesky,
    np.linalg.inv: functools.partial(
        call, Rule(np.linalg.inv, [lambda s, y, _: -_t(y) @ s @ _t(y)])
    ),
    np.linalg.det: functools.partial(
        call, Rule(np.linalg.det, [lambda s, y, a: _scaled(s * y, _t(np.linalg.inv(a)))])
    ),
    np.linalg.slogdet: _slogdet,
    np.linalg.eigvalsh: functools.partial(call, Rule(np.linalg.eigvalsh, [_eigenvalues_share])),
}
