"""What every fit returns: parameters, how sure they are, and a summary."""

import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from thalweg import checks
from thalweg.display import Displayed, Sheet, figure
from thalweg.errors import InputError
from thalweg.fit.digits import chance, digits_for
from thalweg.fit.distributions import t_quantile, t_tails
from thalweg.fit.families import Family
from thalweg.fit.inverse import Inverse, lengths
from thalweg.formula.formula import Formula
from thalweg.formula.tokens import plain
from thalweg.native.structs import Matrix, Vector
from thalweg.status import Status
from thalweg.tables.report import Report, Reported

_LISTED = 60
_MOST_COVARIANCES = 10_000  # parameters
_OF_THE_PREDICTOR = ("coef", "intercept", "classes", "target", "scale")


class Predictor(Protocol):
    """A fitted model with its rows: linear in their columns, or a curve."""

    is_mean: ClassVar[bool]  # and not what the family's link makes of it

    @property
    def family(self) -> Family: ...
    @property
    def dispersion(self) -> float | None: ...
    @property
    def cov(self) -> str: ...
    def deviance(self) -> float: ...
    def pearson(self) -> float: ...
    def saturated(self, dispersion: float) -> float: ...
    def residuals(self) -> Vector: ...
    def sandwich(self) -> Inverse: ...
    def with_errors(
        self, data: Any, options: dict[str, Any], covariance: Inverse
    ) -> tuple[Vector, Vector, Any]: ...
    def null_deviance(self) -> float: ...
    def rank(self) -> int: ...
    def inverse(self) -> Inverse: ...
    def predict(self, data: Any, options: dict[str, Any]) -> Any: ...
    def facts(self) -> list[str]: ...
    def without_rows(self) -> Predictor: ...


