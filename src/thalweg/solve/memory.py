"""Lays out all the arrays of a run. Those that it never comes to use cost no memory."""

from collections.abc import Callable

import numpy as np

from thalweg.descent.directions import Curvature, Direction
from thalweg.descent.linesearch import Line
from thalweg.descent.rule_steps import make_stepper
from thalweg.descent.steps import Descent
from thalweg.graph.tape import NO_TAPE
from thalweg.native.structs import NOWHERE, Address, Vector
from thalweg.problem.hessian import MOST_DENSE, Hessian
from thalweg.problem.points import NO_PIN, Point, Problem
from thalweg.problem.task import Task
from thalweg.solve.methods import Limits, Method
from thalweg.solve.run import Goal, Run
from thalweg.verdict.noise import SAMPLES
from thalweg.verdict.verifier import Verifier
from thalweg.verdict.verify import ALWAYS_DENSE

_VECTORS = 64
_MOST_BFGS = 500  # variables, for which BFGS is worth its matrix when L-BFGS struggles
_NOTHING, _NO_ROWS = np.empty(0), np.empty((0, 1))


def allocate(task: Task, method: Method, limits: Limits, hook: Address, record: bool) -> Run:
    n, bounded = len(task.start.x), task.start.box is not None
    vector = iter(np.empty((_VECTORS, n))).__next__

    def point(projects: bool) -> Point:
        g = vector()
        return Point(x=vector(), g=g, projected=vector() if projects else g, projects=projects)

    dense = n if n <= MOST_DENSE and limits.goal is not Goal.STEPS else 0
    matrix, factor = np.empty((2, dense, dense))
    hessian = Hessian(
        matrix=matrix,
        factor=factor,
        free=np.empty(n, np.int64),
        damping=vector(),
        scale=vector(),
        steps=vector(),
    )
    descent = _descent(vector, point(bounded), method)
    descent.perturbs = method.automatic and n > ALWAYS_DENSE
    probing = _descent(vector, point(True), Method("auto"))
    formula, here = task.objective.formula, point(bounded)
    verifier = Verifier(
        home=point(True),
        probe=point(True),
        found=point(True),
        descent=probing,
        approach=vector(),
        metric=vector(),
        unit=vector(),
        curvatures=vector(),
        extent=vector(),
        way=vector(),
        soft=vector(),
        heading=vector(),
        inner=vector(),
        outer=vector(),
        values=np.empty(SAMPLES),
        all_matter=formula is not None and formula.uses_every_variable,
    )
    return Run(
        problem=_problem(task, vector, hook, limits),
        hessian=hessian,
        stepper=make_stepper(method.rule, here.x, here.g, adaptive=method.finds_rate),
        descent=descent,
        verifier=verifier,
        here=here,
        best=point(bounded),
        bottom=point(bounded),
        direction=method.direction,
        automatic=method.automatic,
        whitened=method.whitened,
        goal=limits.goal,
        gtol=limits.gtol or 0.0,
        maxiter=limits.maxiter,
        path=np.empty((min(limits.maxiter, 1 + 100_000 // n) + 2, n + 1)) if record else _NO_ROWS,
    )


def _problem(task: Task, vector: Callable[[], Vector], hook: Address, limits: Limits) -> Problem:
    objective, start = task.objective, task.start
    program, (lower, upper) = objective.program, start.box or (_NOTHING, _NOTHING)
    judged = program is not None and limits.goal is not Goal.STEPS
    return Problem(
        function=program.ready() if program else NOWHERE,
        work=program.workspace() if program else _NOTHING,
        tape=program.recording.tape() if program and judged else NO_TAPE,
        smooth=bool(program and judged and program.recording.smooth),
        hook=hook,
        derivatives=objective.derivatives,
        negated=task.maximize,
        bounded=start.box is not None,
        lower=lower,
        upper=upper,
        pinned=NO_PIN,
        origin=start.x.copy(),
        reach=vector(),
        size=vector(),
        rounding=objective.rounding,
        central=objective.central,
    )


def _descent(vector: Callable[[], Vector], trial: Point, method: Method) -> Descent:
    n = len(trial.x)
    dense = n if n <= _MOST_BFGS or method.direction is Direction.BFGS else 0
    s, y = np.empty((2, method.memory, n))
    curvature = Curvature(
        diagonal=vector(),
        s=s,
        y=y,
        sy=np.empty(method.memory),
        weights=np.empty(method.memory),
        inverse=np.empty((dense, dense)),
        scratch=vector(),
    )
    line = Line(way=vector(), trial=trial, steep=method.steep, overshot=method.overshot)
    return Descent(
        curvature=curvature, line=line, unit=vector(), s=vector(), y=vector(), approach=vector()
    )
