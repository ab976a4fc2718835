"""What `fit` returns for groups: a table of curves."""

import contextlib
import csv
import dataclasses
import functools
import io
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thalweg import checks
from thalweg.display import Displayed, Sheet, figure
from thalweg.errors import InputError
from thalweg.files import replacing, writable
from thalweg.fit.curves.marquardt import Ending
from thalweg.fit.curves.residuals import PATTERN
from thalweg.fit.curves.results.conclusion import VERDICTS, result_of
from thalweg.fit.curves.results.predictor import Curve, Settings
from thalweg.fit.curves.results.sandwich import robust_roots
from thalweg.fit.curves.solver import Found, Groups
from thalweg.fit.digits import with_error
from thalweg.fit.inverse import Inverse, lengths
from thalweg.fit.result import Fit
from thalweg.native.structs import Integers, Vector
from thalweg.status import Status
from thalweg.tables.report import Report, Reported

_LISTED = 20


@dataclass(repr=False, eq=False)
class GroupFits(Displayed, Reported):
    """An array for each field, in the sorted order of `groups`. `fits[group]` is a `Fit`."""

    by: str
    groups: NDArray[Any]
    report: Report
    found: Found
    settings: Settings
    rows: Groups
    shared: tuple[str, ...] = ()
    advice: str = ""  # for the groups that failed, if one cause was found

    @property
    def nobs(self) -> Integers:
        return self.rows.sizes

    def _by_name(self, table: Any) -> dict[str, Vector]:
        model = self.settings.model
        return {model.parameters[j]: table[:, j] for j in model.shown}

    @functools.cached_property
    def params(self) -> dict[str, Vector]:
        return self._by_name(self.found.outcomes.θ)

    @functools.cached_property
    def stderr(self) -> dict[str, Vector]:
        outcomes, settings = self.found.outcomes, self.settings
        if settings.cov != "classic":
            errors = lengths(self._robust_roots)
        else:
            errors = lengths(settings.given_bounds(outcomes.θ, outcomes.inverses))
            spare = np.where(self.nobs > settings.rank, self.nobs - settings.rank, np.nan)
            variance = self.overall.reduced_chi2 if self.shared else outcomes.pearson / spare
            errors *= np.sqrt(np.reshape(settings.dispersion or variance, (-1, 1)))
        errors[settings.held(outcomes.θ) | np.isnan(outcomes.rss)[:, None]] = np.nan
        return self._by_name(errors)

    @functools.cached_property
    def pvalues(self) -> dict[str, Vector]:
        each = [self._fit(index).pvalues for index in range(len(self))]
        return {name: np.array([p[name] for p in each]) for name in self.params}

    @functools.cached_property
    def _robust_roots(self) -> Any:
        model, used = self.settings.model, np.flatnonzero(np.isfinite(self.deviance)).tolist()
        shared, rank = np.isin(model.parameters, self.shared), self.overall.predictor.rank()
        parts = [self._curve(index).part() for index in used]
        roots = np.full((len(self), len(shared), len(shared)), np.nan)
        if self.shared and parts:
            roots[used] = [found.root for found in robust_roots(model, parts, shared, rank)]
        for index, part in zip(used, () if self.shared else parts, strict=False):
            with contextlib.suppress(InputError):  # it may have one cluster alone
                roots[index] = robust_roots(model, [part], shared, self.settings.rank)[0].root
        return roots

    @functools.cached_property
    def overall(self) -> Fit:
        """All groups as one fit, with one noise: its parameters are the shared ones.

        Its `aic`, or an F test on its `deviance` and `dof`, says whether sharing is justified.
        """
        outcomes, first = self.found.outcomes, self.nobs.argmax().item()
        fit = result_of(self.settings, self.found, first, self.rows.source, self.report)
        used = self.nobs > 0
        sums = {"rss": outcomes.rss, "chi2": outcomes.pearson, "null": outcomes.null}
        fields: dict[str, Any] = vars(fit.predictor) | {
            name: float(v[used].sum()) for name, v in sums.items()
        }
        sharing = np.isin(self.settings.model.parameters, self.shared)
        free, groups = self.settings.lower < self.settings.upper, np.count_nonzero(used)
        count = int(np.count_nonzero(free & sharing) + groups * np.count_nonzero(free & ~sharing))
        fields["robust"] = lambda: self._robust_roots[first]
        converged = np.count_nonzero(self.success)
        return dataclasses.replace(
            fit,
            params={name: fit.params[name] for name in self.shared},
            status=[*self.status[used & ~self.success], Status.CONVERGED][0],
            message=" ".join(
                [f"{converged:,} of {len(self):,} groups converged.", *self._remarks()]
            ),
            at_bounds=tuple(name for name in fit.at_bounds if name in self.shared),
            predictor=AllGroups(**fields, shared=self.shared, count=count),
        )

    @property
    def deviance(self) -> Vector:
        return self.found.outcomes.rss

    @property
    def rss(self) -> Vector | None:
        return self.deviance if self.settings.model.family.quadratic else None

    @property
    def success(self) -> NDArray[np.bool_]:
        return np.asarray(self.found.outcomes.endings == Ending.FITTED)

    @functools.cached_property
    def status(self) -> NDArray[np.object_]:
        statuses = np.array([VERDICTS[ending][0] for ending in Ending], object)
        return np.asarray(statuses[self.found.outcomes.endings])

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Any]:
        yield from self.groups.tolist()

    def __getitem__(self, group: Any) -> Fit:
        if not len(places := np.flatnonzero(self.groups == group)):
            raise KeyError(group)
        return self._fit(int(places[0]))

    def _fit(self, index: int) -> Fit:
        fit = result_of(self.settings, self.found, index, self.rows.own(index), Report())
        if self.advice and fit.nobs and not fit.success:
            fit.message = self.advice
        if self.shared and isinstance(fit.predictor, Curve):
            fit.predictor.robust, fit.overall = lambda: self._robust_roots[index], self.overall
        return fit

    def _curve(self, index: int) -> Curve:
        return self._fit(index).predictor  # type: ignore[return-value]

    def table(self) -> Mapping[str, NDArray[Any]]:
        """A dict of columns, which any frame library takes."""
        errors = {f"{name}_stderr": values for name, values in self.stderr.items()}
        measure = "deviance" if self.rss is None else "rss"
        ends = {"status": self.status.astype(str), "nobs": self.nobs, measure: self.deviance}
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

    def _remarks(self) -> list[str]:
        misfits = self.groups[self.success & (self.found.outcomes.pattern > PATTERN)]
        misfit = f"The model does not describe the data fully in {checks.listing(misfits)}."
        return [misfit] * bool(len(misfits)) + [self.advice] * bool(self.advice)

    def summary(self) -> str:
        return self.sheet().text()

    def sheet(self) -> Sheet:
        rows = [
            (
                str(group),
                *(with_error(v[i], self.stderr[n][i]) for n, v in self.params.items()),
                f"{self.nobs[i]:,}",
                str(self.status[i]),
            )
            for i, group in enumerate(self.groups[:_LISTED])
        ]
        notes = [f"{len(self) - _LISTED:,} more groups are not listed."] * (len(self) > _LISTED)
        notes += [*self.report.sentences(int(self.nobs.sum())), *self.settings.facts()]
        if self.shared:
            aic = f" AIC {figure(aic, 7)}." if math.isfinite(aic := self.overall.aic) else ""
            notes.append(f"Shared by all groups: {checks.listing(self.shared)}.{aic}")
        notes += self._remarks()
        title = f"{np.count_nonzero(self.success):,} of {len(self):,} fits converged."
        return Sheet(title, (self.by, *self.params, "rows", "status"), rows, notes)


@dataclass(kw_only=True)
class AllGroups(Curve):
    """Their rows and sums, with one group's covariance for the parameters that they share."""

    shared: tuple[str, ...]
    count: int  # of all free parameters

    def rank(self) -> int:
        return self.count

    def _of_shared(self, whole: Inverse) -> Inverse:
        names = [self.settings.model.parameters[j] for j in self.settings.model.shown]
        return Inverse(whole.root[[names.index(name) for name in self.shared]])

    def inverse(self) -> Inverse:
        return self._of_shared(super().inverse())

    def sandwich(self) -> Inverse:
        return self._of_shared(super().sandwich())

    def facts(self) -> list[str]:
        return [
            *self.settings.facts(),
            f"With the groups' own, {self.count:,} parameters are free.",
        ]

    def predict(self, *_: Any) -> Any:
        raise InputError("each group has a curve of its own: use fits[group]")

    def with_errors(self, *_: Any) -> Any:
        return self.predict()

    def residuals(self) -> Any:
        return self.predict()


def _inert(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@"):
        return f"'{cell}"
    return "" if cell != cell else cell
