"""A Python function as a model: which arguments are data, and its trace as an expression.

The function is traced on a few rows. If each row's result is the same arithmetic on that row alone,
that arithmetic is a model like any typed one.
"""

import contextlib
import functools
import inspect
import math
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.fit.curves.models.expression import Expression
from thalweg.fit.curves.models.model import Noise, refuse_slips
from thalweg.formula.formula import Formula
from thalweg.graph.flat import CONSTANT
from thalweg.graph.interpreter import CODES
from thalweg.graph.nodes import Graph, Node, ordered
from thalweg.graph.operations import OPERATIONS
from thalweg.graph.stability import stabilised
from thalweg.native.special import ROUTINES, bind
from thalweg.native.structs import Vector
from thalweg.tables.cells import name_key
from thalweg.tables.table import position
from thalweg.tracing.trace import Untraceable

_MOST_NUMBERS = 30_000  # in the trace of a few rows; more would take longer to compile than to call
_MOST_KEPT = 64  # traces
_COMPARED = 500  # rows
_AGREEMENT = 1e-9  # of the largest prediction
_OFF = 1e-6  # of each parameter, so that a start's round numbers cannot make curves agree by chance

Steps = tuple[Any, ...]  # each is a name, a number, or an operation and the places of its arguments


class Arguments(NamedTuple):
    names: tuple[str, ...]
    positional: int  # so many of the first cannot be passed by name
    defaults: dict[str, float]


def arguments_of(function: Callable[..., Any]) -> Arguments:
    """Those with a default that is no number, and those that a `partial` binds, are left alone."""
    if type(function) is types.FunctionType and not (
        function.__defaults__ or function.__kwdefaults__ or vars(function)
    ):
        return _of_code(function.__code__)
    try:
        return _of_signature(checks.signature(function), getattr(function, "keywords", ()))
    except (TypeError, ValueError) as error:
        raise InputError(f"the model's arguments cannot be read: {error}") from None


@functools.lru_cache(maxsize=_MOST_KEPT)
def _of_code(code: types.CodeType) -> Arguments:
    cells = tuple(types.CellType() for _ in code.co_freevars)
    return _of_signature(inspect.signature(types.FunctionType(code, {}, closure=cells)), ())


def _of_signature(signature: inspect.Signature, bound: Any) -> Arguments:
    given = [p for p in signature.parameters.values() if p.name not in bound]
    if any(p.kind is p.VAR_POSITIONAL for p in given):
        raise InputError("a model must name each of its arguments, as in f(t, a, k): no *args")
    defaults = {
        p.name: float(p.default)
        for p in given
        if isinstance(p.default, int | float | np.number) and not isinstance(p.default, bool)
    }
    used = [
        p for p in given if p.name in defaults or (p.default is p.empty and p.kind < p.VAR_KEYWORD)
    ]
    positional = sum(p.kind is p.POSITIONAL_ONLY for p in used)
    return Arguments(tuple(p.name for p in used), positional, defaults)


class Binding(NamedTuple):
    """Which of a function's arguments are columns of one table, and which are parameters."""

    text: str
    target: str
    inputs: tuple[str, ...]
    parameters: tuple[str, ...]
    positional: tuple[str, ...]

    def call(self, function: Any, columns: Sequence[Any], θ: Any) -> Any:
        given = dict(zip(self.inputs, columns, strict=False))
        given.update(zip(self.parameters, θ, strict=True))
        return function(*[given.pop(name) for name in self.positional], **given)

    def measured(self) -> Formula:
        return Formula(f"`{self.target}`")


@functools.lru_cache(maxsize=_MOST_KEPT)
def binding_of(
    title: str,
    names: tuple[str, ...],
    positional: int,
    target: str,
    columns: tuple[str, ...],
    named: tuple[str, ...],
) -> Binding:
    spare = [name for name in columns if name != columns[position(columns, target)]]
    if name_key(target) in map(name_key, names):
        raise InputError(f"the model takes {target!r}, which is the target; rename that argument")
    keys = set(map(name_key, spare))
    inputs = tuple(name for name in names if name_key(name) in keys)
    parameters = tuple(name for name in names if name not in inputs)
    refuse_slips(inputs, parameters, spare, named)
    text = f"{target} ~ {title}({', '.join(names)})"
    return Binding(text, target, inputs, parameters, names[:positional])


_traces: dict[tuple[Any, Binding], Steps] = {}


def steps_of(function: Any, binding: Binding, *, afresh: bool) -> Steps:
    """Raises `Untraceable`. An earlier trace is only a guess, until `agrees` has been asked."""
    key = _likeness(function), binding
    if afresh or not (steps := _traces.get(key)):
        steps, again = (_traced(function, binding, rows) for rows in (2, 3))
        if steps != again:
            raise Untraceable("it is random, or depends on the number of rows")
        if len(_traces) >= _MOST_KEPT:
            _traces.clear()
        _traces[key] = steps
    return steps


