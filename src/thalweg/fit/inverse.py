"""An inverse Hessian or a covariance, kept as a factor."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg.native.structs import Matrix, Vector


@dataclass(frozen=True)
class Inverse:
    """Of a Hessian: root·rootᵀ, plus a diagonal. A row has NaN where the data fix no value."""

    root: Matrix
    diagonal: Vector | None = None
    clusters: int = field(default=0, kw_only=True)  # behind a sandwich

    @staticmethod
    def unknown(count: int) -> Inverse:
        return Inverse(np.full((count, 1), np.nan))

    @property
    def rank(self) -> int:
        own = 0 if self.diagonal is None else np.count_nonzero(self.diagonal)
        return int(self.root.shape[1] + own)

    def matrix(self, units: Vector) -> Matrix:
        """With each parameter in these units."""
        root, own = self.root / units[:, None], self.diagonal
        return np.asarray(root @ root.T + (0 if own is None else np.diag(own / units**2)))


def lengths(rows: Any) -> Any:
    """Norms along the last axis, also where their squares would overflow."""
    return np.hypot.reduce(rows, axis=-1, initial=0)
