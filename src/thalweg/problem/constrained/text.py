"""Constraints that are typed: formulas on either side of `<=`, `>=` or `==`."""

import itertools
import math
import re
from collections.abc import Collection
from typing import NamedTuple

from thalweg.display import shortened
from thalweg.errors import InputError
from thalweg.formula.text import parse
from thalweg.formula.tokens import MAX_CHARACTERS, outside_brackets, plain, refuse
from thalweg.graph.nodes import Graph, Node

_RELATION = re.compile(
    r"[<>=!~≤≥≦≧⩽⩾≠\\](?:(?<=\\)(?:[lg]e(?:q|qslant)?|[lg]t|neq?)(?![A-Za-z])|(?<!\\)[<>=]*)"
)
_SEPARATOR = re.compile(r"(?<!\\)[,;&]|\band\b")
_NUMBER = re.compile(r"\s*[-+]?[0-9]{1,40}\.?[0-9]*(?:e[-+]?[0-9]{1,2})?\s*")
_SENSES = {"<=": 1, ">=": -1, "==": 0, "=": 0} | dict.fromkeys("≤≦⩽", 1) | dict.fromkeys("≥≧⩾", -1)
_SENSES |= {rf"\{s}e{q}": sense for s, sense in (("l", 1), ("g", -1)) for q in ("", "q", "qslant")}
_STRICT = "a minimum on a strict limit is never reached; write {}=, with a margin if one is needed"
_NO_HOLES = "descent cannot keep away from one value; solve once with <= and once with >="
_MENDS = {"<": _STRICT.format("<"), ">": _STRICT.format(">"), "=<": "write <=", "=>": "write >="}
_MENDS |= dict.fromkeys(("!=", "<>", "~=", "≠", r"\ne", r"\neq"), _NO_HOLES)
_MENDS |= {r"\lt": _STRICT.format("<"), r"\gt": _STRICT.format(">")}


class Row(NamedTuple):
    root: Node
    low: float
    high: float
    label: str


class Reader:
    """Reads many constraints into one graph, and notes the first that uses each name."""

    def __init__(self, declared: Collection[str]) -> None:
        self.graph, self.declared = Graph(), frozenset(map(plain, declared))
        self.users: dict[str, str] = {}

    def rows(self, text: str) -> list[Row]:
        """One row; but a chain has one for each link, unless both its ends are numbers."""
        try:
            texts, signs = _split(text)
            sides = [self._side(side, text) for side in texts]
            rows = _rows(sides, [_SENSES[sign] for sign in signs])
        except InputError as error:
            raise InputError(f"in the constraint {shortened(text)!r}: {error}") from None
        if len(rows) == 1:
            return [Row(*rows[0], text)]
        links = zip(rows, texts, signs, texts[1:], strict=False)
        return [Row(*row, left + sign + right) for row, left, sign, right in links]

    def _side(self, side: str, text: str) -> Node:
        if _NUMBER.fullmatch(side):
            return self.graph.number(float(side))
        root, used, _ = parse(side, self.declared, self.graph)
        for name in used:
            self.users.setdefault(name, text)
        return root


def _split(text: str) -> tuple[list[str], list[str]]:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the limit is {MAX_CHARACTERS:,} characters; pass a Python function")
    sides, signs, start = [], [], 0
    for match in outside_brackets(_RELATION, text):
        if (sign := match[0]) != "!":
            if sign not in _SENSES:
                raise refuse(text, match.start(), _MENDS.get(sign, "write <=, >= or =="))
            sides.append(text[start : match.start()])
            signs.append(sign)
            start = match.end()
    sides.append(text[start:])
    if not signs:
        raise InputError("it needs <=, >= or ==, as in 'x + y <= 1'")
    if not all(map(str.strip, sides)):
        raise InputError("one side of it is empty")
    for side in sides[1:-1]:
        if any(outside_brackets(_SEPARATOR, side)):
            raise InputError("give each constraint as a text of its own")
    return sides, signs


def _rows(sides: list[Node], senses: list[int]) -> list[tuple[Node, float, float]]:
    if min(senses) < 0 < max(senses):
        raise InputError("a chain must run one way; give two constraints")
    if len(sides) == 3 and all(senses) and sides[1].value is None:
        low, _, high = (side.value for side in sides[:: senses[0]])
        if low is not None and high is not None:
            if low > high:
                raise InputError("its low end is above its high end")
            return [(sides[1], low, high)]
    links = [(*pair, sense) for pair, sense in zip(itertools.pairwise(sides), senses, strict=True)]
    if len(links) > 1:  # the limit of a chain is its end
        links[0] = sides[1], sides[0], -senses[0]
    rows = []
    for left, right, sense in links:
        root, limit = (left - right, 0.0) if right.value is None else (left, right.value)
        if root.value is not None:
            raise InputError("it compares two numbers, and no variable")
        rows.append((root, limit if sense <= 0 else -math.inf, limit if sense >= 0 else math.inf))
    return rows
