"""What `fit` returns: one curve, or a table of them."""

import csv
import functools
import io
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thalweg.curves import fitter, marquardt
from thalweg.curves.fitter import Setup
from thalweg.curves.model import compiled_model
from thalweg.display import Displayed, Sheet, figure, point_text
from thalweg.files import replacing, writable
from thalweg.fitting.blocks import Source
from thalweg.fitting.result import Fit
from thalweg.native.structs import Integers, Matrix, Vector
from thalweg.status import Status
from thalweg.tables.columns import Reader, read_columns
from thalweg.tables.report import Report, Reported
from thalweg.tables.table import Selection

VERDICTS = {
    marquardt.FITTED: (
        Status.CONVERGED,
        "The parameters are at a minimum of the squared residuals.",
    ),
    marquardt.TIED: (
        Status.UNIDENTIFIABLE,
        "The data cannot tell apart, or do not depend on, {tied}. Fix or remove a parameter, or"
        " measure where they matter.",
    ),
    marquardt.POOR: (
        Status.STALLED,
        "The fit is no better than the mean. Check the model, or give other starting values.",
    ),
    marquardt.STUCK: (
        Status.STALLED,
        "Stalled short of a minimum. Give other starting values, or bounds.",
    ),
    marquardt.OUT_OF_STEPS: (
        Status.MAXITER,
        "Ran out of steps: parameters may be drifting without limit. Give bounds, or a simpler"
        " model.",
    ),
    marquardt.UNDEFINED: (
        Status.DIVERGED,
        "The model or its slope is NaN or infinite on some rows, for every start that was tried.",
    ),
}
_NEARLY = 4.0  # a rival this many times the noise's variance worse is within two standard errors
_LISTED = 20
_NOTHING_LEFT_OUT = Report()


@dataclass(frozen=True)
class Settings:
    """What is kept of a fit's setup: all of it can be pickled."""

    key: tuple[Any, ...]  # of the model
    lower: Vector
    upper: Vector
    absolute_sigma: bool
    reader: Reader
    started: bool  # every start was given

    def data_used(self) -> str:
        """A column that has a parameter's name changes the model, so the summary lists them."""
        return f"Read from the table: {', '.join(compiled_model(*self.key).columns)}."

    def dof(self, nobs: Any) -> Any:
        return nobs - np.count_nonzero(self.lower < self.upper)

    def noise(self, rss: Any, nobs: Any) -> Any:
        dof = self.dof(nobs)
        return 1 + 0 * rss if self.absolute_sigma else np.sqrt(rss / np.where(dof > 0, dof, np.nan))


@dataclass(repr=False, eq=False, kw_only=True)
class CurveFit(Fit):
    """`rss` is the sum of squared residuals, each divided by its `sigma`."""

    rss: float
    settings: Settings
    row: Vector
    source: Any  # the rows, for pictures; not pickled

    @classmethod
    def of(
        cls, setup: Setup | None, settings: Settings, row: Vector, nobs: int, **rest: Any
    ) -> "CurveFit":
        names = (
            compiled_model(*settings.key).parameters if setup is None else setup.model.parameters
        )
        numbers = row.tolist()
        count, rss = len(names), numbers[fitter.RSS]
        status, message = VERDICTS[int(numbers[fitter.ENDING])]
        if status is Status.UNIDENTIFIABLE:
            tied = [name for j, name in enumerate(names) if math.isnan(numbers[(2 + j) * count])]
            message = message.format(tied=", ".join(tied))
        if numbers[fitter.SEARCHED]:
            message += " The given start led to a worse fit, so" * settings.started
            message += (
                " it was found by a search."
                if settings.started
                else " Starting values were found by a search."
            )
        if status is Status.CONVERGED and numbers[fitter.RIVAL_RSS] - rss < _NEARLY * rss / max(
            nobs - count, 1
        ):
            rival = point_text(numbers[count : 2 * count], names.__getitem__, 4)
            message += f" A different fit is nearly as good: {rival}."
        held = [
            n
            for n, v, a, b in zip(
                names, numbers, settings.lower.tolist(), settings.upper.tolist(), strict=False
            )
            if a < b and v in (a, b)
        ]
        if held:
            message += f" At a bound, where error bars are only a guide: {', '.join(held)}."
        params, nit = dict(zip(names, numbers, strict=False)), int(numbers[fitter.STEPS])
        fields: dict[str, Any] = {
            "status": status,
            "message": message,
            "nit": nit,
            "method": "auto",
            "report": _NOTHING_LEFT_OUT,
            "source": None,
        } | rest
        return cls(params=params, nobs=nobs, rss=rss, settings=settings, row=row, **fields)

    @property
    def dof(self) -> float:
        return math.inf if self.settings.absolute_sigma else float(self.settings.dof(self.nobs))

    @property
    def r2(self) -> float:
        return 1 - self.rss / tss if (tss := float(self.row[fitter.TSS])) > 0 else math.nan

    def predict(self, data: Any, **options: Any) -> Vector:
        """The model's right side on a table; NaN where a row has a missing value."""
        model = compiled_model(*self.settings.key)
        inputs, rows = self._inputs(data, options)
        return np.broadcast_to(model.curve(self.params | inputs), rows).copy()

    def band(self, data: Any, level: float = 0.95, **options: Any) -> tuple[Vector, Vector]:
        """The low and high edge of the curve's confidence band on a table."""
        model, (inputs, rows) = compiled_model(*self.settings.key), self._inputs(data, options)
        slopes = model.curve.gradient(self.params | inputs)[
            [model.curve.position(n) for n in self.params]
        ]
        error = np.broadcast_to(
            np.linalg.norm(self.spread.T @ slopes, axis=0), rows
        ) * self.critical_value(level)
        middle = model.curve(self.params | inputs)
        return middle - error, middle + error

    def _inputs(self, data: Any, options: Mapping[str, Any]) -> tuple[dict[str, Vector], int]:
        names = compiled_model(*self.settings.key).inputs
        data = data.compute() if hasattr(data, "dask") else data
        table = self.settings.reader.open(data, names, options)
        selection = Selection(
            names or table.names[:1], numeric=names, keep_missing=True, every_row=True
        )
        read = read_columns(table, selection)
        return dict(zip(names, read.whole(), strict=False)), read.account.rows

    def _spread(self) -> Matrix:
        count = len(self.params)
        inverse = self.row[2 * count : (2 + count) * count].reshape(count, count)
        return np.asarray(inverse * self.settings.noise(self.rss, self.nobs))

    def _facts(self) -> list[str]:
        names, linked = list(self.params), np.triu(np.abs(self.correlation) > 0.95, 1)
        pairs = [
            f"{names[i]} and {names[j]} ({self.correlation[i, j]:.3f})"
            for i, j in np.argwhere(linked)[:6]
        ]
        facts = [
            self.settings.data_used(),
            f"R² {self.r2:.6f}, residual sum of squares {figure(self.rss, 7)}.",
        ]
        return facts + [f"Strongly correlated: {', '.join(pairs)}."] * bool(pairs)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}


