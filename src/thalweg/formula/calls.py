"""How a function takes its arguments: `log(x, 2)`, `sin 2x`, `sin^2(x)` and `log_2 x`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from thalweg import checks
from thalweg.errors import InputError
from thalweg.formula import conditions, names
from thalweg.formula.slips import joined, unsupported
from thalweg.formula.tokens import CLOSERS, Token
from thalweg.graph.nodes import Node
from thalweg.graph.special import MOST_ORDER

if TYPE_CHECKING:
    from thalweg.formula.parser import Parser

UNUSUAL = {"where": conditions.where, "piecewise": conditions.piecewise}

_OPERANDS = frozenset((*CLOSERS, "name", "quoted", "number", "function", "index", "e", "√"))
_SYMBOLS = ("name", "quoted", "index")
_OF_ANGLES = ("sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh")
_SIGNS = ("sqrt", "root", "abs")  # on paper these have no name to end an argument before them
_COORDINATES = ("x", "y", "z", "t", "θ", "theta")


def function_of(parser: Parser, token: Token) -> str | None:
    """The operation of a name that is not spelt as in `names.FUNCTIONS`, if it has one."""
    word, bracket = token.text, parser.next.kind == "("
    if function := names.FUNCTIONS.get(word.lower()):
        product = f"{word}*(...)" if word in parser.declared else names.split_by_case(word)
        if product and bracket:
            mend = f"write {product}, or {word.lower()}(...) for the function of that name"
            raise parser.error(token, f"{word} is ambiguous: {mend}")
        if product:
            raise _needs_bracket(parser, token, product)
        return function
    if not (bracket and (function := names.function(word))):
        return None
    if word not in parser.declared:
        parser.called.setdefault(word, token)
        return function
    inside = parser.place(token).in_bracket()
    if "," in inside:
        return function
    if inside.isdisjoint("+-") and len(word) > 1:  # a product would have no need of the bracket
        raise variable_or_function(parser, token)
    return None


def applied(parser: Parser, token: Token, op: str, args: list[Node]) -> Node:
    if op in names.ANY_ARGUMENTS and len(args) > 1:
        return functools.reduce(lambda a, b: parser.apply(token, op, a, b), args)
    wanted = 2 if op in names.ANY_ARGUMENTS else names.ARGUMENTS.get(op, 1)
    if len(args) != wanted:
        if len(args) == 2 and token.text.lower() == "log":
            return _to_base(parser, token, *_base_last(parser, token, args))
        takes = ("one argument", "two arguments", "three arguments")[wanted - 1]
        raise parser.error(token, f"{token.text} takes {takes}, not {len(args)}")
    if op == "polygamma" and args[0].value not in range(MOST_ORDER + 1):
        raise parser.error(token, f"the order must be a whole number from 0 to {MOST_ORDER}")
    return parser.apply(token, op, *args)


def _base_last(parser: Parser, token: Token, args: list[Node]) -> list[Node]:
    """Wolfram's `Log[b, x]` has the base first, where Python's and a spreadsheet's have it last."""
    if token.text != "Log":
        return args
    if parser.text[parser.last.start] == "]":
        return args[::-1]
    mend = "write log(x, b) or Log[b, x] for the logarithm of x to the base b"
    raise parser.error(token, f"either argument of Log may be its base: {mend}")


def _to_base(parser: Parser, token: Token, x: Node, base: Node) -> Node:
    if base.value in (2, 10):
        return parser.apply(token, f"log{base.value:.0f}", x)
    if base.value is not None and (base.value <= 0 or base.value == 1):
        raise parser.error(token, "the base of a logarithm must be positive, and not 1")
    return parser.apply(token, "div", *(parser.apply(token, "log", a) for a in (x, base)))


def unusual(parser: Parser, token: Token, op: str) -> Node:
    """A function with conditions for arguments, or one with no bracket directly after it."""
    if op in UNUSUAL and parser.next.kind == "(":
        opening, outer, parser.in_bars = parser.take(), parser.in_bars, False
        node = UNUSUAL[op](parser)
        parser.close(opening)
        parser.in_bars = outer
        return node
    if op in UNUSUAL or op in names.ARGUMENTS or op in names.ANY_ARGUMENTS:
        raise parser.error(token, f"{token.text} takes its arguments in round brackets")
    power = _power(parser, token)
    node = parser.apply(token, op, _argument(parser, token, op))
    return node if power is None else parser.apply(token, "power", node, power)


def logarithm(parser: Parser, token: Token) -> Node:
    """`log_2 x`, `log_b(x)` or `log_{10} x`."""
    base = token.text[len("log_") :]
    if not base:
        node = parser.operand()
    elif base.isdecimal():
        node = parser.number(token.as_a("number", base))
    elif base == "e":
        node = parser.graph.apply("exp", 1)
    elif len(base) == 1:
        parser.uses.setdefault(base, []).append(token)
        node = parser.graph.input(base)
    else:
        reason = f"{token.text} reads as a logarithm to a base: write log(x, b)"
        raise parser.error(token, f"{reason}. For a variable write `{token.text}` in backticks")
    power = _power(parser, token)
    node = _to_base(parser, token, _argument(parser, token, "log"), node)
    return node if power is None else parser.apply(token, "power", node, power)


