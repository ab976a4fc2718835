"""The methods that `minimize` can run, their names, and the limits of a run."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from thalweg import checks
from thalweg.descent.directions import FEW, Direction
from thalweg.errors import InputError
from thalweg.native.kernels import clock
from thalweg.optimizers.rule import Rule
from thalweg.problem.evaluator import Budget
from thalweg.problem.points import Derivatives
from thalweg.problem.task import Task
from thalweg.problem.traced import TracedObjective
from thalweg.rules import RULES
from thalweg.solve.driver.state import Goal

_MEMORY = 10  # steps
_LONG_MEMORY = 20_000  # variables, beyond which so many past steps no longer fit the cache
# The share of the first slope that a step may leave: Nocedal and Wright's c₂ for quasi-Newton
# directions and for others (section 3.1), and as little as rounding allows.
_LOOSE, _TIGHT, _EXACT = 0.9, 0.1, 1e-10
_AMONG_KINKS = 2  # more default budgets: Shor's method takes some 30 gradients for each variable
_MOST_BFGS = 5_000
_DEFAULT_STEPS = 100_000

_DIRECTIONS = {
    "steepest": Direction.STEEPEST,
    "cg": Direction.CG,
    "lbfgs": Direction.LBFGS,
    "bfgs": Direction.BFGS,
}
SEVEN = ("gd", "momentum", "nesterov", "adagrad", "rmsprop", "adadelta", "adam")  # the race
RULE_NAMES = (*SEVEN, "adamax", "nadam", "radam", "lion")
NAMES = ("auto", *_DIRECTIONS, *RULE_NAMES)


@dataclass(frozen=True)
class LineSearch:
    """A direction and a way of stepping along it, to pass as `method`.

    `direction` is "steepest", "cg", "lbfgs" or "bfgs". `step` is "wolfe" (the strong Wolfe
    conditions), "backtracking" or "exact". `memory` is the number of steps that L-BFGS remembers.

    >>> from thalweg import minimize
    >>> minimize("x^2 + 5y^2", [5, 1], LineSearch("cg", step="exact"), gtol=1e-8).nit
    2
    """

    direction: str = "lbfgs"
    step: str = "wolfe"
    memory: int = _MEMORY

    def __post_init__(self) -> None:
        checks.choice("direction", self.direction, _DIRECTIONS)
        checks.choice("step", self.step, ("wolfe", "backtracking", "exact"))
        memory = checks.count("memory", self.memory, at_least=1)
        if memory != _MEMORY and self.direction != "lbfgs":
            raise InputError(f"memory is a setting of lbfgs, not of {self.direction}")


@dataclass(frozen=True)
class Method:
    """A method as the driver needs it."""

    name: str
    rule: Rule | None = None
    finds_rate: bool = False
    direction: Direction = Direction.LBFGS
    steep: float = _LOOSE
    overshot: float = math.inf
    memory: int = _MEMORY
    automatic: bool = False
    whitened: bool = False  # the caller has made the Hessian about the identity

    @property
    def rate(self) -> float | None:
        return None if self.rule is None or callable(self.rule.lr) else self.rule.lr


def read_method(given: Any, variables: int) -> Method:
    if isinstance(given, Rule):
        return Method(type(given).__name__.lower(), given)
    if isinstance(given, type) and issubclass(given, Rule):
        raise InputError(f"pass {given.__name__}() with its brackets, or a method's name")
    if not isinstance(given, LineSearch):
        name = checks.choice("method", given.lower() if isinstance(given, str) else given, NAMES)
        if name in RULE_NAMES:
            return Method(name, RULES[name](), finds_rate=True)
        if name == "auto":
            best = Direction.BFGS if variables <= FEW else Direction.LBFGS
            memory = _MEMORY if variables <= _LONG_MEMORY else _MEMORY // 2
            return Method(name, direction=best, memory=memory, automatic=True)
        given = LineSearch(name, "exact" if name == "steepest" else "wolfe")
    if given.direction == "bfgs" and variables > _MOST_BFGS:
        raise InputError(f"bfgs takes at most {_MOST_BFGS:,} variables; use lbfgs")
    wolfe = _LOOSE if given.direction.endswith("bfgs") else _TIGHT
    slope = {"wolfe": wolfe, "backtracking": math.inf, "exact": _EXACT}[given.step]
    direction, memory = _DIRECTIONS[given.direction], int(given.memory)
    return Method(given.direction, direction=direction, steep=slope, overshot=slope, memory=memory)


@dataclass(frozen=True)
class Limits:
    gtol: float | None
    maxiter: int
    maxfev: int | None = None
    maxtime: float | None = None
    by_default: bool = False  # the caller has set no limit on the work

    @classmethod
    def read(cls, gtol: Any, maxiter: Any, maxfev: Any = None, maxtime: Any = None) -> Self:
        return cls(
            None if gtol is None else checks.number("gtol", gtol, at_least=0),
            _DEFAULT_STEPS if maxiter is None else checks.count("maxiter", maxiter),
            None if maxfev is None else checks.count("maxfev", maxfev, at_least=1),
            None if maxtime is None else checks.number("maxtime", maxtime, above=0),
            maxiter is maxfev is maxtime is None,
        )

    @property
    def goal(self) -> Goal:
        return Goal.MINIMUM if self.gtol is None else Goal.GTOL if self.gtol else Goal.STEPS

    def since(self, began: float) -> Self:
        """With the time that is left."""
        if self.maxtime is None:
            return self
        return replace(self, maxtime=max(self.maxtime - (clock() - began), 1e-9))

    def budget(self, task: Task, method: Method) -> Budget:
        """Differences get, by default, as many gradients as a hard problem of their size takes.

        A trace, which goes back to Python wherever a branch flips, gets ten times those calls.
        """
        count, objective = len(task.start.x), task.objective
        if self.by_default and method.rule is None and method.direction >= Direction.LBFGS:
            calls = (count + 1) * (2000 + 10 * count)
            if objective.derivatives is Derivatives.DIFFERENCES:
                return Budget(calls, reserve=_AMONG_KINKS * calls)
            if isinstance(objective, TracedObjective):
                return Budget(10 * calls)
        return Budget(self.maxfev, self.maxtime)
