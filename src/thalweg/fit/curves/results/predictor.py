"""A fitted curve at work: predictions, and what a `Fit` computes on request."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from thalweg.errors import InputError
from thalweg.fit.blocks import Source
from thalweg.fit.curves.data import Readings
from thalweg.fit.curves.models.model import CurveModel, Weighting
from thalweg.fit.curves.results.sandwich import Part, robust_roots
from thalweg.fit.curves.solver import Lone
from thalweg.fit.families import Family
from thalweg.fit.inverse import Inverse, lengths
from thalweg.formula.names import natural_order
from thalweg.native.structs import Matrix, Vector
from thalweg.tables.columns import Reader, computed, read_columns
from thalweg.tables.table import Selection

_STRONG, _MOST_PAIRS = 0.95, 6  # a correlation that a summary mentions, and how many it does


@dataclass(frozen=True)
class Settings:
    """What is kept of a fit's setup: all of it can be pickled."""

    model: CurveModel
    lower: Vector
    upper: Vector
    bounded: bool
    absolute_sigma: bool
    reader: Reader
    given: str | None = None  # the column of sigma or of weights
    cov: str = "classic"

    @property
    def dispersion(self) -> float | None:
        return 1.0 if self.absolute_sigma else self.model.family.dispersion

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.lower < self.upper)) if self.bounded else len(self.lower)

    def held(self, θ: Any) -> Any:
        """Which parameters ended on a bound, in one fit or in a row for each of several."""
        return ((θ == self.lower) | (θ == self.upper)) & (self.lower < self.upper)

    def given_bounds(self, θ: Matrix, roots: Any) -> Any:
        """The roots of several fits' covariances, as if each parameter on a bound were fixed."""
        roots, held = roots.reshape(*θ.shape, -1).copy(), self.held(θ)
        for j in np.flatnonzero(held.any(axis=0)):
            fits = held[:, j] & (lengths(roots[:, j]) > 0)
            along = roots[fits, j, None] / lengths(roots[fits, j])[:, None, None]
            roots[fits] -= (roots[fits] * along).sum(axis=2, keepdims=True) * along
            roots[held[:, j], j] = 0
        return roots

    def facts(self) -> list[str]:
        """A column that has a parameter's name changes the model, so the summary lists them."""
        model, facts = self.model, []
        used = dict.fromkeys([*natural_order(model.inputs), *model.columns])
        if not model.rowwise:
            facts.append(f"The function was not traced, since {model.why}; slopes are differences.")
        facts += [model.family.weights] * (model.noise.weighting is Weighting.WEIGHTS)
        return [f"Read from the table: {', '.join(used)}.", *facts]


