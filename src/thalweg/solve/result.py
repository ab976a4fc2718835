"""What a run returns."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thalweg.display import Displayed, Sheet, figure, point_text
from thalweg.solve.objective import Task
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
    lr: float | None = None
    path: NDArray[np.float64] | None = None
    values: NDArray[np.float64] | None = None
    flat: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))  # x as one vector
    task: Task | None = None  # what was solved, for pictures; not pickled

    def sheet(self) -> Sheet:
        at = point_text(self.flat, self.task.start.layout.name if self.task else "x[{}]".format)
        method = self.method + (f", rate {self.lr:g}" if self.lr is not None else "")
        rows = [("at", at), ("value", figure(self.fun)), ("method", method)]
        rows.append(("work", f"{self.nit:,} steps, {self.nfev:,} evaluations"))
        return Sheet(f"{self.status}: {self.message}", rows=rows)

    def __getstate__(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self)} | {"task": None}