@dataclass(repr=False, eq=False)
class GroupFits(Displayed, Reported):
    """An array for each field, in the sorted order of `groups`. `fits[group]` is a `Fit`."""

    by: str
    groups: NDArray[Any]
    nobs: Integers
    report: Report
    results: Matrix
    settings: Settings
    columns: list[Vector]  # sorted by group

    @functools.cached_property
    def params(self) -> dict[str, Vector]:
        return dict(
            zip(compiled_model(*self.settings.key).parameters, self.results.T, strict=False)
        )

    @functools.cached_property
    def stderr(self) -> dict[str, Vector]:
        count = len(self.params)
        inverses = self.results[:, 2 * count : (2 + count) * count].reshape(-1, count, count)
        errors = np.linalg.norm(inverses, axis=2).T * self.settings.noise(self.rss, self.nobs)
        return dict(zip(self.params, errors, strict=True))

    @property
    def rss(self) -> Vector:
        return self.results[:, fitter.RSS]

    @property
    def success(self) -> NDArray[np.bool_]:
        return np.asarray(self.results[:, fitter.ENDING] == marquardt.FITTED)

    @functools.cached_property
    def status(self) -> NDArray[np.object_]:
        statuses = np.array([None, *(VERDICTS[ending][0] for ending in sorted(VERDICTS))], object)
        return np.asarray(statuses[self.results[:, fitter.ENDING].astype(int)])

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Any]:
        yield from self.groups.tolist()

    def __getitem__(self, group: Any) -> CurveFit:
        if not len(found := np.flatnonzero(self.groups == group)):
            raise KeyError(group)
        first, rows = self.nobs[: found[0]].sum(), int(self.nobs[found[0]])
        source = Source(lambda _: [column[first : first + rows] for column in self.columns], [rows])
        return CurveFit.of(None, self.settings, self.results[found[0]], rows, source=source)

    def table(self) -> Mapping[str, NDArray[Any]]:
        """A dict of columns, which any frame library takes."""
        errors = {f"{name}_stderr": values for name, values in self.stderr.items()}
        ends = {"status": self.status.astype(str), "nobs": self.nobs, "rss": self.rss}
        ours = {
            f"fit_{name}" if name in (self.by, *self.params) else name: v
            for name, v in ends.items()
        }
        return {self.by: self.groups, **self.params, **errors, **ours}

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `table()`. Text that a spreadsheet would run as a formula gets an apostrophe."""
        table, text = self.table(), io.StringIO()
        rows = zip(*(column.tolist() for column in table.values()), strict=True)
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)  # to some, a semicolon ends a cell
        writer.writerows([_inert(cell) for cell in row] for row in (list(table), *rows))
        with replacing(writable(path)) as stream:
            stream.write(text.getvalue().encode())

    def summary(self) -> str:
        return self.sheet().text()

    def sheet(self) -> Sheet:
        rows = [
            (
                str(group),
                *(
                    f"{figure(v[i], 6)} ± {figure(self.stderr[n][i], 2)}"
                    for n, v in self.params.items()
                ),
                f"{self.nobs[i]:,}",
                str(self.status[i]),
            )
            for i, group in enumerate(self.groups[:_LISTED])
        ]
        notes = [f"{len(self) - _LISTED:,} more groups are not listed."] * (len(self) > _LISTED)
        notes += [*self.report.sentences(int(self.nobs.sum())), self.settings.data_used()]
        title = f"{np.count_nonzero(self.success):,} of {len(self):,} fits converged."
        return Sheet(title, (self.by, *self.params, "rows", "status"), rows, notes)


def _inert(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@"):
        return f"'{cell}"
    return "" if cell != cell else cell
