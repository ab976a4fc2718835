"""A regression's loss over all its blocks, with the ridge penalty.

Coefficients β are those of the centred columns, and end with the constant term if there is one.
"""

import dataclasses
import functools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.fit.blocks import Source, stacked
from thalweg.fit.families import LINEAR, Family
from thalweg.fit.linear.data.prepared import Prepared
from thalweg.fit.linear.metric import FOR_STEPS, Metric, from_gram, from_root, with_absorbed
from thalweg.fit.linear.passes import MOST_FUSED, Order, Sums, Terms, one_pass
from thalweg.fit.linear.precise import precise_pass
from thalweg.fit.linear.rows import NUMBERS, Block
from thalweg.native.structs import Matrix, Vector

MOST_FACTORED = 4_000  # columns
_WORTH_ABSORBING = 16  # levels
_VARIES = 1e3  # times a column's rounding: one that spreads less is taken for a constant
_FOR_CENTRE, _FOR_TRIALS = 31, 4_000  # rows


@dataclass
class Loss:
    source: Source
    terms: Terms
    l2: float
    nobs: int
    weighted: bool
    sparse: bool  # most of X is zeros, which passes skip
    indicators: Any  # a mask of the columns that stand for levels, or False
    rounding: float  # columns that agree this closely are the same

    @classmethod
    def of(cls, prepared: Prepared, family: Family, intercept: bool, l2: float) -> Loss:
        """Columns are centred on the medians of a few rows, which no gross row can move."""
        source, sizes = prepared.source, prepared.design.sizes
        if intercept and "intercept" in prepared.design.features:
            raise InputError(
                'a column is named "intercept"; rename it, leave it out or pass intercept=False'
            )
        few = source.sample(_FOR_CENTRE)
        if not few.width + intercept:
            raise InputError("there is nothing to fit: no feature, and no intercept")
        weighted = few.weights is not None
        if not (nobs := sum(source.map(_counted)) if weighted else source.rows):
            raise InputError("every weight is zero")
        centre, absorbed = np.zeros(few.width), ()
        if intercept and not few.sparse:
            centre = np.sort(few.x, axis=0)[len(few) // 2].astype(float)
            centre = np.repeat(centre * (sizes == NUMBERS), abs(sizes)) if len(sizes) else centre
        if len(sizes) and sizes[at := int(sizes.argmax())] >= _WORTH_ABSORBING:
            absorbed = at, int(abs(sizes[:at]).sum()), int(sizes[at])  # type: ignore[assignment]
        terms, sparse = Terms(family, centre, intercept, *absorbed), few.sparse or bool(len(sizes))
        indicators = np.repeat(sizes != NUMBERS, abs(sizes)) if len(sizes) else False
        loss = cls(source, terms, l2, nobs, weighted, sparse, indicators, prepared.rounding)
        return loss.centred_on_mean() if few.sparse else loss

    @property
    def width(self) -> int:
        return len(self.terms.centre)

    @property
    def free(self) -> int:
        return len(self.terms.centre) + self.terms.intercept

    @property
    def averaging(self) -> float:
        return self.terms.family.averaging / self.source.rows

    @property
    def can_factor(self) -> bool:
        rest = self.width - self.terms.levels
        return rest <= MOST_FACTORED or (self.source.rows * rest < MOST_FACTORED**2 and not self.l2)

    @functools.cached_property
    def ridge(self) -> Vector:
        ridge = np.zeros(self.free)
        ridge[: self.width] = self.l2
        return ridge

    def with_terms(self, **changes: Any) -> Loss:
        return dataclasses.replace(self, terms=dataclasses.replace(self.terms, **changes))

    def uncentred(self) -> Loss:
        return self.with_terms(centre=0 * self.terms.centre)

    def level(self) -> Vector:
        """Coefficients that predict about the mean of y in every row, and weigh them all fairly."""
        β, family = np.zeros(self.free), self.terms.family
        if self.terms.intercept and family.targets:
            total, exposure = np.sum(list(self.source.map(_totals, family)), axis=0)
            β[-1] = np.nan_to_num(family.link(total / exposure), posinf=0, neginf=0)
        return β

    def evenly(self, order: Order) -> Sums:
        """With each row's curvature its weight."""
        return self.with_terms(family=LINEAR).sums(np.zeros(self.free), order)

    def centred_on_mean(self) -> Loss:
        """Indicators stay as they are."""
        totals = self.evenly(Order.DIAGONAL).totals
        shift = np.where(self.indicators, 0, totals[:-1] / totals[-1]) * self.terms.intercept
        return self.with_terms(centre=self.terms.centre + shift)

    def on(self, block: Block, share: float = 1.0) -> Loss:
        """The loss of other rows, with this share of the penalty."""
        return dataclasses.replace(self, source=Source.of([block]), l2=self.l2 * share)

    def thinned(self) -> Loss:
        """A cheap likeness."""
        size = max(_FOR_TRIALS, 16 * self.free)
        share = size / self.source.rows
        return self.on(self.source.sample(size), share) if share < 0.5 else self

    def raw(self, β: Any) -> Any:
        """Coefficients, or columns of them, for the data as they are."""
        raw = β.copy()
        if self.terms.intercept:
            raw[-1] -= self.terms.centre @ β[:-1]
        return raw

    def centred(self, raw: Vector) -> Vector:
        β = raw.copy()
        if self.terms.intercept:
            β[-1] += self.terms.centre @ raw[:-1]
        return β

    def raw_gradient(self, g: Vector) -> Vector:
        return g + np.append(self.terms.centre, 0) * g[-1] if self.terms.intercept else g

    def sums(self, β: Vector, order: Order) -> Sums:
        """Over all blocks. The value and the gradient have the penalty."""
        parts = self.source.map(one_pass, self.terms, β, order)
        sums = functools.reduce(lambda a, b: Sums(*map(operator.add, a, b, strict=True)), parts)
        return Sums(*self._penalised(β, sums.value, sums.gradient), *sums[2:])

    def _penalised(self, β: Vector, value: float, g: Vector) -> tuple[float, Vector]:
        if not self.l2:
            return float(value), g[: len(β)]
        return float(value + (self.ridge * β * β).sum() / 2), g[: len(β)] + self.ridge * β

    def at(self, β: Vector) -> tuple[float, Vector]:
        return self.sums(β, Order.GRADIENT)[:2]

    def precisely_at(self, raw: Vector) -> Sums:
        parts = np.concatenate(list(self.source.map(precise_pass, self.terms, raw)))
        wide = parts.size > 10_000  # too many for `fsum`, and the low parts' own sum is near enough
        sums = (
            parts[::2].sum(axis=0) + parts[1::2].sum(axis=0)
            if wide
            else np.array([math.fsum(column) for column in parts.T.tolist()])
        )
        return Sums(*self._penalised(raw, sums[-1], sums[:-1]))

    def scales(self, β: Vector) -> Vector:
        """The inverse of the Hessian's diagonal."""
        diagonal = self.sums(β, Order.DIAGONAL).squares[: self.free] + self.ridge
        return _inverse(diagonal)

    def spreads(self) -> Vector:
        """Each column's root mean square about the centre; for a constant one, its size."""
        squares = self.evenly(Order.DIAGONAL).squares
        spread = np.sqrt((np.maximum(squares[: self.free], 0) + self.ridge) / squares[-1])
        size = np.abs(np.append(self.terms.centre, 0))[: self.free]
        return np.asarray(np.where(spread > _VARIES * self.rounding * size, spread, 1 + size))

    def size_of_terms(self, raw: Vector) -> float:
        """The norm of the predictions, were none of their terms to cancel."""
        squares = self.uncentred().evenly(Order.DIAGONAL).squares[: self.free]
        return float(np.abs(raw) @ np.sqrt(squares))

    def metric(self, β: Vector, sums: Sums | None = None, sound: float = FOR_STEPS) -> Metric:
        """The exact one: from the Gram matrix where that is accurate, and otherwise by QR."""
        terms, ridge, metric = self.terms, self.terms.rest(self.ridge), None
        count, cross = len(ridge), (sums := sums or self.sums(β, Order.MATRIX)).cross
        own = _inverse(cross[:, -1] + self.l2) if terms.levels else ridge[:0]
        means, sizes = cross[:, :count] * own[:, None], None
        if self.source.rows >= count or self.l2 or terms.levels:
            fused = self.width - terms.levels < MOST_FUSED
            whole: Any = sums.gram if fused else sum(self.source.map(gram_of, terms, β))
            gram = whole[:count, :count] + np.diag(ridge)
            scale, sizes = np.sqrt(gram.diagonal()), self._sizes(gram.diagonal(), whole[-1, -1])
            if (scale > _VARIES * self.rounding * sizes).all():  # each is more than a constant
                schur = gram - cross[:, :count].T @ means if terms.levels else gram
                metric = from_gram(schur, scale, sound)
        if metric is None:
            root = functools.reduce(stacked, self.source.map(_root, terms, β, means))
            if self.l2:
                root = stacked(root, np.vstack([np.diag(np.sqrt(ridge)), self.l2**0.5 * means]))
            if sizes is None:
                sizes = self._sizes(squares := (root**2).sum(axis=0), squares[-1])
            metric = from_root(root, sizes, self.rounding)
        return with_absorbed(metric, terms.first, own, means) if terms.levels else metric

    def _sizes(self, diagonal: Vector, weight: float) -> Vector:
        """The norm of each column before it was centred, which is what its rounding goes by."""
        squares, centre = diagonal.copy(), self.terms.rest(self.terms.centre)
        squares[: len(centre)] += weight * centre**2
        return np.sqrt(squares)


def _inverse(values: Vector) -> Vector:
    return np.asarray(1 / np.where(values > 0, values, np.inf))


def _totals(block: Block, family: Family) -> tuple[Any, Any]:
    """Of y, and of what the offsets alone would make of a mean that is otherwise the same."""
    exposure = np.ones(len(block))
    if block.offset is not None:
        exposure = family.mean(block.offset) / family.mean(0.0)
    weights = 1.0 if block.weights is None else block.weights
    return (weights * block.y).sum(), (weights * exposure).sum()


def _counted(block: Block) -> int:
    return int(np.count_nonzero(block.weights))  # type: ignore[arg-type]


def _weighted_parts(block: Block, terms: Terms, β: Vector, means: Any = None) -> Iterator[Matrix]:
    """Rows of A, where AᵀA is the block's Hessian. Each is less its absorbed level's `means`."""
    uniform = terms.family.quadratic and block.weights is None
    root = None if uniform else np.sqrt(terms.expansion_at(block, β)[2])
    rest, levels = terms.apart(block)
    for rows, part in rest.parts(terms.rest(terms.centre)):
        if means is not None and len(means):
            level = levels[rows].astype(np.intp)
            part[:, : means.shape[1]] -= means[level] * (level >= 0)[:, None]
        yield part if root is None else np.multiply(part, root[rows, None], out=part)


def gram_of(block: Block, terms: Terms, β: Vector) -> Any:
    return sum(part.T @ part for part in _weighted_parts(block, terms, β))


def _root(block: Block, terms: Terms, β: Vector, means: Matrix) -> Matrix:
    count = means.shape[1]
    parts = (part[:, :count] for part in _weighted_parts(block, terms, β, means))
    return functools.reduce(stacked, parts, np.empty((0, count)))
