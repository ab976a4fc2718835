"""The arguments of `where(t > 1, a, b)` and of SymPy's `Piecewise((a, t > 1), (b, True))`.

condition  = all (("or" | "|") all)*
all        = comparison (("and" | "&") comparison)*
comparison = sum (relation sum)+ | "(" condition ")" | "True"
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from thalweg.formula.tokens import RELATIONS, Token
from thalweg.graph.nodes import Node

if TYPE_CHECKING:
    from thalweg.formula.parser import Parser

_LOGICAL = RELATIONS | {"&", "and", "or"}
_WHERE = "where takes a comparison and two values, as in where(t > 1, a, b)"
_PIECEWISE = "each piece is a value and its condition, as in Piecewise((a, t > 1), (b, True))"


def compared(relation: str, a: Node, b: Node) -> Node:
    """1 where it holds, and else 0."""
    apply = a.graph.apply
    if relation[0] in "<>":
        op = "less_equal" if relation[1:] else "less"
        return apply(op, a, b) if relation[0] == "<" else apply(op, b, a)
    return negated(apply("equal", a, b)) if relation == "!=" else apply("equal", a, b)


def negated(holds: Node) -> Node:
    return holds.graph.apply("where", holds, *map(holds.graph.number, (0, 1)))


def both(a: Node, b: Node) -> Node:
    return a.graph.apply("where", a, b, a.graph.number(0))


def either(a: Node, b: Node) -> Node:
    return a.graph.apply("where", a, a.graph.number(1), b)


def first_that_holds(pieces: list[tuple[Node, Node]]) -> Node:
    """Of values with their conditions. It is NaN where none does."""
    node = pieces[0][0].graph.number(math.nan)
    for value, holds in reversed(pieces):
        node = node.graph.apply("where", holds, value, node)
    return node


def where(parser: Parser) -> Node:
    opening, args = parser.last, [_condition(parser)]
    for _ in range(2):
        _expect(parser, ",", _WHERE)
        args.append(parser.sum())
    if parser.next.kind == ",":
        raise parser.error(parser.next, _WHERE)
    return parser.apply(opening, "where", *args)


def piecewise(parser: Parser) -> Node:
    opening, pieces = parser.last, list[tuple[Node, Node]]()
    while not pieces or (parser.next.kind == "," and parser.take()):
        _expect(parser, "(", _PIECEWISE)
        value = parser.sum()
        _expect(parser, ",", _PIECEWISE)
        pieces.append((value, _condition(parser)))
        _expect(parser, ")", _PIECEWISE)
    if (node := first_that_holds(pieces)).value is not None and math.isnan(node.value):
        raise parser.error(opening, "none of these conditions ever holds")
    return node


def _expect(parser: Parser, kind: str, reason: str) -> Token:
    if parser.next.kind != kind:
        raise parser.error(parser.next, reason)
    return parser.take()


def _condition(parser: Parser) -> Node:
    holds = _comparison(parser)
    while parser.next.kind in ("and", "&"):
        parser.take()
        holds = both(holds, _comparison(parser))
    if parser.next.kind not in ("or", "|"):
        return holds
    parser.take()
    return either(holds, _condition(parser))


def _comparison(parser: Parser) -> Node:
    first = parser.next
    if first[:2] == ("name", "True"):
        parser.take()
        return parser.graph.number(1)
    if first.kind == "(" and not _LOGICAL.isdisjoint(parser.place(first).in_bracket(0)):
        parser.take()
        holds = _condition(parser)
        parser.close(first)
        return holds
    left, holds = parser.sum(), parser.graph.number(1)
    if parser.next.kind not in RELATIONS:
        raise parser.error(first, "a condition must be a comparison, such as t > 1")
    while parser.next.kind in RELATIONS:
        relation, right = parser.take().kind, parser.sum()
        left, holds = right, both(holds, compared(relation, left, right))
    return holds
