"""Expressions in which equal parts are one shared node."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from thalweg.errors import InputError
from thalweg.graph.operations import COMPOSITES, OPERATIONS

_INDEX = operator.attrgetter("index")
EXPONENTIALS = ("exp", "cosh", "sigmoid")
_WRITTEN = {name: row.spelling for name, row in OPERATIONS.items() if row.spelling}
_UNUSUAL = {*COMPOSITES, *_WRITTEN}
_EXACT = {"add", "sub", "mul", "neg"}  # on plain numbers these leave nothing worth showing


class Node:
    """An input, a constant, or an operation on earlier nodes.

    `value` is known for every node that depends on no input. Such a node keeps its operation, so
    that `sqrt(2)` can still be printed.
    """

    __slots__ = ("args", "graph", "index", "name", "op", "tame", "value")
    __array_ufunc__ = None  # NumPy scalars defer to the operators below

    def __init__(self, graph: Graph, op: str, args: tuple[Node, ...] = ()) -> None:
        self.graph, self.op, self.args = graph, op, args
        self.index = next(graph.counter)
        self.name = ""
        self.value: float | None = None
        self.tame = True

    def __add__(self, other: Node | float) -> Node:
        return self.graph.apply("add", self, other)

    def __radd__(self, other: float) -> Node:
        return self.graph.apply("add", other, self)

    def __sub__(self, other: Node | float) -> Node:
        return self.graph.apply("sub", self, other)

    def __rsub__(self, other: float) -> Node:
        return self.graph.apply("sub", other, self)

    def __mul__(self, other: Node | float) -> Node:
        return self.graph.apply("mul", self, other)

    def __rmul__(self, other: float) -> Node:
        return self.graph.apply("mul", other, self)

    def __truediv__(self, other: Node | float) -> Node:
        return self.graph.apply("div", self, other)

    def __rtruediv__(self, other: float) -> Node:
        return self.graph.apply("div", other, self)

    def __pow__(self, other: Node | float) -> Node:
        return self.graph.apply("power", self, other)

    def __rpow__(self, other: float) -> Node:
        return self.graph.apply("power", other, self)

    def __neg__(self) -> Node:
        return self.graph.apply("neg", self)

    def __abs__(self) -> Node:
        return self.graph.apply("abs", self)

    def __bool__(self, *_: object) -> bool:
        raise InputError(
            "this value is not known until the code runs, so Python cannot branch on it or pass"
            " it to math: use + - * / ** and the functions of thalweg.rules"
        )

    __float__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__

    def chain(self, other: Node) -> Node:
        """The product that the chain rule needs: zero if either factor is, whatever the other."""
        if self.value == 0 or other.value == 0:
            return self.graph.number(0)
        plain = (self.tame and other.tame) or any(n.tame and n.value for n in (self, other))
        return self.graph.apply("mul" if plain else "chain", self, other)


class Graph:
    """Makes nodes, and returns the existing one when asked for the same thing twice."""

    node_type = Node

    def __init__(self) -> None:
        self.counter = iter(range(2**62))
        self._nodes: dict[Any, Node] = {}
        self.has_exponentials = False  # one of those, or a constant to a variable power
        self.has_spellings = False
        self.pi = Node(self, "pi")
        self.pi.value = math.pi

    def forget(self) -> None:
        """Let go of the nodes, so that they are freed as soon as nobody else holds them."""
        self._nodes.clear()

    def input(self, name: str) -> Node:
        if (node := self._nodes.get(name)) is None:
            node = self.node_type(self, "input")
            node.name = name
            node = self._nodes.setdefault(name, node)  # threads may share a formula
        return node

    def number(self, value: float) -> Node:
        if (node := self._nodes.get(value)) is None:
            node = self.node_type(self, "number")
            node.value, node.tame = float(value) + 0.0, math.isfinite(value)
            self._nodes[value] = node
        return node

    def apply(self, op: str, *given: Node | float) -> Node:
        args: Any = given
        if not (isinstance(given[0], Node) and isinstance(given[-1], Node)):  # of three, all are
            args = tuple([a if isinstance(a, Node) else self.number(a) for a in given])
        if (node := self._nodes.get(key := (op, args))) is None:
            node = self._nodes[key] = self._make(op, args)
        return node

    def _make(self, op: str, args: tuple[Node, ...]) -> Node:
        if op in _UNUSUAL:
            return COMPOSITES[op](*args) if op in COMPOSITES else self._as_written(op, args)
        a, b = args[0], args[-1]
        if a.value is None or b.value is None:
            if (simpler := _simplified(op, a, b)) is not None:
                return simpler
            node = self.node_type(self, op, args)
            if op in EXPONENTIALS or (op == "power" and a.value is not None):
                self.has_exponentials = True
            polynomial = b.value is not None and (op == "div" or (op == "power" and b.value >= 0))
            node.tame = (OPERATIONS[op].tame or polynomial) and a.tame and b.tame
            return node
        try:
            value = OPERATIONS[op].value(*[arg.value for arg in args])
        except ValueError, ArithmeticError:
            value = math.nan
        if op in _EXACT and a.op == b.op == "number":
            return self.number(value)
        node = self.node_type(self, op, args)
        node.value, node.tame = value, math.isfinite(value)
        return node

    def _as_written(self, op: str, args: tuple[Node, ...]) -> Node:
        if op == "where" and args[0].value is not None:
            return args[1 if args[0].value else 2]
        constant = all(arg.value is not None for arg in args)
        value = _WRITTEN[op](*args).value if constant else None
        node = self.node_type(self, op, args)
        node.value, node.tame = value, value is not None and math.isfinite(value)
        self.has_spellings = True
        return node


def _simplified(op: str, a: Node, b: Node) -> Node | None:
    """Only what keeps both the rounding and the domain: `0*log(x)` is not 0."""
    if op == "mul" or op == "div":
        if b.value in (1, -1):
            return a if b.value == 1 else -a
        if op == "mul" and a.value in (1, -1):
            return b if a.value == 1 else -b
    elif op == "add" or op == "sub":
        if b.value == 0:
            return a
        if a.value == 0:
            return b if op == "add" else -b
        if b.op == "neg":
            return a - b.args[0] if op == "add" else a + b.args[0]
    elif op == "power" and b.value in (0, 1):
        return a if b.value == 1 else a.graph.number(1)
    return a.args[0] if op == a.op == "neg" else None


def ordered(roots: Iterable[Node], *, constants: bool = False) -> list[Node]:
    """The nodes under `roots`, each after its arguments; inside constants only on request."""
    seen = set(roots)
    waiting = list(seen)
    while waiting:
        node = waiting.pop()
        if constants or node.value is None:
            for arg in node.args:
                if arg not in seen:
                    seen.add(arg)
                    waiting.append(arg)
    return sorted(seen, key=_INDEX)


def rewrite(roots: Sequence[Node], replace: Callable[[Node], Node]) -> list[Node]:
    """Rebuild from the leaves up, passing each node, on its new arguments, through `replace`."""
    new: dict[Node, Node] = {}
    for node in ordered(roots):
        if node.value is not None:
            new[node] = node
            continue
        args = tuple(map(new.__getitem__, node.args))
        rebuilt = node if args == node.args else node.graph.apply(node.op, *args)
        new[node] = rebuilt if rebuilt.value is not None else replace(rebuilt)
    return [new[root] for root in roots]


def substituted(roots: Sequence[Node], values: Mapping[Node, Node]) -> list[Node]:
    return rewrite(roots, lambda node: values.get(node, node))


def copied(root: Node, graph: Graph, inputs: Mapping[str, Node]) -> Node:
    """In another graph, with these nodes in place of the inputs of those names."""
    copies: dict[Node, Node] = {}
    for node in ordered([root]):
        if node.value is not None:
            copies[node] = graph.number(node.value)
        elif node.args:
            copies[node] = graph.apply(node.op, *map(copies.__getitem__, node.args))
        else:
            copies[node] = inputs[node.name] if node.name in inputs else graph.input(node.name)
    return copies[root]


def spelt_out(roots: Sequence[Node]) -> list[Node]:
    """Without the operations that are only written, and with the routines at hand that it calls."""

    def spell(node: Node) -> Node:
        if node.op not in _WRITTEN:
            return node
        for routine in OPERATIONS[node.op].routines:
            from thalweg.native.special import bind

            bind(routine)
        return _WRITTEN[node.op](*node.args)

    return rewrite(roots, spell) if roots[0].graph.has_spellings else list(roots)


def expanded(roots: Sequence[Node]) -> list[Node]:
    """The same values, by operations that a machine has."""

    def expand(node: Node) -> Node:
        rule = OPERATIONS[node.op].expand if node.args else None
        return rule(*node.args) if rule else node

    return rewrite(roots, expand)
