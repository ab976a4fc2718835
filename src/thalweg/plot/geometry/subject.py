"""Reads what a picture was asked to draw."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.native.structs import Vector
from thalweg.plot.geometry import framing
from thalweg.problem.task import Task, as_formula, read_task
from thalweg.solve.result import Result


def task_of(subject: Any, results: list[Result], at: Any, window: Any) -> Task:
    known = next((result.task for result in results if result.task), None)
    if known and (subject is None or not as_formula(subject)):
        return known
    if subject is None:
        raise InputError(
            "this result does not carry its objective; pass that first, then the result"
        )
    formula = as_formula(subject, at)
    if results:
        first = results[0]
        x0 = first.flat if first.path is None else first.path[0]
    elif at is not None:
        x0 = at
    else:
        x0 = np.zeros(len(formula.variables) if formula else 1 if np.size(window) == 2 else 2)
    task = read_task(formula or subject, x0)
    return dataclasses.replace(known, objective=task.objective) if known else task


def point_of(task: Task, at: Any) -> Vector:
    return read_task(task.objective.formula or (lambda _: 0.0), at).start.x


def view_of(
    task: Task, variables: Sequence[Any] | None, window: Any
) -> tuple[list[int], dict[int, Vector]]:
    """The variables to draw, and the ranges that were given for any of them, by position.

    Unless `variables` chooses, they are those that the window names, and then the first ones.
    """
    size, name = len(task.start.x), task.start.layout.name
    by_name = isinstance(window, Mapping)
    ranges = framing.read_window(window, lambda key: _position(task, key)) if by_name else {}
    if variables is None:
        axes = sorted([*dict.fromkeys([*ranges, *range(min(size, 2))])][:2])
    else:
        axes = [_position(task, variable) for variable in variables]
    if len(set(axes)) != len(axes) or len(axes) not in (1, 2):
        raise InputError("variables must be one or two different variables, by name or position")
    if hidden := [name(j) for j in ranges if j not in axes]:
        raise InputError(f"the window names {checks.listing(hidden)}, which variables leaves out")
    if by_name or window is None:
        return axes, ranges
    pairs = np.atleast_2d(checks.real_array("window", window))
    if pairs.shape != (len(axes), 2):
        names = checks.listing(map(name, axes))
        raise InputError(f"window must be a (low, high) pair for each of {names}")
    return axes, {j: framing.read_range(name(j), p) for j, p in zip(axes, pairs, strict=True)}


def _position(task: Task, variable: Any) -> int:
    layout = task.start.layout
    if isinstance(variable, int):
        if not 0 <= variable < layout.size:
            raise InputError(
                f"a variable's position is from 0 to {layout.size - 1}, not {variable}"
            )
        return variable
    if formula := task.objective.formula:
        return formula.position(variable)
    names = [layout.name(j) for j in range(layout.size)]
    whole = [j for j, name in enumerate(names) if name.startswith((f"{variable}[", f"{variable}."))]
    if variable in names or not whole:
        return names.index(checks.choice("a variable", variable, names))
    return whole[0]
