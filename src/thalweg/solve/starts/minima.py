"""What `multistart` returns, and how its ends are merged into distinct minima."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from thalweg.display import Displayed, Sheet, figure, point_text
from thalweg.native.structs import Integers, Matrix, Vector
from thalweg.problem.evaluator import Evaluator
from thalweg.problem.task import Task
from thalweg.solve.conclusion import result_of
from thalweg.solve.messages import status_of
from thalweg.solve.methods import Method
from thalweg.solve.result import FEASIBLE, SAME_PLACE, Result
from thalweg.solve.starts.lanes import Ends
from thalweg.status import Status
from thalweg.verdict.endings import Ending

_LISTED = 10


@dataclass(frozen=True, eq=False)
class Minimum:
    x: Vector
    fun: float
    count: int


@dataclass(frozen=True, repr=False, eq=False)
class Runs(Displayed):
    """A row for each start. `basin` is the index in `minima` of where it ended, or -1."""

    starts: Matrix
    x: Matrix
    fun: Vector
    status: NDArray[np.object_]
    success: NDArray[np.bool_]
    nit: Integers
    basin: Integers
    best: Result
    minima: list[Minimum] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.fun)

    def sheet(self) -> Sheet:
        task = self.best.task
        name = task.start.layout.name if task else "x[{}]".format
        noun = ("maximum", "maxima") if task and task.maximize else ("minimum", "minima")
        found = len(self.minima)
        title = f"{len(self):,} starts found {found:,} {noun[found != 1]}."
        rows = [
            (figure(m.fun), f"{m.count:,}", point_text(m.x, name)) for m in self.minima[:_LISTED]
        ]
        notes = [f"{found - _LISTED:,} more are not listed."] * (found > _LISTED)
        never_ran = (self.nit == 0) & ~np.isfinite(self.fun)
        endings = np.where(never_ran, "started outside the domain", self.status)
        if others := Counter(endings[~self.success].tolist()):
            ended = ", ".join(f"{count:,} {status}" for status, count in others.most_common())
            notes.append(f"Did not converge: {ended}.")
        if not found:
            notes.append(
                f"The best ended at {point_text(self.best.flat, name)}. {self.best.message}"
            )
        return Sheet(title, ("value", "starts", "at") if rows else (), rows, notes)


def collect(task: Task, method: Method, ends: Ends, results: Sequence[Result] = ()) -> Runs:
    """`results` has one for each start, if they were solved one by one."""
    statuses = np.array([status_of(e) if e else None for e in Ending], object)
    success = (statuses == Status.CONVERGED)[ends.ending]
    rows = np.flatnonzero(success)
    rows = rows[np.argsort(ends.fun[rows], kind="stable")]
    spread = np.ptp(ends.starts, axis=0)
    labels = _clusters(ends.bottom[rows], ends.extent[rows], np.where(spread > 0, spread, np.inf))
    _, lowest, counts = np.unique(labels, return_index=True, return_counts=True)
    order = np.argsort(lowest)
    basin = np.full(len(success), -1, np.int64)
    basin[rows] = np.argsort(order)[labels]
    fun = task.sign * ends.fun + 0.0
    minima = [
        Minimum(ends.x[row], float(fun[row]), count)
        for row, count in zip(rows[lowest[order]].tolist(), counts[order].tolist(), strict=True)
    ]
    best = int(rows[0]) if len(rows) else _least_bad(ends.fun, results)
    task = task.starting_at(ends.starts[best])
    result = results[best] if results else _result(task, method, ends, best)
    return Runs(
        ends.starts, ends.x, fun, statuses[ends.ending], success, ends.nit, basin, result, minima
    )


def _least_bad(values: Vector, results: Sequence[Result]) -> int:
    """With no success: the nearest to meeting any constraints, and of those the lowest."""
    if results:
        unmet = np.fmax([result.violation for result in results], FEASIBLE)
        return int(np.lexsort((values, unmet))[0])
    return int(np.argmin(np.where(np.isnan(values), np.inf, values)))


def _clusters(points: Matrix, extents: Matrix, spread: Vector) -> Integers:
    """Labels from 0 up. Groups are split at gaps, one variable at a time, until none has any."""
    labels = np.zeros(len(points), np.int64)
    groups = -1
    while len(points) and groups != (groups := int(labels.max())):
        for column, extent, widest in zip(points.T, extents.T, spread, strict=True):
            order = np.lexsort((column, labels))
            values = column[order]
            allowed = SAME_PLACE * np.minimum(widest, np.maximum(np.abs(values[1:]), 1))
            allowed += extent[order][1:] + extent[order][:-1]
            apart = (np.diff(values) > allowed) | (np.diff(labels[order]) != 0)
            labels[order] = np.concatenate([[0], np.cumsum(apart)])
    return labels


def _result(task: Task, method: Method, ends: Ends, row: int) -> Result:
    x, ending = ends.x[row].copy(), Ending(ends.ending[row])
    fun = Evaluator(task).evaluate(x, g := np.empty_like(x))
    remarks = []
    if beyond := np.count_nonzero(ends.fun < ends.fun[row]):
        remarks.append(f"Of the starts that did not converge, {beyond:,} passed this value.")
    work = int(ends.nit[row]), int(ends.nfev[row])
    return result_of(task, method, ending, (x, fun, g), work, remarks=remarks)