@dataclass(repr=False, eq=False, kw_only=True)
class Fit(Displayed, Reported):
    """`stderr` is computed when first asked for. It is NaN where the data fix no value."""

    params: dict[str, float]
    status: Status
    message: str
    nobs: int
    report: Report
    nit: int
    method: str
    predictor: Predictor
    at_bounds: tuple[str, ...] = ()  # these parameters have no standard error
    overall: Fit | None = None  # of all groups, if this one shares parameters with them
    lr: float | None = None
    path: Matrix | None = None  # with record=True: a row of parameters for each step
    values: Vector | None = None  # the loss at each step

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_THE_PREDICTOR or not hasattr(self.predictor, name):
            raise AttributeError(f"this Fit has no attribute {name!r}")
        return getattr(self.predictor, name)

    @property
    def success(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def family(self) -> str:
        return self.predictor.family.name

    @functools.cached_property
    def deviance(self) -> float:
        """Twice the summed loss; for least squares, the same as `rss`."""
        return self.predictor.deviance()

    @property
    def rss(self) -> float | None:
        """The weighted sum of squared residuals, for least squares."""
        return self.deviance if self.predictor.family.quadratic else None

    @functools.cached_property
    def r2(self) -> float:
        """The share of the deviance explained: R², or McFadden's for a logistic fit."""
        with np.errstate(all="ignore"):
            null = self.predictor.null_deviance()
        return 1 - self.deviance / null if null > 0 else math.nan

    @property
    def cov(self) -> str:
        """The kind of its standard errors: "classic", "robust" or "cluster"."""
        return self.predictor.cov

    @property
    def _spare(self) -> int:
        return self.overall._spare if self.overall else self.nobs - self.predictor.rank()

    @property
    def dof(self) -> float:
        """Of the estimates' t distribution; infinite where statsmodels takes them as normal."""
        known = self.predictor.family.distribution
        exact = known and known.exact and self.cov == "classic" and not self.predictor.dispersion
        return self._spare if exact else math.inf

    @functools.cached_property
    def reduced_chi2(self) -> float:
        """Pearson's χ² for each degree of freedom. Well over 1, counts are overdispersed."""
        family = self.predictor.family
        if self.overall:
            return self.overall.reduced_chi2
        if self._spare <= 0 or not family.distribution:
            return math.nan
        return (self.deviance if family.quadratic else self.predictor.pearson()) / self._spare

    @property
    def _dispersion(self) -> float:
        return self.predictor.dispersion or self.reduced_chi2

    @functools.cached_property
    def loglik(self) -> float:
        """NaN for Huber's and typed families, which have no likelihood."""
        if self.overall:
            return self.overall.loglik
        if not (known := self.predictor.family.distribution):
            return math.nan
        own = known.exact and not self.predictor.dispersion
        if not (dispersion := self.deviance / self.nobs if own else self._dispersion):
            return math.inf
        return self.predictor.saturated(dispersion) - self.deviance / dispersion / 2

    @property
    def aic(self) -> float:
        return 2 * ((self.overall or self).predictor.rank() - self.loglik)

    @property
    def bic(self) -> float:
        whole = self.overall or self
        return whole.predictor.rank() * math.log(whole.nobs) - 2 * self.loglik

    @property
    def residuals(self) -> Vector:
        """y less its prediction, for the rows that were used."""
        return self.predictor.residuals()

    @functools.cached_property
    def pvalues(self) -> dict[str, float]:
        """Two-sided, for each parameter's being zero. NaN for one that was fixed."""
        errors = np.array([error or math.nan for error in self.stderr.values()])
        with np.errstate(all="ignore"):
            ratios = np.abs(list(self.params.values())) / errors
        return dict(zip(self.params, t_tails(ratios, self.dof), strict=True))

    def derive(self, formula: str) -> tuple[float, float]:
        """A formula of the parameters, and its standard error by the delta method.

        A name such as `region[north]` goes in backticks.
        """
        function = Formula.knowing(formula, self.params)
        places = {plain(name): at for at, name in enumerate(self.params)}
        used = [places[checks.choice("a parameter", name, places)] for name in function.variables]
        point = np.array(list(self.params.values()))[used].tolist()
        slopes, covariance = function.gradient(*point), self._covariance
        own = 0 if covariance.diagonal is None else slopes**2 @ covariance.diagonal[used]
        error = math.hypot(lengths(slopes @ covariance.root[used]), math.sqrt(own))
        return float(function(*point)), error

    def interval(
        self, data: Any, kind: str = "mean", level: float = 0.95, **options: Any
    ) -> tuple[Vector, Vector]:
        """For each row, the ends of an interval for its "mean", or for a new "observation"."""
        family, t = self.predictor.family, self.critical_value(level)
        quantile = family.distribution and family.distribution.quantile
        if checks.choice("kind", kind, ("mean", "observation")) != "mean" and not quantile:
            raise InputError(f'{family.name} has no interval for an observation; use kind="mean"')
        z, error, variance = self.predictor.with_errors(data, options, self._covariance)
        low: Any = -math.inf
        high: Any = math.inf
        if self.predictor.is_mean:  # near the range's ends, the link would stretch them for ever
            inside = np.clip(z, 0, family.top) if family.of_mean else z
            low, high = inside - math.e * t * error, inside + math.e * t * error
            z, error = family.linked(z, error)
        with np.errstate(all="ignore"):
            if kind == "mean" or not quantile:
                ends = family.mean(z - t * error), family.mean(z + t * error)
                return np.maximum(ends[0], low), np.minimum(ends[1], high)
            if variance is None:
                raise InputError("for a new observation, the table needs the sigma column too")
            given = family.mean(z), error, self._dispersion * variance, self.dof
            return quantile((1 - level) / 2, *given), quantile((1 + level) / 2, *given)

    def predict(self, data: Any, **options: Any) -> Vector:
        """Fitted values, or the event's probabilities. A table's incomplete rows give NaN.

        options: `decimal`, `sheet` and `encoding`, for a table; `offset`, if the fit had an array.
        """
        return self.predictor.predict(data, options)  # type: ignore[no-any-return]

    @functools.cached_property
    def _covariance(self) -> Inverse:
        if self.cov != "classic":
            return self.predictor.sandwich()
        inverse, noise = self.predictor.inverse(), self._dispersion
        diagonal = None if inverse.diagonal is None else inverse.diagonal * noise
        return Inverse(inverse.root * math.sqrt(noise), diagonal)

    @functools.cached_property
    def stderr(self) -> dict[str, float]:
        errors, own = lengths(self._covariance.root), self._covariance.diagonal
        errors = errors if own is None else np.hypot(errors, np.sqrt(own))
        held = dict.fromkeys(self.at_bounds, math.nan)
        return dict(zip(self.params, errors.tolist(), strict=True)) | held

    @property
    def covariance(self) -> Matrix:
        """In the order of `params`."""
        return self._in_units(np.ones(len(self.params)))

    @property
    def correlation(self) -> Matrix:
        return self._in_units(np.array([error or math.nan for error in self.stderr.values()]))

    def _in_units(self, units: Vector) -> Matrix:
        if len(units) > _MOST_COVARIANCES:
            raise InputError(
                f"this matrix is for up to {_MOST_COVARIANCES:,} parameters; see stderr"
            )
        return self._covariance.matrix(units)

    def critical_value(self, level: float = 0.95) -> float:
        """How many standard errors each side of an estimate hold this much confidence."""
        if (level := checks.number("level", level, above=0, below=1)) < 0.5:
            raise InputError(
                f"level is the confidence, not its complement: for a {1 - level:.4g} interval,"
                f" write {1 - level:.4g} in place of {level:.4g}"
            )
        return t_quantile((1 + level) / 2, self.dof)

    def conf_int(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        t = self.critical_value(level)
        return {
            name: (value - t * self.stderr[name], value + t * self.stderr[name])
            for name, value in self.params.items()
        }

    def summary(self) -> str:
        return self.sheet().text()

    def sheet(self) -> Sheet:
        intervals, rows, more = self.conf_int(), [], len(self.params) - _LISTED
        for name, value in list(self.params.items())[:_LISTED]:
            digits = digits_for(value, error := self.stderr[name])
            ends = (figure(end, digits) for end in intervals[name])
            doubt = [figure(error, 4), *ends, chance(self.pvalues[name])]
            doubt = ["at bound", "", "", ""] if name in self.at_bounds else doubt
            rows.append((name, figure(value, max(digits, 7)), *doubt))
        notes = [f"{more:,} more are in params."] * (more > 0)
        notes += [*self.report.sentences(self.nobs), *self.predictor.facts()]
        if self.predictor.family.clip:
            notes.append(f"The residuals' scale is {figure(self.scale, 6)}.")
        if self.overall:
            notes.append("The errors and the likelihood are those of the fit to all groups.")
        measures = self.predictor.family.measures
        notes.append(measures.format(r2=self.r2, deviance=figure(self.deviance, 7)))
        if math.isfinite(self.loglik):
            scores = (figure(score, 7) for score in (self.loglik, self.aic, self.bic))
            notes[-1] += " Log-likelihood {}, AIC {}, BIC {}.".format(*scores)
        if self.predictor.dispersion and not self.predictor.family.binary:
            notes[-1] += f" Reduced χ² {figure(self.reduced_chi2, 4)}."
        if self.cov == "robust":
            notes.append("Errors are robust.")
        elif self.cov == "cluster":
            notes.append(f"Errors are by {self._covariance.clusters:,} clusters.")
        header = "", "estimate", "std error", "2.5%", "97.5%", "p"
        return Sheet(f"{self.status}: {self.message}", header, rows, notes)

    def __getstate__(self) -> dict[str, Any]:
        """Everything is computed first, and the data are left behind."""
        _ = self.stderr, self.r2, self.loglik, self.reduced_chi2
        return vars(self) | {"predictor": self.predictor.without_rows()}
