"""What `regress` returns."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.display import figure
from thalweg.errors import InputError
from thalweg.fitting.arrays import read_matrix
from thalweg.fitting.blocks import Block
from thalweg.fitting.design import Design
from thalweg.fitting.loss import Loss
from thalweg.fitting.result import Fit
from thalweg.fitting.solution import Solution
from thalweg.native.structs import Matrix, Vector
from thalweg.status import Status
from thalweg.tables.columns import Reader, is_table, read_columns
from thalweg.tables.frames import Frame
from thalweg.tables.table import Options, Selection, Table


@dataclass(repr=False, eq=False, kw_only=True)
class RegressionFit(Fit):
    """It refers to the data, for what is computed on request; do not change them before then."""

    coef: Vector
    intercept: float
    family: str
    target: str
    classes: tuple[Any, Any] | None  # a logistic target's two values; the second is the event
    design: Design
    reader: Reader
    loss: Loss
    solution: Solution

    @functools.cached_property
    def deviance(self) -> float:
        """Twice the summed log loss; for a linear fit, the same as `rss`."""
        raw = self.solution.raw
        if self.method == "auto" and self.status is Status.CONVERGED and not self.loss.ridge.any():
            return 2 * self.solution.values[-1]
        return 2 * self.loss.without_penalty().at(self.loss.centred(raw))[0]

    @property
    def rss(self) -> float | None:
        """The weighted sum of squared residuals, for a linear fit."""
        return self.deviance if self.family == "linear" else None

    @functools.cached_property
    def r2(self) -> float:
        """The share of the deviance explained: R², or McFadden's for a logistic fit."""
        parts = np.array(list(self.loss.source.map(_moments)))
        weight = parts[:, 0].sum()
        mean = parts[:, 0] @ parts[:, 1] / weight
        if self.family == "linear":
            null = parts[:, 2].sum() + parts[:, 0] @ (parts[:, 1] - mean * self.loss.intercept) ** 2
        else:
            shares = np.array([mean, 1 - mean]) if self.loss.intercept else np.full(2, 0.5)
            null = -2 * weight * shares @ np.log(shares + 1e-300)
        return float(1 - self.deviance / null) if null > 0 else math.nan

    @property
    def dof(self) -> float:
        metric = self.solution.metric
        return (
            self.nobs - (metric.rank if metric else self.loss.free)
            if self.family == "linear"
            else math.inf
        )

    def predict(self, data: Any, **options: Any) -> Vector:
        """Fitted values, or the event's probabilities. A table's incomplete rows give NaN.

        options: `decimal`, `sheet` and `encoding`, for a table.
        """
        predictor = _Predictor(self.design, self.coef, self.intercept, self.family == "logistic")
        if is_table(data):
            table: Any = self.reader.open(data, self.design.features, options)
            selection = predictor.selection(table)
            if table.remote:
                decimals = table.decimals(selection)
                return data.map_partitions(  # type: ignore[no-any-return]
                    lambda part: predictor.on_table(Frame(part, decimals, {})), meta=np.empty(0)
                )
            return predictor.on_table(table)
        Options().updated(options).refuse("an array", *options)
        if hasattr(data, "dask"):
            data = data.to_dask_array(lengths=True) if hasattr(data, "to_dask_array") else data
            data = data[:, None] if data.ndim == 1 else data.rechunk({1: -1})
            return data.map_blocks(predictor.on_array, drop_axis=1, meta=np.empty(0))  # type: ignore[no-any-return]
        return predictor.on_array(data)

    def _spread(self) -> Matrix:
        loss, solution = self.loss, self.solution
        if loss.is_wide or self.status in (Status.SEPARATED, Status.DIVERGED):
            return np.full((loss.free, 1), np.nan)
        metric = solution.metric or loss.metric(loss.centred(solution.raw))
        noise = (
            1.0
            if self.family == "logistic"
            else math.sqrt(self.deviance / self.dof)
            if self.dof > 0
            else math.nan
        )
        spread: Matrix = noise * loss.raw(metric.whitener)[: loss.free]
        if solution.culprits is not None:
            spread = np.column_stack([spread, np.where(solution.culprits[: loss.free], np.nan, 0)])
        return spread

    def _facts(self) -> list[str]:
        if self.classes:
            event = f"The event is {self.target} = {self.classes[1]!r}."
            return [f"{event} Deviance {figure(self.deviance, 7)}, pseudo-R² {self.r2:.4f}."]
        return [f"R² {self.r2:.6f}, residual sum of squares {figure(self.deviance, 7)}."]

    def __getstate__(self) -> dict[str, Any]:
        """Everything is computed first, and the data are left behind."""
        _ = self.stderr, self.r2
        return vars(self) | {"loss": self.loss.without_rows()}


@dataclass(frozen=True)
class _Predictor:
    design: Design
    coef: Vector
    intercept: float
    logistic: bool

    def selection(self, table: Table) -> Selection:
        design = self.design
        names = design.features or [next(filter(None, table.names))]
        numeric = [name for name in design.features if name not in design.levels]
        return Selection(
            names, as_text=list(design.levels), numeric=numeric, keep_missing=True, every_row=True
        )

    def on_table(self, table: Table) -> Vector:
        columns = read_columns(table, self.selection(table))
        parts = (self.design.matrix(block, columns.account.tallies) for (block,) in columns.spool)
        return self._mean(np.concatenate([[], *(x @ self.coef for x in parts)]))

    def on_array(self, data: Any) -> Vector:
        x = read_matrix(data)
        if x.shape[1] != len(self.coef):
            raise InputError(
                f"X must have {len(self.coef)} columns, as the fit had, but its shape is {x.shape}"
            )
        return self._mean(_times(x, self.coef))

    def _mean(self, z: Vector) -> Vector:
        z += self.intercept
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-z)) if self.logistic else z


def _times(x: Any, coef: Vector) -> Vector:
    if isinstance(x, np.ndarray) and x.dtype != np.float64:  # in parts, or NumPy would copy it all
        z = np.concatenate(
            [[], *(part @ coef for _, part in Block(x, np.empty(len(x))).dense_parts())]
        )
    else:
        z = x @ coef
    if not np.isfinite(z).all():
        raise InputError(f"row {np.argmin(np.isfinite(z))} of X holds NaN or an infinity")
    return np.asarray(z)


def _moments(block: Block) -> tuple[Any, Any, Any]:
    """The weight of y, its mean, and its sum of squares about that."""
    weights = np.ones_like(block.y) if block.weights is None else block.weights
    mean = weights @ block.y / (weights.sum() or 1)
    return weights.sum(), mean, weights @ (block.y - mean) ** 2
