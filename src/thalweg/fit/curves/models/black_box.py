"""A model that can only be called, such as an ODE's solver: on all its rows, in their order."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.fit.convergence import ROUNDING
from thalweg.fit.curves.data import Readings, Series
from thalweg.fit.curves.models.function import Binding
from thalweg.fit.curves.models.model import CurveModel, Noise
from thalweg.native.primitives import peek, vector_at
from thalweg.native.structs import Address, Matrix, Vector, callback
from thalweg.noise import SAMPLES, noise_level

_PROGRAM = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_int64] * 5)
_ROUGH = 1e-14  # of the predictions: noise that is more than rounding
_NEAR_ENOUGH, _TRIES = 30, 4  # a step that is within this factor of the best one is kept
_LONGEST = 1e3  # times the usual share of its parameter, however little that matters
_SHORTER = 0.25  # than the textbook's central step: curves bend sooner than they change wholly
_COUPLED = 1e-4  # of the curve: a solver's error changes less when it has one row fewer
_SPACING = 5e-3  # of the curve, between samples of noise: wide enough to meet a solver's jumps


class BlackBox(CurveModel):
    """Its slopes are differences, by steps that change the curve by the root of its noise."""

    rowwise = False

    def __init__(self, function: Any, binding: Binding, why: str, noise: Noise) -> None:
        super().__init__(
            binding.text, binding.measured(), [*binding.inputs], [*binding.parameters], noise
        )
        self.function, self.binding, self.why = function, binding, why
        self.linear = self.jumps = np.zeros(len(self.parameters), np.int64)
        self.bounds = self.unbounded
        self._sizes = np.zeros(len(self.parameters))  # changes that would alter the curve wholly
        self._errors: list[BaseException] = []
        self._latest: tuple[Any, Any] = None, None
        self._series: Sequence[Vector] = ()  # all groups' rows, if some are seen but not fitted
        self._edges = np.zeros(1, np.int64)  # of the groups among those

    @property
    def program(self) -> BlackBox:  # type: ignore[override]
        return self

    def under(self, noise: Noise) -> BlackBox:
        other = copy.copy(self)
        CurveModel.__init__(other, self.text, self.measured, self.inputs, self.parameters, noise)
        vars(other).pop("projected", None)
        return other

    def ready(self, evaluations: int = 0) -> Address:
        return callback(_PROGRAM(self._answer))

    def workspace(self) -> Vector:
        return np.empty(0)

    def reraise(self) -> None:
        if self._errors:
            raise self._errors.pop()

    def _answer(self, _: int, rows: int, given: int, wanted: int, __: int) -> float:
        try:
            width = len(self.columns) + bool(self._series) + bool(self.noise.weighting)
            columns = [vector_at(peek(given + 8 * k), rows) for k in range(width)]
            shared = range(width, width + len(self.parameters) + 1)
            *θ, scale = (vector_at(peek(given + 8 * k), 1)[0] for k in shared)
            if self._latest[0] != (key := (peek(given), rows, θ)):
                self._latest = key, self._defined(columns, np.array(θ))
            f, slopes = self._latest[1]
            loss, root, residual, _ = self.scoring(columns, f, scale)
            with np.errstate(all="ignore"):
                row = [*(root * slopes), residual, root, root * self.observed(columns), loss]
            for k in range(self.outputs):
                vector_at(peek(wanted + 8 * k), rows)[:] = row[k]
        except BaseException as error:
            self._errors.append(error)
        return float(bool(self._errors))

    def _defined(self, columns: Sequence[Vector], θ: Vector) -> tuple[Vector, Matrix]:
        """Once it has worked, a failure of arithmetic only says that a step went too far."""
        try:
            return self.with_slopes(columns, θ)
        except ArithmeticError, ValueError:
            if self._latest[0] is None:
                raise
        return (nothing := np.full(len(columns[0]), np.nan)), np.tile(nothing, (len(θ), 1))

    def run_over(self, series: Series, θ: Vector) -> Readings:
        """The rows to fit. It is called on the others too, since a filter goes by position.

        If there are any, each row gets its place among all, in a column after the model's own.
        """
        width, rows = len(self.columns), series.rows.only(series.counted)
        known = ~np.isnan(series.rows.columns[: len(self.inputs)]).any(axis=0) | series.counted
        for label in np.unique(series.labels[~known]):
            own = slice(*series.labels.searchsorted([label, label + 1]))
            self._refuse_gaps(series.rows.take(own), known[own], θ)
        if np.array_equal(known, series.counted):
            return rows
        self._series = series.rows.only(known).columns[:width]
        self._edges = series.labels[known].searchsorted(np.arange(len(series.groups) + 1))
        places = np.flatnonzero(series.counted[known]).astype(float)
        return Readings([*rows.columns[:width], places, *rows.columns[width:]], rows.clusters)

    def _refuse_gaps(self, rows: Readings, known: Any, θ: Vector) -> None:
        """A row with no input cannot be seen, so the others must not depend on it."""
        if len(rows := rows.take(known)) <= 2 or np.trim_zeros(known).all():
            return
        others = np.arange(len(rows)) != len(rows) // 2
        whole = self._called(rows.columns, θ)[others]
        fewer = self._called(rows.take(others).columns, θ)
        if np.abs(whole - fewer).max() > _COUPLED * np.ptp(whole):
            raise InputError(
                f"a row has a gap in {checks.listing(self.inputs)}, and the model's result for one"
                " row depends on the others, so leaving it out would shift them; fill in the gap"
            )

    def curve(self, columns: Sequence[Vector], θ: Any) -> Vector:
        if not self._series or len(columns) <= len(self.columns):  # new rows have only inputs
            return self._called(columns, θ)
        places = columns[len(self.columns)].astype(np.int64)
        first, stop = self._edges[self._edges.searchsorted(places[0], "right") - 1 :][:2]
        whole = self._called([column[first:stop] for column in self._series], θ)
        return np.asarray(whole[places - first])

    def _called(self, columns: Any, θ: Any) -> Vector:
        with np.errstate(all="ignore"):
            own = [column.copy() for column in columns[: len(self.inputs)]]
            found = np.asarray(self.binding.call(self.function, own, np.asarray(θ)))
        rows = len(columns[0])
        if found.dtype.kind not in "fiub" or found.squeeze().shape not in ((rows,), ()):
            raise InputError(
                f"the model must return a real number for each of its {rows:,} rows, but it"
                f" returned {found.dtype} of shape {found.shape}"
            )
        return np.broadcast_to(found.ravel(), rows).astype(float)

    def with_slopes(self, columns: Sequence[Vector], θ: Any) -> tuple[Vector, Matrix]:
        f, θ = self.curve(columns, θ), np.array(θ)
        slopes = np.zeros((len(θ), len(f)))
        if (known := np.isfinite(f)).any() and (size := np.abs(f[known]).max()) < math.inf:
            for j in np.flatnonzero(self.bounds[0] < self.bounds[1]).tolist():
                slopes[j] = self._slope(columns, θ, j, f, size or 1.0)
        return f, slopes

    @np.errstate(all="ignore")
    def _slope(self, columns: Sequence[Vector], θ: Vector, j: int, f: Vector, size: float) -> Any:
        """Forward while the function is smooth, and otherwise central, by longer steps."""
        share = _SHORTER * self.roughness ** (1 / 3) if self.roughness else math.sqrt(ROUNDING)
        longest = abs(θ[j]) * min(_LONGEST, 0.1 / share)
        extent = self._sizes[j] or abs(θ[j]) or 1.0
        for _ in range(_TRIES):
            step = max(share * extent, 4 * math.ulp(θ[j]))
            ends = np.array([-step * bool(self.roughness), step])
            ends = ends if θ[j] + step <= self.bounds[1][j] or self.roughness else -ends
            ends = (θ[j] + ends).clip(self.bounds[0][j], self.bounds[1][j])
            low, high = (f if end == θ[j] else self._moved(columns, θ, j, end) for end in ends)
            slope = (high - low) / (ends[1] - ends[0])
            effect = np.fmax.reduce(np.abs(slope))
            best = size / effect if effect > 0 else extent / share
            best = min(best, longest) if longest and effect * longest > size / _LONGEST else best
            if not 0 < best < math.inf or extent / _NEAR_ENOUGH < best < extent * _NEAR_ENOUGH:
                break
            extent = best
        self._sizes[j] = extent if effect > 0 else 0.0
        return slope

    def _moved(self, columns: Sequence[Vector], θ: Vector, j: int, value: float) -> Vector:
        return self.curve(columns, np.where(np.arange(len(θ)) == j, value, θ))

    def finds_noise(self, columns: Sequence[Vector], θ: Vector) -> bool:
        """Measure its roughness along a line, and return whether that is more than rounding."""
        way = _SPACING * np.minimum(self._sizes, np.where(θ, np.abs(θ), np.inf))
        way = np.where(way > 0, way, _SPACING * np.abs(θ)) * (self.bounds[0] < self.bounds[1])
        way[θ + SAMPLES * way > self.bounds[1]] *= -1
        try:
            line = np.array([self.curve(columns, θ + k * way) for k in range(SAMPLES)])
        except ArithmeticError, ValueError:
            return False
        some = line[:, :: len(line[0]) // 50 + 1].T
        with np.errstate(all="ignore"):
            found = np.linalg.norm([*map(noise_level, some.copy())]) / np.linalg.norm(some[:, 0])
        if found > _ROUGH:
            self.roughness, self._latest = float(found), ((), None)
            self._sizes[:] = 0
        return bool(found > _ROUGH)
