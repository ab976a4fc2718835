"""The curvature of a loss, inverted: for Newton steps, preconditioning and error bars."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thalweg.fit.inverse import Inverse
from thalweg.native.structs import Matrix, Vector

# The weakest direction, of columns of unit length, that a Gram matrix gives well enough for steps,
# and to ten digits. It squares that direction's strength.
FOR_STEPS, FOR_ERRORS = 1e-5, 1e-3
_TIED = 1e-9  # of a parameter's square: a smaller share in the lost directions is rounding
_FOLLOWS = 1e-6  # of the terms by which a tie moves a level: less is what their cancelling leaves


@dataclass(frozen=True)
class Metric(Inverse):
    """Within the directions that the Hessian sees."""

    seen: Matrix | None = None  # a basis of its range, if that is not everything
    unseen: Vector | None = None  # a direction outside it, along which every tied parameter moves
    coarse: bool = False  # too much so for error bars

    def solve(self, g: Vector) -> Vector:
        step = self.root @ (g @ self.root)
        return step if self.diagonal is None else step + self.diagonal * g


def from_gram(gram: Matrix, scale: Vector, sound: float) -> Metric | None:
    """By Cholesky, of the upper triangle; or None if the columns are too nearly dependent."""
    try:
        inverse = _inverse_of_lower(np.linalg.cholesky(gram.T / scale / scale[:, None]))
    except np.linalg.LinAlgError:
        return None
    weakest = 1 / np.abs(inverse).max(initial=0)
    return (
        Metric(inverse.T / scale[:, None], coarse=weakest < FOR_ERRORS) if weakest > sound else None
    )


def from_root(root: Matrix, sizes: Vector, tolerance: float) -> Metric:
    """From any A with AᵀA = H. Directions weaker than `tolerance` times `sizes` are lost."""
    sizes = np.where(sizes > 0, sizes, 1.0)
    _, strengths, directions = np.linalg.svd(root / sizes, full_matrices=False)
    directions = directions[strengths > tolerance].T
    inverse = directions / strengths[: directions.shape[1]] / sizes[:, None]
    if directions.shape[1] == len(sizes):
        return Metric(inverse)
    tied, guess = 1 - (directions**2).sum(axis=1) > _TIED, np.cos(1 + np.arange(len(sizes)) ** 2)
    unseen = tied * (guess - directions @ (guess @ directions)) / sizes
    return Metric(inverse, seen=directions * sizes[:, None], unseen=unseen)


def with_absorbed(rest: Metric, at: int, own: Vector, means: Matrix) -> Metric:
    """The whole inverse, from that of the Schur complement of a diagonal block.

    `own` is the inverse of that block, and `means` its rows of the Hessian, each divided by it.
    """

    def whole(outer: Any, inner: Any) -> Any:
        return np.concatenate([outer[:at], inner, outer[at:]])

    tie = np.zeros(len(rest.root)) if rest.unseen is None else rest.unseen
    follows = np.abs(means @ tie) > _FOLLOWS * (np.abs(means) @ np.abs(tie)).max()
    unseen = whole(tie, (own == 0) - follows * (means @ tie))
    root, diagonal = whole(rest.root, -means @ rest.root), whole(0 * tie, own)
    return Metric(root, diagonal, None, unseen if unseen.any() else None, rest.coarse)


def _inverse_of_lower(lower: NDArray[Any]) -> Matrix:
    """By halves. NumPy has no triangular inverse, and SciPy takes longer to import than a fit."""
    if (half := len(lower) // 2) < 32:
        return np.asarray(np.linalg.inv(lower))
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = top = _inverse_of_lower(lower[:half, :half])
    inverse[half:, half:] = bottom = _inverse_of_lower(lower[half:, half:])
    inverse[half:, :half] = -bottom @ (lower[half:, :half] @ top)
    return inverse
