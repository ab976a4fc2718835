"""Reads a formula as a mathematician would, and refuses what two of them would read differently.

sum      = product (("+" | "-") product)*
product  = factor (("*" | "/" | nothing) factor)*
factor   = ("+" | "-" | "√") factor | operand (raised | "!")* ("^" factor)?
operand  = number | name | function "(" sum ("," sum)* ")" | opening sum closing

`calls` has the other ways to apply a function, and `notation` first rewrites what is rarer.
"""

import functools
import math
import re
from typing import NamedTuple

from thalweg.errors import InputError
from thalweg.formula import calls, names
from thalweg.formula.slips import joined, superscripts, unsupported
from thalweg.formula.slips.numerals import SUFFIXES, Numerals
from thalweg.formula.slips.places import Place
from thalweg.formula.tokens import CLOSERS, RELATIONS, Token, Tokens, refuse
from thalweg.graph.nodes import Graph, Node

MAX_DEPTH = 200

_IN_PRODUCT = frozenset((*"*/√", *CLOSERS, "name", "quoted", "number", "function", "index", "e"))
_AFTER_OPERAND = frozenset(("raised", "!", "^"))
_SYMBOLS = ("name", "index")
_AROUND = {"|": "abs", "⌊": "floor", "⌈": "ceil"}
_NUMBER_ALONE = re.compile(r"\([\s0-9,]+\)")  # a quick test for a bracket that may be an index
_RESERVED = {*names.FUNCTIONS, *names.SOFT, *names.PI, "e"}
_OUT_OF_PLACE = {
    **dict.fromkeys(RELATIONS, "a comparison goes in where(condition, a, b)"),
    **dict.fromkeys(("&", "and", "or"), "it joins comparisons, in where(condition, a, b)"),
    "=": "only a name such as f(x, y) may come before it, and an equation is a constraint",
    ",": "decimals take a point, and a function takes its arguments in round brackets",
    "..": "write a sum over a range as sum(x_i^2, i=1..5)",
}


class Parsed(NamedTuple):
    root: Node
    variables: list[str]
    in_order: bool = False  # as the text itself lists them


