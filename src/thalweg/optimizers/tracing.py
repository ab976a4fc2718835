"""Runs a rule once on symbols, to learn its arithmetic apart from its numbers.

Settings become inputs of the graph, so rules that differ only in them share their machine code.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from thalweg.errors import InputError
from thalweg.graph.nodes import Graph, Node, expanded, ordered, rewrite

RATE, STEP, SCALE, TALLIES = range(4)  # places among a step's scalars; the constants come last
_CHANGING = ("lr", "t", "scale")
_LEAST_EXPONENT = -700  # of two: a decay so small is as good as zero, and is not yet a denormal

_UFUNCS = {  # NumPy's names for what a rule may use
    **{"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg"},
    **{"power": "power", "sqrt": "sqrt", "sign": "sign", "absolute": "abs"},
    **{"maximum": "max", "minimum": "min"},
}

_Steps = tuple[tuple[str, tuple[int, ...]], ...]


class _Symbol(Node):
    """A node in a rule's hands, where `t == 1` and `t in {1, 2}` must not quietly be false."""

    __slots__ = ()
    graph: _RuleGraph

    def __eq__(self, other: object) -> bool:
        return bool(self) if self.graph.in_rule else self is other

    def __hash__(self) -> int:
        return bool(self) if self.graph.in_rule else self.index

    __index__ = __int__ = __mod__ = __floordiv__ = Node.__bool__

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **_: Any) -> Any:  # type: ignore[override]
        """NumPy's numbers ask this before they try our operators."""
        if method != "__call__" or ufunc.__name__ not in _UFUNCS:
            raise InputError(
                f"a rule cannot use np.{ufunc.__name__}: use + - * / ** and the functions of"
                " thalweg.rules"
            )
        given = (arg if isinstance(arg, Node) else float(arg) for arg in args)
        return self.graph.apply(_UFUNCS[ufunc.__name__], *given)


class _RuleGraph(Graph):
    node_type = _Symbol
    in_rule = False

    def apply(self, op: str, *given: Node | float) -> Node:
        was, self.in_rule = self.in_rule, False
        try:
            return super().apply(op, *given)
        finally:
            self.in_rule = was


class State:
    """What a rule remembers about a parameter. Any attribute may be used, and starts at zero."""

    __slots__ = ("__dict__", "_graph")

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __getattr__(self, slot: str) -> Node:
        node = vars(self)[slot] = self._graph.input(f"state.{slot}")
        return node

    def __setattr__(self, slot: str, value: Node | Graph) -> None:
        super().__setattr__(slot, value)  # spelt out so that type checkers allow any name


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """One step as a graph. `uniform` nodes depend on the scalars alone, and are had in float64.

    A tally is state that no parameter or gradient enters, such as NAdam's product of momenta. If
    the trace is `tallied` it is a scalar, which the caller carries on; otherwise it is a slot.
    """

    slots: tuple[str, ...]
    tallies: dict[str, Node]  # the next value of each
    scalars: list[Node]
    arrays: list[Node]  # the parameter, its gradient, then each slot
    outputs: list[Node]  # the parameter, then each slot
    uniform: list[Node]
    varying: list[Node]


class TracedRule(NamedTuple):
    arithmetic: Arithmetic
    scalars: tuple[float, ...]


def trace(
    advance: Callable[[Node, Node, State, Node, Node], Any], *, rescaled: bool, tallied: bool
) -> TracedRule:
    graph = _RuleGraph()
    x, g, lr, t, scale = map(graph.input, ("x", "g", *_CHANGING))
    state = State(graph)
    graph.in_rule = True
    results = [advance(x, g * scale if rescaled else g, state, lr, t)]
    graph.in_rule = False
    before = {name: graph.input(f"state.{name}") for name in sorted(vars(state))}
    results += [vars(state)[name] for name in before]
    if not all(isinstance(result, Node | float | int) for result in results):
        raise InputError("a rule must return, and store in its state, numbers made from its inputs")
    results = [r if isinstance(r, Node) else graph.number(r) for r in results]
    moved, *rest = results = expanded(rewrite(results, _cheaper_decay))
    after = dict(zip(before, rest, strict=True))
    slots = _slots(before, after, {x, g}) if tallied else tuple(before)
    tallies = tuple(name for name in before if name not in slots)
    nodes = ordered(results)
    constants = [node for node in nodes if node.value is not None]
    known = [x, g, *(before[name] for name in slots), lr, t, scale]
    known += [*(before[name] for name in tallies), *constants]
    computed = [node for node in nodes if node.args and node.value is None]
    place = {node: index for index, node in enumerate(known + computed)}
    steps = tuple((node.op, tuple(place[arg] for arg in node.args)) for node in computed)
    outputs = place[moved], *(place[after[name]] for name in slots + tallies)
    values = [0.0] * len(tallies) + [node.value or 0.0 for node in constants]
    arithmetic = _arithmetic(slots, tallies, len(constants), steps, outputs)
    return TracedRule(arithmetic, (0.0, 0.0, 1.0, *values))


def _slots(before: dict[str, Node], after: dict[str, Node], arrays: set[Node]) -> tuple[str, ...]:
    """The state that `arrays` enter, at this step or through other state at a later one."""
    slots = tuple(name for name in after if not arrays.isdisjoint(ordered([after[name]])))
    reached = arrays | {before[name] for name in slots}
    return slots if reached == arrays else _slots(before, after, reached)


def _cheaper_decay(node: Node) -> Node:
    """β**t without a call to pow, which costs more than a small step, and which a GPU lacks."""
    if node.op != "power" or node.args[1].name != "t":
        return node
    apply, (base, t) = node.graph.apply, node.args
    if base.value is None or not 0 <= base.value <= 1:
        return node
    if base.value in (0, 1):
        return base
    return apply("decay", apply("max", t * apply("log2", base), _LEAST_EXPONENT))


@functools.lru_cache(maxsize=256)
def _arithmetic(
    slots: tuple[str, ...],
    tallies: tuple[str, ...],
    constants: int,
    steps: _Steps,
    results: tuple[int, ...],
) -> Arithmetic:
    graph = Graph()
    arrays = [graph.input(f"array{i}") for i in range(2 + len(slots))]
    scalars = [graph.input(f"scalar{i}") for i in range(TALLIES + len(tallies) + constants)]
    nodes = arrays + scalars
    varying = set(arrays)
    for op, places in steps:
        args = [nodes[place] for place in places]
        if op == "div" and args[0] in varying and args[1] not in varying:
            op, args[1] = "mul", 1 / args[1]
        nodes.append(node := graph.apply(op, *args))
        if not varying.isdisjoint(args):
            varying.add(node)
    outputs = [nodes[place] for place in results]
    needed = ordered(outputs)
    uniform = [node for node in needed if node not in varying]
    following = dict(zip(tallies, outputs[1 + len(slots) :], strict=True))
    return Arithmetic(
        slots,
        following,
        scalars,
        arrays,
        outputs[: 1 + len(slots)],
        uniform,
        [node for node in needed if node in varying],
    )