@dataclass
class Curve:
    settings: Settings
    θ: Vector  # in the model's order
    root: Matrix  # of the inverse
    rss: float
    chi2: float
    null: float
    fitted_scale: float
    source: Source | None  # the rows; not pickled
    robust: Callable[[], Matrix] | None = None  # its root, if other groups have a say in that
    is_mean: ClassVar[bool] = True

    @property
    def family(self) -> Family:
        return self.settings.model.family

    @property
    def dispersion(self) -> float | None:
        return self.settings.dispersion

    @property
    def cov(self) -> str:
        return self.settings.cov

    @property
    def scale(self) -> float:
        """That of Huber's residuals."""
        if not self.family.clip:
            raise AttributeError("scale")
        return float(self.fitted_scale)

    def deviance(self) -> float:
        return self.rss

    def pearson(self) -> float:
        return self.chi2

    @property
    def _rows(self) -> Source:
        if not self.source:
            raise InputError("this needs the data; read it before pickling a fit")
        return self.source

    def saturated(self, dispersion: float) -> float:
        return float(sum(self._rows.map(_saturated, self.settings.model, dispersion)))

    def residuals(self) -> Vector:
        return np.concatenate([*self._rows.map(_residuals, self.settings.model, self.θ)])

    def part(self) -> Part:
        noise = math.sqrt(self.chi2 / self._rows.rows)
        return Part(self._rows, self.θ, self.fitted_scale, self.root, noise)

    def sandwich(self) -> Inverse:
        model, none = self.settings.model, np.zeros(len(self.θ), bool)
        if self.robust:
            return Inverse(self.robust().take(model.shown, axis=0))
        (found,) = robust_roots(model, [self.part()], none, self.rank())
        return dataclasses.replace(found, root=found.root.take(model.shown, axis=0))

    def null_deviance(self) -> float:
        if not self.family.of_mean:
            return self.null if self.family.quadratic else math.nan
        rows, model, scale = Lone(self._rows), self.settings.model, np.zeros(1)
        weight, total = rows.total(_moments, model, self.θ[None], scale)
        return 2 * rows.total(_loss_at, model, (total / weight)[None], scale).item()

    def rank(self) -> int:
        return self.settings.rank

    def inverse(self) -> Inverse:
        return Inverse(self.root.take(self.settings.model.shown, axis=0))

    def facts(self) -> list[str]:
        model, root = self.settings.model, self.inverse().root
        names = [model.parameters[j] for j in model.shown]
        with np.errstate(all="ignore"):
            correlation = (unit := root / lengths(root)[:, None]) @ unit.T
        linked = np.argwhere(np.triu(np.abs(correlation) > _STRONG, 1))[:_MOST_PAIRS]
        pairs = ", ".join(f"{names[i]} and {names[j]} ({correlation[i, j]:.3f})" for i, j in linked)
        return [*self.settings.facts(), *[f"Strongly correlated: {pairs}."] * bool(pairs)]

    def without_rows(self) -> Curve:
        return dataclasses.replace(self, source=None, robust=None)

    def predict(self, data: Any, options: dict[str, Any]) -> Vector:
        model = self.settings.model
        columns, known = self._read(data, options, model.inputs)
        return _placed(known, model.curve(columns, self.θ) if len(columns[0]) else 0.0)

    def with_errors(
        self, data: Any, options: dict[str, Any], covariance: Inverse
    ) -> tuple[Vector, Vector, Any]:
        """The curve, its standard error, and a new row's variance."""
        model, variance = self.settings.model, np.ones(1)
        columns, known = self._read(data, options, model.inputs)
        f, slopes = model.with_slopes(columns, self.θ)
        errors = lengths(slopes[model.shown].T @ covariance.root)
        if model.noise.weighting is Weighting.SIGMA:
            try:
                (sigma,), given = self._read(data, options, [str(self.settings.given)])
            except InputError:
                return _placed(known, f), _placed(known, errors), None
            variance = _placed(given, sigma**2)
        return _placed(known, f), _placed(known, errors), variance

    def _read(
        self, data: Any, options: dict[str, Any], names: list[str]
    ) -> tuple[Sequence[Vector], Any]:
        """The complete rows of these columns, and a mask of those."""
        table = self.settings.reader.open(computed(data), names, options)
        selection = Selection(
            names or table.names[:1], numeric=names, keep_missing=True, every_row=True
        )
        block = read_columns(table, selection).whole()
        known = ~np.isnan(block[: len(names)]).any(axis=0)
        return list(block if known.all() else block.compress(known, axis=1)), known


def _placed(known: Any, values: Any) -> Vector:
    if np.shape(values) == known.shape:
        return values  # type: ignore[no-any-return]
    whole = np.full(len(known), np.nan)
    whole[known] = values
    return whole


def _saturated(block: Readings, model: CurveModel, dispersion: float) -> Any:
    assert model.family.distribution
    y, weights = model.observed(block.columns), model.precisions(block.columns)
    return model.family.distribution.saturated(y, weights, dispersion)


def _residuals(block: Readings, model: CurveModel, θ: Vector) -> Any:
    return model.observed(block.columns) - model.curve(block.columns, θ)


def _moments(model: CurveModel, columns: Sequence[Vector], *_: Any) -> Any:
    return (weights := model.precisions(columns)), weights * model.observed(columns)


def _loss_at(model: CurveModel, columns: Sequence[Vector], mean: Vector, scale: float) -> Any:
    return [model.scoring(columns, mean[0], scale).loss]