class Parser:
    def __init__(self, text: str, tokens: Tokens, declared: frozenset[str], graph: Graph) -> None:
        self.text, self.all_tokens, self.declared, self.graph = text, tokens, declared, graph
        if len(tokens) > names.MAX_VARIABLES:
            words = {token.text for token in tokens if token.kind in ("name", "quoted")}
            names.check_count(len(words - _RESERVED))
        self.tokens = iter(tokens)
        self.last = self.next = next(self.tokens)
        self.uses: dict[str, list[Token]] = {}
        self.quoted: set[str] = set()
        self.exponents: dict[str, str] = {}
        self.called: dict[str, Token] = {}  # the functions that could also be variables
        self.euler: Token | None = None
        self.indices = 0  # how many have been read
        self.depth = -1
        self.in_bars = False

    @functools.cached_property
    def numerals(self) -> Numerals:
        return Numerals(self.text, self.all_tokens, self.declared)

    def whole(self) -> Parsed:
        if self.next.kind == "end":
            raise InputError("the formula is empty; type one such as 'x^2 + 2y^2'")
        root = self.sum()
        if self.next.kind != "end":
            raise self.unexpected(self.next)
        return Parsed(root, self.variables())

    def take(self) -> Token:
        self.last, self.next = self.next, next(self.tokens, self.next)
        return self.last

    def error(self, token: Token, reason: str) -> InputError:
        return refuse(self.text, token.start, reason)

    def unexpected(self, token: Token) -> InputError:
        hint = _OUT_OF_PLACE.get(token.kind, "it has no bracket to close")
        return self.error(token, f"unexpected {token.text!r}; {hint}")

    def close(self, opening: Token) -> None:
        if self.take().kind in _OUT_OF_PLACE:
            raise self.unexpected(self.last)
        if self.last.kind != CLOSERS[opening.kind]:
            raise self.error(opening, f"this {opening.text!r} is never closed")

    def place(self, token: Token) -> Place:
        return Place(self.all_tokens, token)

    def apply(self, token: Token, op: str, *args: Node) -> Node:
        node = self.graph.apply(op, *args)
        if op == "div" and args[1].value == 0:
            raise self.error(token, "division by zero")
        if node.value is not None and not math.isfinite(node.value):
            raise self.error(token, "this part is undefined, or too large for a float")
        return node

    def sum(self) -> Node:
        """Products are read here too, so that a level of nesting costs three Python frames."""
        total, joiner = None, self.next
        while True:
            first = self.next
            product, divisor = self.factor(), None
            while (kind := self.next.kind) in _IN_PRODUCT and not (kind == "|" and self.in_bars):
                if kind == "*":
                    sign, op, divisor = self.take(), "mul", None
                elif kind == "/":
                    sign = divisor = self.take()
                    op = "div"
                else:
                    sign, op = self.next, "mul"
                    self.check_unsigned_product(first, divisor)
                product = self.apply(sign, op, product, self.factor())
            if total is not None:
                product = self.apply(joiner, "add" if joiner.kind == "+" else "sub", total, product)
            if kind != "+" and kind != "-":
                return product
            total, joiner = product, self.take()

    def check_unsigned_product(self, first: Token, divisor: Token | None) -> None:
        if self.next.kind == "number":
            times = self.last.text in ("x", "X") and self.place(self.last).after_number
            hint = f"; if {self.last.text} means times, write * in its place" * times
            raise self.error(self.next, f"a sign is missing before this number{hint}")
        if self.next.text in SUFFIXES:
            self.check_numeral()
        if (
            self.next.text[0] == "_"
            and self.next.kind == "name"
            and self.next.start == self.last.stop
        ):
            raise self.error(self.next, "'_' cannot group digits or attach a subscript here")
        if divisor:
            readings = "{head}/({left}*{right}) or ({head}/{left})*{right}"
            raise self.two_readings(divisor, readings, first)

    def check_numeral(self) -> None:
        if (self.last.kind, self.next.kind) == ("number", "name") and (
            reason := self.numerals.complaint(self.last, self.next)
        ):
            raise self.error(self.last, reason)

    def factor(self) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.error(
                self.next, f"the formula nests deeper than the limit of {MAX_DEPTH} levels"
            )
        first = self.next
        if (kind := first.kind) == "-" or kind == "+":
            self.take()
            node = self.factor() if kind == "+" else -self.factor()
        elif kind == "√":
            self.take()
            node = self.apply(first, "sqrt", self.factor())
            if self.touches_name():
                raise self.two_readings(first, "√({left}*{right}) or √({left})*{right}")
        else:
            node = self.operand()
            while self.next.kind in _AFTER_OPERAND:
                if (sign := self.take()).kind == "^":
                    node = self.power(first, node, sign)
                elif sign.kind == "raised":
                    node = self.apply(sign, "power", node, self.number(sign))
                elif self.next.kind == "!":
                    raise self.error(sign, "formulas have no double factorial; write out its terms")
                else:
                    node = self.apply(sign, "factorial", node)
        self.depth -= 1
        return node

    def touches_name(self) -> bool:
        """Whether a name follows with no space or bracket to show where the last operand ends."""
        touches = self.next.kind in _SYMBOLS and self.next.start == self.last.stop
        return touches and self.last.kind not in CLOSERS.values() and self.next.text[0] != "_"

    def two_readings(self, sign: Token, readings: str, first: Token | None = None) -> InputError:
        """`sign` may or may not reach over the next factor: show both ways to say it."""
        if self.next.text in SUFFIXES:
            self.check_numeral()
        head = self.text[(first or sign).start : sign.start][-30:]
        left, at = self.text[sign.stop : self.last.stop].strip()[:30], self.next
        self.factor()
        right = self.text[at.start : self.last.stop][:30]
        shown = readings.format(head=head, left=left, right=right)
        return self.error(at, f"this is ambiguous: write {shown}")

    def power(self, first: Token, base: Node, sign: Token) -> Node:
        uses = self.uses[base.name] if base.name[-1:] in ("e", "E") else ()
        count, indices = len(uses), self.indices
        exponent = self.factor()
        if self.next.kind in _SYMBOLS and self.touches_name():
            if self.last.text == "T":
                self.check_transpose([self.last])
            raise self.two_readings(sign, "{head}^({left}*{right}) or {head}^{left}*{right}", first)
        if self.last.kind == "!":
            raise self.error(self.last, "this is ambiguous: write a^(n!) or (a^n)!")
        if uses and (exponent.value is None or self.indices > indices):
            if base.name == "e" and uses[count - 1].kind == "name":
                self.euler = self.uses["e"].pop(count - 1)
                return self.apply(sign, "exp", exponent)
            if first is uses[count - 1] and self.exponents.get(base.name) != "":
                self.exponents[base.name] = exponent.name
        if first.kind == "e" and base is self.graph.apply("exp", 1):
            return self.apply(sign, "exp", exponent)
        return self.apply(sign, "power", base, exponent)

    def check_transpose(self, uses: list[Token]) -> None:
        places = [self.place(token) for token in uses]
        if uses[0].text not in self.declared and superscripts.is_transpose(self.text, places):
            raise self.error(uses[0], superscripts.TRANSPOSE)

    def number(self, token: Token) -> Node:
        if not math.isfinite(value := float(token.text)):
            raise self.error(token, "this number is too large for a float")
        return self.graph.number(value)

    def operand(self) -> Node:
        token = self.last = self.next  # `take`, without its frame
        self.next = next(self.tokens, token)
        if (kind := token.kind) == "number":
            return self.number(token)
        function = None
        if kind == "name":
            word = token.text
            if self.next.kind != "(" and (
                word in self.declared or word.lower() not in names.FUNCTIONS
            ):
                return self.name(token)
            function = names.FUNCTIONS.get(word)
            if not function and not (function := calls.function_of(self, token)):
                return self.name(token)
        elif kind == "function":
            function = names.function(token.text) or token.text
        elif kind not in CLOSERS:
            return self.rarer_operand(token)
        if function and (self.next.kind != "(" or function in calls.UNUSUAL):
            return calls.unusual(self, token, function)
        opening = self.take() if function else token
        outer, self.in_bars = self.in_bars, kind == "|"
        args = [self.sum()]
        while function and self.next.kind == ",":
            self.take()
            args.append(self.sum())
        self.close(opening)
        self.in_bars = outer
        if function:
            return calls.applied(self, token, function, args)
        return self.apply(token, _AROUND[kind], *args) if kind in _AROUND else args[0]

    def rarer_operand(self, token: Token) -> Node:
        if token.kind == "quoted":
            return self.name(token)
        if token.kind == "e":
            return self.graph.apply("exp", 1)
        if token.kind == "index":
            self.indices += 1
            return self.number(token)
        if token.kind in ("..", "="):
            raise self.unexpected(token)
        found = "the formula ends" if token.kind == "end" else f"found {token.text!r}"
        raise self.error(token, f"expected a number, a name or '(', but {found}")

    def name(self, token: Token) -> Node:
        word = token.text
        if word == "pi" and "π" in self.declared and self.text[token.start] == "π":
            word = "π"
        if token.kind == "quoted":
            self.quoted.add(word)
        elif word not in self.declared:
            if word in names.PI:
                return self.graph.pi
            if unsupported.may_be_operator(word):
                if word.startswith(unsupported.LOGARITHMS) and self.place(token).before_operand:
                    return calls.logarithm(self, token)
                if reason := unsupported.complaint(word, self.place(token)):
                    raise self.error(token, reason)
            if len(word) > 1 and (self.next.kind == "(" or self.text.startswith("{", token.stop)):
                raise calls.unknown(self, token)
        if (
            self.next.kind == "("
            and _NUMBER_ALONE.match(self.text, self.next.start)
            and (place := self.place(token)).index
        ):
            raise self.error(token, unsupported.indexing(place))
        self.uses.setdefault(word, []).append(token)
        return self.graph.input(word)

    def variables(self) -> list[str]:
        """The names used as variables, once those that are likely slips have been refused."""
        used = {word: uses for word, uses in self.uses.items() if uses}
        if self.euler and ("e" in used or "e" in self.declared):
            raise self.error(
                self.euler,
                "e is a variable here, so this power is ambiguous: write exp(...) and exp(1) for"
                " Euler's number, or `e` in backticks for the variable",
            )
        for word, token in self.called.items():
            if word in used:
                raise calls.variable_or_function(self, token)
        if self.declared.issuperset(used):
            return list(used)
        for word in superscripts.WITH_TRANSPOSE.intersection(used):
            self.check_transpose(used[word])
        if "E" in self.exponents and "E" not in self.declared and "E" not in self.quoted:
            raise self.error(used["E"][0], superscripts.EULER)
        spelling = joined.Names(self.all_tokens, self.uses, self.declared, self.exponents)
        for word, uses in used.items():
            typed = word not in self.declared and word not in self.quoted
            if typed and (reading := spelling.other_reading(word)):
                mend = f"write {reading}, or for one variable declare it or write `{word}`"
                raise self.error(uses[0], f"{word} is ambiguous: {mend}")
        return list(used)