def _power(parser: Parser, token: Token) -> Node | None:
    """The 2 of `sin^2 x`. A −1 may mean the inverse, and a bracket a derivative."""
    if parser.next.kind == "raised":
        power = parser.number(parser.take())
    elif parser.next.kind == "^":
        parser.take()
        if parser.next.kind not in _OPERANDS or parser.text.startswith("{(", parser.next.start):
            raise _needs_bracket(parser, token)
        bracketed, power = parser.next.kind == "(", parser.operand()
        if bracketed and power.value is None:
            raise _needs_bracket(parser, token)
    else:
        return None
    if power.value is not None and power.value < 0:
        raise _needs_bracket(parser, token)
    return power


def _argument(parser: Parser, token: Token, op: str) -> Node:
    """A bracket; or else one factor, with the constants before it and for an angle its rate."""
    if parser.next.kind in ("(", "["):
        return parser.operand()
    first = parser.next
    if first.kind not in _OPERANDS or (first.kind == "|" and parser.in_bars):
        raise _needs_bracket(parser, token)
    nested = _function_at(parser, first)
    node = parser.operand() if first.kind == "{" else parser.factor()
    while _continues(parser, op, node):
        node = parser.apply(token, "mul", node, parser.factor())
    sign = parser.next
    if sign.kind in ("*", "/"):
        spaced = sign.kind == "*" and (parser.last.stop < sign.start or sign.stop > sign.start + 1)
        after = _function_at(parser, parser.place(sign)[1])
        ends = (spaced or after) and (node.value is None or parser.last.kind == "index")
    elif sign.kind in _OPERANDS and not (sign.kind == "|" and parser.in_bars):
        ends = _function_at(parser, sign) and node.value is None and not nested
    else:
        ends = sign.kind not in ("^", "raised", "!")
    if not ends:
        shown, name = parser.text[first.start : parser.last.stop][:30], token.text
        mend = f"write {name}({shown}) if it ends here, or else put all of it in brackets"
        raise parser.error(sign, f"the argument of {name} is ambiguous: {mend}")
    return node


def _continues(parser: Parser, op: str, so_far: Node) -> bool:
    """`sin 2x`, `ln 2x` and `cos ω t` do; `ln 2 x`, `sqrt 2x` and `sin x y` are in doubt."""
    last, following = parser.last, parser.next
    if following.kind not in _SYMBOLS or last.kind not in (*_SYMBOLS, "number") or op in _SIGNS:
        return False
    if following.text == "e" or names.function(following.text) in names.FUNCTIONS.values():
        return False
    if following.text.startswith(unsupported.LOGARITHMS):
        return False
    if op not in _OF_ANGLES:
        return so_far.value is not None and last.stop == following.start
    return so_far.value is not None or (last.kind != "number" and last.text not in _COORDINATES)


def _function_at(parser: Parser, token: Token) -> bool:
    word = token.text
    if token.kind == "function" or (token.kind == "name" and word not in parser.declared):
        op = names.FUNCTIONS.get(word.lower())
        return bool(op and op not in _SIGNS) or word.startswith(unsupported.LOGARITHMS)
    return False


def _needs_bracket(parser: Parser, token: Token, product: str | None = None) -> InputError:
    """`product` is what the word's capitals suggest instead."""
    word, lower, place = token.text, token.text.lower(), parser.place(token)
    mend = unsupported.call(lower, place)
    if product and lower[1:] in names.FUNCTIONS:
        mend = f"{word[0]}*{unsupported.call(lower[1:], place)}, or {mend}"
    elif product:
        mend = f"{product.removesuffix('*(...)')}, or {mend}"
    variable = f"`{word}` in backticks for a variable"
    return parser.error(token, f"{word} is a function: write {mend}, or {variable}")


def variable_or_function(parser: Parser, token: Token) -> InputError:
    word = token.text
    other = word.title() if word.islower() else names.function(word)
    mend = f"write {word}*(...) for a product, or {other}(...) for the function"
    return parser.error(token, f"{word} is a variable here, so this is ambiguous: {mend}")


def unknown(parser: Parser, token: Token) -> InputError:
    word, place = token.text, parser.place(token)
    reason, uses = f"unknown function {word[:30]!r}", {**parser.uses, word: [token]}
    if mend := unsupported.lacking(word):
        return parser.error(token, f"{reason}; {mend}")
    reading = joined.Names(parser.all_tokens, uses, parser.declared, {}).other_reading(word)
    if reading and reading.endswith("(...)"):
        return parser.error(token, f"{reason}; write {reading}")
    reason += checks.suggestion(word, names.FUNCTIONS | names.SOFT) or "."
    if "," not in place.in_bracket():
        reason += f" If {word[:30]} is a variable, write '*' after it."
    if place.index:
        reason += f" For an element, write {unsupported.element(place)}."
    return parser.error(token, reason.removesuffix("."))
