"""The curvature of a sum of squares, inverted: for Newton steps, preconditioning and error bars."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thalweg.native.structs import Matrix, Vector

_SOUND = 1e-3  # the weakest direction that a Gram matrix, which squares it, gives to ten digits


@dataclass(frozen=True)
class Metric:
    """The inverse of a Hessian H is `whitener @ whitener.T`, within the directions that H sees."""

    whitener: Matrix
    seen: Matrix | None = None  # a basis of the range of H, if that is not everything
    culprits: NDArray[np.bool_] | None = None  # the parameters that the others can stand in for

    @property
    def rank(self) -> int:
        return int(self.whitener.shape[1])

    def solve(self, g: Vector) -> Vector:
        return self.whitener @ (g @ self.whitener)


def from_gram(gram: Matrix, sound: float = _SOUND) -> Metric | None:
    """By Cholesky, or None if the columns are too nearly dependent for that."""
    scale = np.sqrt(gram.diagonal())
    if not (scale > 0).all():
        return None
    try:
        inverse = _inverse_of_lower(np.linalg.cholesky(gram / scale / scale[:, None]))
    except np.linalg.LinAlgError:
        return None
    return Metric(inverse.T / scale[:, None]) if np.abs(inverse).max() * sound < 1 else None


def from_root(root: Matrix, sizes: Vector, tolerance: float) -> Metric:
    """From any A with AᵀA = H. Directions weaker than `tolerance` times `sizes` are lost."""
    sizes = np.where(sizes > 0, sizes, 1.0)
    _, strengths, directions = np.linalg.svd(root / sizes, full_matrices=False)
    directions = directions[strengths > tolerance].T
    whitener = directions / strengths[: directions.shape[1]] / sizes[:, None]
    if directions.shape[1] == len(sizes):
        return Metric(whitener)
    culprits = 1 - (directions**2).sum(axis=1) > 1e-9
    return Metric(whitener, directions * sizes[:, None], culprits)


def _inverse_of_lower(lower: NDArray[Any]) -> Matrix:
    """By halves. NumPy has no triangular inverse, and SciPy takes longer to import than a fit."""
    if (half := len(lower) // 2) < 32:
        return np.asarray(np.linalg.inv(lower))
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = top = _inverse_of_lower(lower[:half, :half])
    inverse[half:, half:] = bottom = _inverse_of_lower(lower[half:, half:])
    inverse[half:, :half] = -bottom @ (lower[half:, :half] @ top)
    return inverse
