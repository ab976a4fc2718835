"""A regression's loss over all its blocks, with the ridge penalty.

Coefficients are those of the centred columns, and end with the constant term, which stays at
zero if there is no intercept.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.fitting.blocks import Block, Source
from thalweg.fitting.metric import Metric, from_gram, from_root
from thalweg.fitting.passes import Model, curvatures, one_pass, predictors
from thalweg.fitting.precise import precise_pass
from thalweg.native.structs import Matrix, Vector

MOST_FACTORED = 4_000  # columns


@dataclass
class Loss:
    source: Source
    model: Model
    intercept: bool
    l2: Any  # a number, or one for each column
    rounding: float = 1e-13  # columns that agree this closely are the same

    @property
    def width(self) -> int:
        return len(self.model.centre)

    @property
    def free(self) -> int:
        return self.width + self.intercept

    @property
    def averaging(self) -> float:
        """The factor that makes this the mean squared error, or the mean log loss."""
        return (2 if self.model.family == "linear" else 1) / self.source.rows

    @property
    def is_wide(self) -> bool:
        """Whether the curvature is too large a matrix to factor."""
        few_rows = self.source.rows * self.width < MOST_FACTORED**2 and not self.ridge.any()
        return self.width > MOST_FACTORED and not few_rows

    @functools.cached_property
    def ridge(self) -> Vector:
        ridge = np.zeros(self.width + 1)
        ridge[:-1] = self.l2
        return ridge

    def raw(self, β: Any) -> Any:
        """Coefficients, or columns of them, for the data as they are."""
        raw = β.copy()
        raw[-1] -= self.model.centre @ β[:-1]
        return raw

    def centred(self, raw: Vector) -> Vector:
        return np.append(raw[:-1], raw[-1] + self.model.centre @ raw[:-1])

    def raw_gradient(self, g: Vector) -> Vector:
        return np.append(g[:-1] + self.model.centre * g[-1], g[-1])

    def errors(self, metric: Metric) -> Vector:
        """The raw coefficients' standard errors at unit noise."""
        return np.asarray(np.linalg.norm(self.raw(metric.whitener), axis=1))

    def without_penalty(self) -> "Loss":
        return dataclasses.replace(self, l2=0.0)

    def without_rows(self) -> "Loss":
        return dataclasses.replace(self, source=Source.of([]))

    def penalty(self, β: Vector) -> float:
        return float((self.ridge * β * β).sum() / 2)

    def sums(self, β: Vector, *, curved: bool = False) -> Matrix:
        """As `one_pass`, over all blocks and with the penalty."""
        sums: Matrix = functools.reduce(np.add, self.source.map(one_pass, self.model, β, curved))
        sums[0, :-1] += self.ridge * β
        sums[0, -1] += self.penalty(β)
        sums[0, -2] *= self.intercept
        return sums

    def at(self, β: Vector) -> tuple[float, Vector]:
        sums = self.sums(β)[0]
        return float(sums[-1]), sums[:-1]

    def precisely_at(self, raw: Vector) -> tuple[float, Vector]:
        parts = np.vstack(list(self.source.map(precise_pass, self.model.centre, raw)))
        sums = parts.sum(axis=0) if len(parts) == 2 else np.array([math.fsum(c) for c in parts.T])
        sums[-2] *= self.intercept
        return float(sums[-1]) + self.penalty(raw), sums[:-1] + self.ridge * raw

    def gram(self, β: Vector) -> Matrix:
        """The Hessian without the penalty."""
        return self._fixed_gram if self.model.family == "linear" else self._gram(β)

    @functools.cached_property
    def _fixed_gram(self) -> Matrix:
        return self._gram(self.ridge)  # any coefficients will do

    def _gram(self, β: Vector) -> Matrix:
        return functools.reduce(np.add, self.source.map(_gram, self.model, β, self.free))

    def varies(self, diagonal: Vector) -> bool:
        """Whether, by the Hessian's diagonal, every column is more than a constant and rounding."""
        return bool((diagonal > (1e3 * self.rounding * self.sizes(diagonal)) ** 2).all())

    def metric(self, β: Vector) -> Metric:
        """The exact one: from the Gram matrix where that is accurate, and otherwise by QR."""
        if self.source.rows >= self.free or self.ridge.any():
            gram = self.gram(β) + np.diag(self.ridge[: self.free])
            if self.varies(gram.diagonal()) and (metric := from_gram(gram)):
                return self.padded(metric)
        roots = self.source.map(_root, self.model, β, self.free)
        root = functools.reduce(stacked, roots)
        if self.ridge.any():
            root = stacked(root, np.diag(np.sqrt(self.ridge[: self.free])))
        return self.padded(from_root(root, self.sizes((root**2).sum(axis=0)), self.rounding))

    def sizes(self, diagonal: Vector) -> Vector:
        """The norm of each column before it was centred, which is what its rounding goes by."""
        if not self.intercept:
            return np.sqrt(diagonal)
        return np.asarray(np.sqrt(diagonal + diagonal[-1] * np.append(self.model.centre, 0) ** 2))

    def padded(self, metric: Metric) -> Metric:
        if self.intercept:
            return metric

        def pad(array: Any) -> Any:
            return None if array is None else np.concatenate([array, np.zeros_like(array[:1])])

        return Metric(pad(metric.whitener), pad(metric.seen), pad(metric.culprits))

    def separates(self, way: Vector) -> bool:
        """Whether moving along `way` makes some rows likelier and none less so, without end."""
        margins = np.array(list(self.source.map(_margins, self.model, way)))
        return bool(
            margins[:, 0].min() > -1e-6 * margins[:, 1].max() and margins[:, 1].max() > 1e-3
        )


def stacked(top: Matrix, bottom: Matrix) -> Matrix:
    """A triangular factor of two matrices, one above the other."""
    return np.asarray(np.linalg.qr(np.vstack([top, bottom]), mode="r"))


def _weighted_parts(block: Block, model: Model, β: Vector, free: int) -> Iterator[Matrix]:
    """Rows of A, where AᵀA is the block's Hessian."""
    h = curvatures(block, model, β)
    for rows, x in block.dense_parts():
        part = np.empty((len(x), free), order="F" if x.flags.f_contiguous else "C")
        np.subtract(x, model.centre, out=part[:, : x.shape[1]])
        part[:, x.shape[1] :] = 1
        if h is not None:
            part *= np.sqrt(h[rows])[:, None]
        yield part


def _gram(block: Block, model: Model, β: Vector, free: int) -> Matrix:
    return functools.reduce(
        np.add, (part.T @ part for part in _weighted_parts(block, model, β, free))
    )


def _root(block: Block, model: Model, β: Vector, free: int) -> Matrix:
    return functools.reduce(stacked, _weighted_parts(block, model, β, free), np.empty((0, free)))


def _margins(block: Block, model: Model, way: Vector) -> tuple[float, float]:
    margins = (2 * block.y - 1) * predictors(block, model.centre, way)
    margins = margins if block.weights is None else margins[block.weights > 0]
    return margins.min(initial=0), margins.max(initial=0)