def _likeness(function: Any) -> Any:
    """Its code and the numbers that it reads from outside, so that a lambda is known again."""
    if type(function) is not types.FunctionType:
        return id(getattr(function, "__self__", function))
    outside = [*map(function.__globals__.get, function.__code__.co_names)]
    with contextlib.suppress(ValueError):  # a cell may have no value yet
        outside += [cell.cell_contents for cell in function.__closure__ or ()]
    return function.__code__, *[value for value in outside if isinstance(value, float | int)]


@functools.cache
def _plain_numbers(count: int) -> Vector:
    return 0.6 + np.arange(count) * 0.381966 % 1


def _traced(function: Any, binding: Binding, rows: int) -> Steps:
    from thalweg.tracing.unrolling import unrolled

    def caller(copy: Any, x: Any) -> Any:
        columns = [x[k * rows : (k + 1) * rows] for k in range(len(binding.inputs))]
        return binding.call(copy, columns, [x[k] for k in range(len(columns) * rows, len(x))])

    graph, operations = Graph(), list(CODES)
    nodes = [graph.input(name) for name in binding.inputs for _ in range(rows)]
    reach = [1 << k % rows for k in range(len(nodes))] + [0] * len(binding.parameters)  # as bits
    nodes += map(graph.input, binding.parameters)
    flat, _, expected, _ = unrolled(function, caller, _plain_numbers(len(nodes)), _MOST_NUMBERS)
    if len(expected):
        raise Untraceable("it branches, or picks rows, by its arguments; np.where can be traced")
    for (code, a, b), value in zip(flat.steps.tolist(), flat.values.tolist(), strict=True):
        constant = code == CONSTANT
        nodes.append(
            graph.number(value) if constant else _made(operations[code], nodes[a], nodes[b])
        )
        reach.append(0 if constant else reach[a] | reach[b])
    outputs = flat.outputs.tolist()
    if len(outputs) != rows or any(
        nodes[at] is not nodes[outputs[0]] or reach[at] & ~(1 << row)
        for row, at in enumerate(outputs)
    ):
        raise Untraceable("a row's result does not come from that row alone")
    places = {node: at for at, node in enumerate(ordered([nodes[outputs[0]]]))}
    return tuple(
        node.value
        if node.value is not None
        else node.name or (node.op, *map(places.get, node.args))
        for node in places
    )


def _made(op: str, a: Node, b: Node) -> Node:
    """Powers get back the form in which they are typed, which is what the search reads."""
    if op == "pow" or (op == "mul" and a is b):
        return a ** (b if op == "pow" else 2)
    return a.graph.apply(op, *(a, b)[: OPERATIONS[op].slopes.__code__.co_argcount - 1])


@functools.lru_cache(maxsize=32)
def traced(binding: Binding, steps: Steps, noise: Noise) -> Expression:
    graph, nodes = Graph(), list[Node]()
    for step in steps:
        if isinstance(step, tuple):
            nodes.append(graph.apply(step[0], *(nodes[at] for at in step[1:])))
        else:
            nodes.append(graph.input(step) if isinstance(step, str) else graph.number(step))
    for name in ROUTINES if any(node.op.startswith("scipy_") for node in nodes) else ():
        bind(name)  # which the trace has done, but perhaps in another process
    (root,) = stabilised(nodes[-1])
    model = Expression(
        binding.text, binding.measured(), root, [*binding.inputs], [*binding.parameters], noise
    )
    model.recipe = traced, (binding, steps)
    return model


@np.errstate(all="ignore")
def agrees(function: Any, model: Expression, columns: Sequence[Vector], θ: Vector) -> bool:
    """Whether the function itself draws the model's curve through these rows, a little off θ."""
    binding, rows = model.recipe[1][0], len(columns[0])
    point = [(value or _OFF) * (1 + _OFF / j) for j, value in enumerate(θ.tolist(), 1)]
    own = [columns[model.columns.index(name)].copy() for name in binding.inputs]
    if (theirs := np.asarray(binding.call(function, own, np.array(point)), float)).shape != (rows,):
        return False
    if step := rows // _COMPARED:
        theirs, columns = theirs[::step], [column[::step] for column in columns]
    gaps = theirs - model.curve(columns, point)
    if gaps @ gaps <= _AGREEMENT**2 * (theirs @ theirs) < math.inf:
        return True
    known = np.isfinite(theirs)
    return bool((abs(gaps[known]) <= _AGREEMENT * abs(theirs[known]).max(initial=0)).all())
