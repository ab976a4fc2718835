"""Standard errors that do not trust the family's variance: White's, and those of clusters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.fit.convergence import TINY
from thalweg.fit.families import Family
from thalweg.native.structs import Integers, Matrix, Vector

MOST_PARAMETERS = 4_000
KINDS = ("classic", "robust", "cluster")
_NO_CURVATURE = 1e-10  # of the most that any direction has
_MOVED = 1e-8  # of a parameter's square: a smaller share in such directions is rounding


def read_cov(cov: Any, family: Family, *, clustered: bool) -> str:
    if cov is not None:
        checks.choice("cov", cov, KINDS)
    if clustered:
        return "cluster"
    if cov == "cluster":
        raise InputError('cov="cluster" needs cluster=, the column that names the clusters')
    if cov == "classic" and not family.distribution:
        raise InputError(f'{family.name} has no variance of its own; use cov="robust"')
    return cov or ("classic" if family.distribution else "robust")


@dataclass(frozen=True)
class Sandwich:
    """The bread's inverse is the loss's Hessian. The meat is the sum of the scores' squares."""

    bread: Matrix
    meat: Matrix
    clusters: int = 0

    def root(self, rows: int, rank: int) -> Matrix:
        """Of the covariance, with the corrections of Stata and statsmodels for few rows."""
        if self.clusters == 1:
            raise InputError("there is only one cluster, and errors by cluster need many")
        if rows <= rank or not np.isfinite(self.meat).all():
            return np.full((len(self.bread), 1), np.nan)
        many = self.clusters / (self.clusters - 1) * (rows - 1) if self.clusters else rows
        scale = np.sqrt(np.maximum(self.meat.diagonal(), TINY))
        values, vectors = np.linalg.eigh(self.meat / scale / scale[:, None])
        spread = np.sqrt(np.maximum(values, 0) * many / (rows - rank))
        return np.asarray(self.bread @ (scale[:, None] * vectors * spread))


def inverse_of(hessian: Matrix, spreads: Vector, usual: float = 0.0) -> Matrix:
    """NaN for the parameters that a direction with no curvature moves."""
    if not np.isfinite(hessian).all():
        return hessian * np.nan
    values, vectors = np.linalg.eigh(hessian / spreads / spreads[:, None])
    curved, scaled = values > _NO_CURVATURE * values.max(initial=usual), vectors / spreads[:, None]
    inverse: Matrix = scaled[:, curved] / values[curved] @ scaled[:, curved].T
    inverse[(vectors[:, ~curved] ** 2).sum(axis=1) > _MOVED] = np.nan
    return inverse


def factorised(labels: Any) -> tuple[Vector, Integers]:
    """The distinct labels, and each one's place among them. Hashing is faster than sorting."""
    import pyarrow as pa

    coded = pa.array(labels + 0.0).dictionary_encode()  # the sum makes −0 the same as 0
    return np.asarray(coded.dictionary), np.asarray(coded.indices, np.int64)


def meat_of(blocks: Iterable[tuple[Vector, Matrix]]) -> tuple[Matrix, int]:
    """From each block's clusters and summed scores; and the count of clusters."""
    names, sums = next(blocks := iter(blocks))
    for other, more in blocks:
        names, places = factorised(np.append(names, other))
        sums = np.pad(sums, [(0, len(names) - len(sums)), (0, 0)])  # new names come last
        sums[places[len(places) - len(other) :]] += more
    return sums.T @ sums, len(names)
