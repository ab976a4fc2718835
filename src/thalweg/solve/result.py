"""What a run returns."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thalweg.display import Displayed, Sheet, figure, point_text
from thalweg.problem.task import Task
from thalweg.status import Status
from thalweg.verdict.endings import Ending

FEASIBLE = 1e-6  # the greatest `violation` of a success
SAME_PLACE = 1e-4  # of each variable's size: two ends that are closer are at one minimum
_LISTED = 10


@dataclass(frozen=True, repr=False, eq=False)
class Result(Displayed):
    """`x` and `jac` have the structure of `x0`. `path` has a flat row for each point."""

    x: Any
    fun: float
    jac: Any
    success: bool
    status: Status
    message: str
    nit: int
    nfev: int
    method: str
    derivatives: str  # "exact", "given" or "differences"
    lr: float | None = None
    path: NDArray[np.float64] | None = None
    values: NDArray[np.float64] | None = None
    flat: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))  # x as one vector
    task: Task | None = None  # what was solved, for pictures; not pickled
    noise: float = 0.0  # the standard deviation of f's error, if f was found to be noisy
    violation: float = 0.0  # the greatest, in that constraint's own units
    # For each row of the constraints, how much `fun` changes per unit that its limit is raised.
    multipliers: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    verdict: str = ""  # `message` without its remarks on this particular point
    ending: Ending = Ending.RUNNING  # which of the causes of that status
    final_lr: float | None = None  # of the last step: a rate that was found may change on the way

    @functools.cached_property
    def hess_inv(self) -> NDArray[np.float64]:
        """The inverse Hessian at x, over the flat variables: a likelihood's covariance.

        Under constraints it is that of the Lagrangian, along the active constraints and bounds.
        It is computed when first read, by further calls of the objective that `nfev` leaves out.
        """
        from thalweg.problem.covariance import inverse_hessian

        if self.task is None:
            raise AttributeError("hess_inv needs the objective; read it before pickling a result")
        unique = self.ending is not Ending.VALLEY
        return inverse_hessian(self.task, self.flat, self.noise, self.multipliers, unique=unique)

    def sheet(self) -> Sheet:
        at = point_text(self.flat, self.task.start.layout.name if self.task else "x[{}]".format)
        method = self.method + (f", rate {rate_text(self)}" if self.lr is not None else "")
        rows = [("at", at), ("value", figure(self.fun)), ("method", method)]
        rows.append(("work", f"{self.nit:,} steps, {self.nfev:,} evaluations"))
        return Sheet(f"{self.status}: {self.message}", rows=rows + self._active())

    def _active(self) -> list[tuple[str, str]]:
        if not (self.success and len(self.multipliers)):
            return []
        constraints, active = self.task and self.task.constraints, np.flatnonzero(self.multipliers)
        label = constraints.label if constraints else "row {}".format
        texts = [
            f"{label(i)}, multiplier {figure(self.multipliers[i], 6)}" for i in active[:_LISTED]
        ]
        texts += [f"and {len(active) - _LISTED:,} more"] * (len(active) > _LISTED)
        return [("" if k else "active", text) for k, text in enumerate(texts or ["no constraint"])]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"task": None}


def changed_rate(result: Result) -> bool:
    return result.final_lr not in (None, result.lr)


def rate_text(result: Result) -> str:
    """A rule's first rate, and its last if that is another."""
    if result.lr is None:
        return ""
    return f"{result.lr:g} to {result.final_lr:.2g}" if changed_rate(result) else f"{result.lr:g}"
