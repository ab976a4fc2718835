"""What a run returns."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thalweg.display import Displayed, Sheet, figure, point_text
from thalweg.problem.task import Task
from thalweg.status import Status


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
    verdict: str = ""  # `message` without its remarks on this particular point

    @functools.cached_property
    def hess_inv(self) -> NDArray[np.float64]:
        """The inverse Hessian at x, over the flat variables: a likelihood's covariance.

        It is computed when first read, by further calls of the objective that `nfev` leaves out.
        """
        from thalweg.problem.covariance import inverse_hessian

        if self.task is None:
            raise AttributeError("hess_inv needs the objective; read it before pickling a result")
        return inverse_hessian(self.task, self.flat, self.noise)

    def sheet(self) -> Sheet:
        at = point_text(self.flat, self.task.start.layout.name if self.task else "x[{}]".format)
        method = self.method + (f", rate {self.lr:g}" if self.lr is not None else "")
        rows = [("at", at), ("value", figure(self.fun)), ("method", method)]
        rows.append(("work", f"{self.nit:,} steps, {self.nfev:,} evaluations"))
        return Sheet(f"{self.status}: {self.message}", rows=rows)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"task": None}
