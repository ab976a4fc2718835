"""A constrained problem from many starts."""

import numpy as np

from thalweg.native.structs import Matrix
from thalweg.problem.task import Task
from thalweg.solve.constrained.solver import Solver
from thalweg.solve.methods import Limits, Method
from thalweg.solve.result import Result
from thalweg.solve.starts.lanes import Ends


def solve_each(
    task: Task, method: Method, limits: Limits, starts: Matrix
) -> tuple[Ends, list[Result]]:
    solver = Solver(task)
    results = [solver.solve(start, method, limits) for start in starts]
    x, fun, ending, nit, nfev = (
        np.array([getattr(result, name) for result in results])
        for name in ("flat", "fun", "ending", "nit", "nfev")
    )
    ends = Ends(
        starts=starts,
        x=x,
        bottom=x,
        extent=np.zeros_like(x),
        fun=task.sign * fun,
        ending=ending,
        nit=nit,
        nfev=nfev,
    )
    return ends, results
