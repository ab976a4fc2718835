"""What every fit returns: parameters, how sure they are, and a summary."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.display import Displayed, Sheet, figure
from thalweg.native.structs import Matrix, Vector
from thalweg.status import Status
from thalweg.tables.report import Report, Reported

_LISTED = 60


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
    lr: float | None = None
    path: Matrix | None = None  # with record=True: a row of parameters for each step
    values: Vector | None = None  # the loss at each step

    @property
    def success(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def dof(self) -> float:
        """The degrees of freedom of the noise's estimate; infinite if the noise is known."""
        raise NotImplementedError

    def predict(self, data: Any, **options: Any) -> Vector:
        raise NotImplementedError

    def _spread(self) -> Matrix:
        """A matrix S whose S·Sᵀ is the covariance, with rows of NaN where there is none."""
        raise NotImplementedError

    def _facts(self) -> list[str]:
        raise NotImplementedError

    @functools.cached_property
    def spread(self) -> Matrix:
        with np.errstate(all="ignore"):
            return self._spread()

    @functools.cached_property
    def stderr(self) -> dict[str, float]:
        return dict(zip(self.params, np.linalg.norm(self.spread, axis=1).tolist(), strict=True))

    @property
    def covariance(self) -> Matrix:
        """In the order of `params`."""
        return self.spread @ self.spread.T

    @property
    def correlation(self) -> Matrix:
        errors = np.array([error or math.nan for error in self.stderr.values()])
        return np.asarray(self.covariance / errors / errors[:, None])

    def critical_value(self, level: float = 0.95) -> float:
        """How many standard errors each side of an estimate hold this much confidence."""
        share = (1 + checks.number("level", level, above=0, below=1)) / 2
        if (
            self.dof > 10_000
        ):  # where the t distribution is its first two terms, and SciPy can sleep
            from statistics import NormalDist

            z = NormalDist().inv_cdf(share)
            return (
                z
                + (z**3 + z) / (4 * self.dof)
                + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * self.dof**2)
            )
        from scipy.special import stdtrit

        return float(stdtrit(self.dof, share)) if self.dof > 0 else math.nan

    def conf_int(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        t = self.critical_value(level)
        return {
            name: (value - t * self.stderr[name], value + t * self.stderr[name])
            for name, value in self.params.items()
        }

    def summary(self) -> str:
        return self.sheet().text()

    def sheet(self) -> Sheet:
        intervals = self.conf_int()
        rows = [
            (
                name,
                figure(value, 7),
                figure(self.stderr[name], 4),
                *(figure(end, 6) for end in intervals[name]),
            )
            for name, value in list(self.params.items())[:_LISTED]
        ]
        notes = [f"{len(self.params) - _LISTED:,} more are in params."] * (
            len(self.params) > _LISTED
        )
        notes += [*self.report.sentences(self.nobs), *self._facts()]
        return Sheet(
            f"{self.status}: {self.message}",
            ("", "estimate", "std error", "2.5%", "97.5%"),
            rows,
            notes,
        )
