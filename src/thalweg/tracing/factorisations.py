"""Solutions, determinants and factors, by LAPACK."""

import functools
from typing import Any, NamedTuple

import numpy as np

from thalweg.tracing.algebra import summed_to
from thalweg.tracing.algebra import transposed as _t
from thalweg.tracing.operations import call
from thalweg.tracing.trace import Primitive
from thalweg.tracing.values import StandIn, operand


def _by_columns(primitive: Primitive, a: Any, b: Any) -> Any:
    if np.ndim(b := operand(b)) == 1:
        return call(primitive, a, b[:, None])[..., 0]
    return call(primitive, a, b)


_SOLVE = Primitive(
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
def _triangular(transposed: bool) -> Primitive:
    def by_b(s: Any, _: Any, lower: Any, b: Any) -> Any:
        return call(_triangular(not transposed), lower, s)

    def by_lower(s: Any, x: Any, lower: Any, b: Any) -> Any:
        share = by_b(s, x, lower, b)
        return -np.tril(x @ _t(share) if transposed else share @ _t(x))

    return Primitive(functools.partial(_substitute, transposed=transposed), [by_lower, by_b])


def solve_lower(lower: Any, b: Any, *, transposed: bool = False) -> Any:
    return _by_columns(_triangular(transposed), lower, b)


def _cholesky_share(seed: Any, lower: Any, _: Any) -> Any:
    """Murray (2016). Only the lower triangle is read, so only that has a share."""
    halved = np.tri(size := np.shape(lower)[-1]) - np.eye(size) / 2
    inner = solve_lower(lower, (_t(lower) @ np.tril(seed)) * halved, transposed=True)
    outer = solve_lower(lower, _t(inner), transposed=True)
    return (outer + _t(outer)) * halved


def cholesky(a: Any, *, upper: bool = False) -> Any:
    lower = call(Primitive(np.linalg.cholesky, [_cholesky_share]), _t(a) if upper else a)
    return _t(lower) if upper else lower


def _scaled(seed: Any, matrix: Any) -> Any:
    return np.expand_dims(seed, (-1, -2)) * matrix


def _determinant_share(seed: Any, determinant: Any, a: Any) -> Any:
    """The cofactors. A singular matrix has them too, from its singular values (Stewart, 1998)."""
    if isinstance(a, StandIn) or np.all(determinant):
        return _scaled(seed * determinant, _t(np.linalg.inv(a)))
    left, values, right = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1.0, values[..., None, :]).prod(-1)
    return _scaled(seed * np.linalg.det(left @ right), (left * others[..., None, :]) @ right)


_SLOGDET = Primitive(
    lambda a: np.stack(np.linalg.slogdet(a)), [lambda s, _, a: _scaled(s[1], _t(np.linalg.inv(a)))]
)
_Determinant = NamedTuple("_Determinant", [("sign", Any), ("logabsdet", Any)])  # noqa: UP014


def _eigenvalues_share(seed: Any, _: Any, a: Any) -> Any:
    vectors, size = np.linalg.eigh(a)[1], np.shape(a)[-1]
    return (vectors * seed[..., None, :]) @ _t(vectors) * (2 * np.tri(size) - np.eye(size))


FUNCTIONS: dict[Any, Any] = {
    np.linalg.solve: functools.partial(_by_columns, _SOLVE),
    np.linalg.cholesky: cholesky,
    np.linalg.inv: functools.partial(
        call, Primitive(np.linalg.inv, [lambda s, y, _: -_t(y) @ s @ _t(y)])
    ),
    np.linalg.det: functools.partial(call, Primitive(np.linalg.det, [_determinant_share])),
    np.linalg.slogdet: lambda a: _Determinant(*call(_SLOGDET, a)),
    np.linalg.eigvalsh: functools.partial(
        call, Primitive(np.linalg.eigvalsh, [_eigenvalues_share])
    ),
}
