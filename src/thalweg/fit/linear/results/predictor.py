"""A regression's coefficients at work: predictions, and what a `Fit` computes on request."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from thalweg.errors import InputError
from thalweg.fit.blocks import Source
from thalweg.fit.convergence import TINY
from thalweg.fit.families import LINEAR, Family
from thalweg.fit.inverse import Inverse
from thalweg.fit.linear.data.arrays import read_column
from thalweg.fit.linear.data.design import Design
from thalweg.fit.linear.data.terms import columns_of
from thalweg.fit.linear.loss import Loss
from thalweg.fit.linear.metric import FOR_ERRORS, Metric
from thalweg.fit.linear.passes import Terms
from thalweg.fit.linear.results.means import Mean
from thalweg.fit.linear.results.scores import sandwich
from thalweg.fit.linear.rows import Block
from thalweg.fit.linear.solvers.solution import Solution
from thalweg.fit.sandwich import MOST_PARAMETERS
from thalweg.native.structs import Matrix, Vector
from thalweg.status import Status
from thalweg.tables.columns import Reader, computed, is_table
from thalweg.tables.frames import Frame
from thalweg.tables.table import Options

_NULL_STEPS = 100
_NULL_SETTLED = 1e-13  # of the loss: a smaller decrement is near its rounding
_NULL_STRIDE = 2.0  # on the link's scale, where a longer step of Newton's may overflow


@dataclass
class Linear:
    """It refers to the data, for what is computed on request; do not change them before then."""

    design: Design
    target: str
    classes: tuple[Any, Any] | None  # a binary target's two values; the second is the event
    reader: Reader
    loss: Loss
    solution: Solution
    cov: str
    needs_offset: bool
    is_mean: ClassVar[bool] = False

    @property
    def family(self) -> Family:
        return self.loss.terms.family

    @property
    def dispersion(self) -> float | None:
        return self.family.dispersion

    @property
    def coef(self) -> Vector:
        return self.solution.raw[: self.loss.width] + 0.0

    @property
    def intercept(self) -> float:
        return float(self.solution.raw[-1]) + 0.0 if self.loss.terms.intercept else 0.0

    @property
    def scale(self) -> float:
        """That of Huber's residuals."""
        if not self.family.clip:
            raise AttributeError("scale")
        return self.loss.terms.scale

    @property
    def _β(self) -> Vector:
        return self.loss.centred(self.solution.raw)

    def deviance(self) -> float:
        if self.solution.deviance is not None:
            return self.solution.deviance
        return 2 * dataclasses.replace(self.loss, l2=0.0).at(self._β)[0]

    def null_deviance(self) -> float:
        """Of the intercept and any offset alone."""
        source, terms = self.loss.source, self.loss.terms
        if not self.family.distribution:
            return math.nan
        z = 0.0
        if terms.intercept:
            weight, total = np.sum(list(source.map(_moments)), axis=0)
            z = self.family.link(total / weight)
        value, slope, curvature = np.sum([*source.map(_loss_at, terms, z)], axis=0)
        for _ in range(_NULL_STEPS * terms.intercept):
            if not slope**2 > _NULL_SETTLED * value * curvature:
                break
            step = -slope / curvature
            z += step if self.family.quadratic else max(min(step, _NULL_STRIDE), -_NULL_STRIDE)
            value, slope, curvature = np.sum([*source.map(_loss_at, terms, z)], axis=0)
        return float(2 * value)

    def pearson(self) -> float:
        return float(sum(self.loss.source.map(_pearson, self.loss.terms, self._β)))

    def saturated(self, dispersion: float) -> float:
        return float(sum(self.loss.source.map(_saturated, self.family, dispersion)))

    def residuals(self) -> Vector:
        if not len(self.loss.source):
            raise InputError("residuals need the data; read them before pickling a fit")
        return np.concatenate(list(self.loss.source.map(_residuals, self.loss.terms, self._β)))

    def rank(self) -> int:
        return self.solution.metric.rank if self.solution.metric else self.loss.free

    def inverse(self) -> Inverse:
        """Of the expected Hessian."""
        if not self.loss.can_factor or self.solution.status is Status.DIVERGED:
            return Inverse.unknown(self.loss.free)
        metric = self._metric(expected=self.family.informs_evenly)
        return Inverse(self._raw(metric.root), metric.diagonal)

    def sandwich(self) -> Inverse:
        loss, bread = self.loss, None
        if loss.free > MOST_PARAMETERS or self.solution.status is Status.DIVERGED:
            return Inverse.unknown(loss.free)
        if self.family.distribution:
            bread = self._metric(expected=False).matrix(np.ones(loss.free))
        with np.errstate(all="ignore"):
            parts = sandwich(loss, self._β, bread, by_clusters=self.cov == "cluster")
            return Inverse(self._raw(parts.root(loss.nobs, self.rank())), clusters=parts.clusters)

    def _metric(self, *, expected: bool) -> Metric:
        metric, loss = self.solution.metric, self.loss
        if metric is None or metric.coarse or expected:
            with np.errstate(all="ignore"):
                loss = loss.with_terms(family=LINEAR) if expected else loss
                return loss.metric(self._β, sound=FOR_ERRORS)
        return metric

    def _raw(self, root: Matrix) -> Matrix:
        raw: Matrix = self.loss.raw(root)
        if self.solution.culprits is None:
            return raw
        return np.column_stack([raw, np.where(self.solution.culprits, np.nan, 0)])

    def facts(self) -> list[str]:
        event = [f"The event is {self.target} = {self.classes[1]!r}."] if self.classes else []
        return event + [self.family.weights] * self.loss.weighted

    def without_rows(self) -> Linear:
        return dataclasses.replace(self, loss=dataclasses.replace(self.loss, source=Source.of([])))

    def predict(self, data: Any, options: dict[str, Any]) -> Any:
        return self._apply(Mean(self.design, self.coef, self.intercept, self.family), data, options)

    def with_errors(
        self, data: Any, options: dict[str, Any], covariance: Inverse
    ) -> tuple[Vector, Vector, Any]:
        """The linear predictor, its standard error, and a new row's variance over the noise's."""
        data = computed(data)
        linear = Mean(self.design, self.coef, self.intercept, LINEAR)
        errors = dataclasses.replace(linear, covariance=covariance)
        return self._apply(linear, data, options), self._apply(errors, data, options), 1.0

    def _apply(self, mean: Mean, data: Any, given: dict[str, Any]) -> Any:
        offset = (options := dict(given)).pop("offset", None)
        if (offset is None) == self.needs_offset:
            why = "was given an array as its offset, so pass offset= here too"
            raise InputError(f"this fit {why if self.needs_offset else 'takes no offset= here'}")
        if self.needs_offset:
            design, data = dataclasses.replace(self.design, offset=()), computed(data)
            design = dataclasses.replace(design, columns=columns_of(design.terms.values()))
            bare = dataclasses.replace(self, design=design, needs_offset=False)
            z = bare._apply(dataclasses.replace(mean, design=design, family=LINEAR), data, options)
            shift = read_column("offset", offset, len(z))
            return z if mean.covariance else mean.family.mean(z + shift)
        if is_table(data):
            table: Any = self.reader.open(data, mean.columns, options)
            if not table.remote:
                return mean.on_table(table)
            decimals = table.decimals(mean.selection(table))
            return data.map_partitions(
                lambda part: mean.on_table(Frame(part, decimals, {})), meta=np.empty(0)
            )
        Options().updated(options).refuse("an array", *options)
        if self.design.offset:
            raise InputError("this fit reads its offset from a table, so it predicts on tables")
        if hasattr(data, "dask"):
            data = data.to_dask_array(lengths=True) if hasattr(data, "to_dask_array") else data
            data = data[:, None] if data.ndim == 1 else data.rechunk({1: -1})
            return data.map_blocks(mean.on_array, drop_axis=1, meta=np.empty(0))
        return mean.on_array(data)


def _means(block: Block, terms: Terms, β: Vector) -> Any:
    with np.errstate(over="ignore"):
        return terms.family.mean(block.shifted(terms.predictors(block, β)))


def _residuals(block: Block, terms: Terms, β: Vector) -> Any:
    return block.y - _means(block, terms, β)


def _pearson(block: Block, terms: Terms, β: Vector) -> Any:
    means = _means(block, terms, β)
    variances = np.maximum(terms.family.variance(means), TINY)
    return block.weights_or_ones() @ ((block.y - means) ** 2 / variances)


def _saturated(block: Block, family: Family, dispersion: float) -> Any:
    assert family.distribution
    return family.distribution.saturated(block.y, block.weights_or_ones(), dispersion)


def _moments(block: Block) -> tuple[Any, Any]:
    weights = block.weights_or_ones()
    return weights.sum(), weights @ block.y


def _loss_at(block: Block, terms: Terms, z: float) -> Any:
    return terms.expansion(block, np.full(len(block), z)).sum(axis=1)
