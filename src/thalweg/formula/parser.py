"""Reads a formula as a mathematician would, and refuses what two of them would read differently.

sum      = product (("+" | "-") product)*
product  = factor (("*" | "/" | nothing) factor)*
factor   = ("+" | "-" | "√") factor | operand raised* ("^" factor)?
operand  = number | name | function "(" sum ("," sum)* ")" | "(" sum ")" | "|" sum "|"
"""

import bisect
import functools
import math
import operator
import re

from thalweg import checks
from thalweg.errors import InputError
from thalweg.formula import joined, names, numerals, unsupported
from thalweg.formula.places import Place
from thalweg.formula.tokens import Token, refuse, tokenize
from thalweg.graph.nodes import Graph, Node
from thalweg.graph.special import MOST_ORDER

MAX_DEPTH = 200

_IN_PRODUCT = frozenset(("*", "/", "name", "quoted", "number", "(", "√", "|"))
_START = operator.attrgetter("start")
_NUMBER_ALONE = re.compile(r"\([\s0-9,]+\)")  # a quick test for a bracket that may be an index
_PI = ("pi", "Pi", "PI")
_RESERVED = {*names.FUNCTIONS, *_PI, "e"}


def parse(
    text: str, declared: frozenset[str] = frozenset(), graph: Graph | None = None
) -> tuple[Node, list[str]]:
    """The formula's root and its variables. `declared` names are `plain`, and always variables."""
    parser = _Parser(text, declared, graph or Graph())
    if parser.next.kind == "end":
        raise InputError("the formula is empty; type one such as 'x^2 + 2y^2'")
    root = parser.sum()
    if parser.next.kind != "end":
        hint = "it has no '(' to close" if parser.next.kind == ")" else "decimals take a point"
        raise parser.error(parser.next, f"unexpected {parser.next.text!r}; {hint}")
    return root, parser.variables()


class _Parser:
    def __init__(self, text: str, declared: frozenset[str], graph: Graph) -> None:
        self.text, self.declared, self.graph = text, declared, graph
        self.all_tokens = tokens = tokenize(text)
        if len(tokens) > names.MAX_VARIABLES:
            words = {token.text for token in tokens if token.kind in ("name", "quoted")}
            names.check_count(len(words - _RESERVED))
        self.numerals = numerals.Numerals(text, tokens, self.declared)
        self.tokens = iter(tokens)
        self.last = self.next = next(self.tokens)
        self.uses: dict[str, list[Token]] = {}
        self.quoted: set[str] = set()
        self.exponents: dict[str, str] = {}
        self.called: dict[str, Token] = {}  # the functions that could also be variables
        self.euler: Token | None = None
        self.depth = -1
        self.in_bars = False

    def take(self) -> Token:
        self.last, self.next = self.next, next(self.tokens, self.next)
        return self.last

    def error(self, token: Token, reason: str) -> InputError:
        return refuse(self.text, token.start, reason)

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
                if kind in ("*", "/"):
                    sign = self.take()
                    divisor = sign if sign.kind == "/" else None
                else:
                    sign = self.next
                    self.check_unsigned_product(first, divisor)
                op = "div" if sign.kind == "/" else "mul"
                product = self.apply(sign, op, product, self.factor())
            op = "add" if joiner.kind == "+" else "sub"
            total = product if total is None else self.apply(joiner, op, total, product)
            if self.next.kind not in ("+", "-"):
                return total
            joiner = self.take()

    def check_unsigned_product(self, first: Token, divisor: Token | None) -> None:
        if self.next.kind == "number":
            times = self.last.text in ("x", "X") and self.place(self.last).after_number
            hint = f"; if {self.last.text} means times, write * in its place" * times
            raise self.error(self.next, f"a sign is missing before this number{hint}")
        if self.next.text in numerals.SUFFIXES:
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
        if first.kind in ("+", "-"):
            self.take()
            node = self.factor() if first.kind == "+" else -self.factor()
        elif first.kind == "√":
            self.take()
            node = self.apply(first, "sqrt", self.factor())
            if self.touches_name():
                raise self.two_readings(first, "√({left}*{right}) or √({left})*{right}")
        else:
            node = self.operand()
            while self.next.kind == "raised":
                node = self.apply(self.next, "power", node, self.number(self.take()))
            if self.next.kind == "^":
                sign = self.take()
                node = self.power(first, node, sign, self.factor())
        self.depth -= 1
        return node

    def touches_name(self) -> bool:
        """Whether a name follows with no space or bracket to show where the last operand ends."""
        unbracketed = self.last.kind not in (")", "|")
        return self.next.kind == "name" and self.next.start == self.last.stop and unbracketed

    def two_readings(self, sign: Token, readings: str, first: Token | None = None) -> InputError:
        """`sign` may or may not reach over the next factor: show both ways to say it."""
        if self.next.text in numerals.SUFFIXES:
            self.check_numeral()
        head = self.text[(first or sign).start : sign.start][-30:]
        left, at = self.text[sign.stop : self.last.stop].strip()[:30], self.next
        self.factor()
        right = self.text[at.start : self.last.stop][:30]
        shown = readings.format(head=head, left=left, right=right)
        return self.error(at, f"this is ambiguous: write {shown}")

    def power(self, first: Token, base: Node, sign: Token, exponent: Node) -> Node:
        if self.touches_name():
            raise self.two_readings(sign, "{head}^({left}*{right}) or {head}^{left}*{right}", first)
        if base.name.endswith("e") and exponent.value is None:
            uses = self.uses[base.name]
            index = bisect.bisect_left(uses, first.start, key=_START)
            if base.name == "e" and uses[index].kind == "name":
                self.euler = uses.pop(index)
                return self.graph.apply("exp", exponent)
            if first is uses[index] and self.exponents.get(base.name) != "":
                self.exponents[base.name] = exponent.name
        return self.apply(sign, "power", base, exponent)

    def number(self, token: Token) -> Node:
        if not math.isfinite(value := float(token.text)):
            raise self.error(token, "this number is too large for a float")
        return self.graph.number(value)

    def operand(self) -> Node:
        token = self.take()
        if token.kind == "number":
            return self.number(token)
        function = None
        if token.kind == "name" and (token.text not in self.declared or self.next.kind == "("):
            function = names.FUNCTIONS.get(token.text.lower())
        if function and (self.next.kind != "(" or token.text not in names.FUNCTIONS):
            self.check_function(token)
        if token.kind == "name" and self.next.kind == "(" and not function:
            function = self.soft_function(token)
        if token.kind in ("name", "quoted") and not function:
            return self.name(token)
        opening = self.take() if function else token
        if opening.kind not in ("(", "|"):
            found = "the formula ends" if token.kind == "end" else f"found {token.text!r}"
            raise self.error(token, f"expected a number, a name or '(', but {found}")
        outer, self.in_bars = self.in_bars, opening.kind == "|"
        args = [self.sum()]
        while function and self.next.kind == ",":
            self.take()
            args.append(self.sum())
        if self.take().kind != ("|" if self.in_bars else ")"):
            if self.last.kind == ",":
                raise self.error(self.last, "unexpected ','; decimals take a point")
            raise self.error(opening, f"this {opening.text!r} is never closed")
        self.in_bars = outer
        if function:
            return self.call(token, function, args)
        return abs(args[0]) if opening.kind == "|" else args[0]

    def soft_function(self, token: Token) -> str | None:
        """`gamma(x)`; but a declared `gamma` multiplies a bracket that a product would need."""
        function = names.SOFT.get((word := token.text).lower())
        if function and word in self.declared:
            inside = self.place(token).in_bracket
            if "," in inside:
                return function
            if inside.isdisjoint("+-"):
                raise self.variable_or_function(token)
            return None
        if function:
            self.called.setdefault(word, token)
        return function

    def variable_or_function(self, token: Token) -> InputError:
        word = token.text
        other = word.title() if word.islower() else word.lower()
        mend = f"write {word}*(...) for a product, or {other}(...) for the function"
        return self.error(token, f"{word} is a variable here, so this is ambiguous: {mend}")

    def check_function(self, token: Token) -> None:
        """Refuses a function without its bracket, and capitals that suggest another reading."""
        word, lower = token.text, token.text.lower()
        product = f"{word}*(...)" if word in self.declared else names.split_by_case(word)
        if self.next.kind != "(":
            place = self.place(token)
            mend = unsupported.call(lower, place)
            if product and lower[1:] in names.FUNCTIONS:
                mend = f"{word[0]}*{unsupported.call(lower[1:], place)}, or {mend}"
            elif product:
                mend = f"{product.removesuffix('*(...)')}, or {mend}"
            variable = f"`{word}` in backticks for a variable"
            raise self.error(token, f"{word} is a function: write {mend}, or {variable}")
        if product:
            mend = f"write {product}, or {lower}(...) for the function of that name"
            raise self.error(token, f"{word} is ambiguous: {mend}")

    def call(self, token: Token, op: str, args: list[Node]) -> Node:
        if op in names.ANY_ARGUMENTS and len(args) > 1:
            return functools.reduce(lambda a, b: self.apply(token, op, a, b), args)
        wanted = 2 if op in names.ANY_ARGUMENTS else names.ARGUMENTS.get(op, 1)
        if len(args) != wanted:
            hint = "; for another base write log(x)/log(b)" if op == "log" else ""
            takes = ("one argument", "two arguments", "three arguments")[wanted - 1]
            raise self.error(token, f"{token.text} takes {takes}, not {len(args)}{hint}")
        if op == "polygamma" and args[0].value not in range(MOST_ORDER + 1):
            raise self.error(token, f"the order must be a whole number from 0 to {MOST_ORDER}")
        return self.apply(token, op, *args)

    def name(self, token: Token) -> Node:
        word = token.text
        if word == "pi" and "π" in self.declared and self.text[token.start] == "π":
            word = "π"
        if token.kind == "quoted":
            self.quoted.add(word)
        elif word not in self.declared:
            if word in _PI:
                return self.graph.pi
            if unsupported.may_be_operator(word) and (
                reason := unsupported.complaint(word, self.place(token))
            ):
                raise self.error(token, reason)
            if self.next.kind == "(" and len(word) > 1:
                raise self.unknown_function(token)
        if (
            self.next.kind == "("
            and _NUMBER_ALONE.match(self.text, self.next.start)
            and (place := self.place(token)).index
        ):
            raise self.error(token, unsupported.indexing(place))
        self.uses.setdefault(word, []).append(token)
        return self.graph.input(word)

    def unknown_function(self, token: Token) -> InputError:
        word = token.text
        uses = {**self.uses, word: [token]}
        reading = joined.Names(self.all_tokens, uses, self.declared, {}).other_reading(word)
        if reading and reading.endswith("(...)"):
            return self.error(token, f"unknown function {word!r}; write {reading}")
        hint = checks.suggestion(word, names.FUNCTIONS | names.SOFT) or "."
        reason = f"unknown function {word[:30]!r}{hint} For a product, write '*' before '('"
        if (place := self.place(token)).index:
            reason += f"; for an element, write {unsupported.element(place)}"
        return self.error(token, reason)

    def variables(self) -> list[str]:
        """The names used as variables, once those that are likely slips have been refused."""
        used = {word: uses for word, uses in self.uses.items() if uses}
        if self.euler and ("e" in used or "e" in self.declared):
            raise self.error(
                self.euler,
                "e is a variable here, so this power is ambiguous: write exp(...) and exp(1) for"
                " Euler's number, or `e` in backticks for the variable",
            )
        for word in self.called.keys() & used.keys():
            raise self.variable_or_function(self.called[word])
        if self.declared.issuperset(used):
            return list(used)
        spelling = joined.Names(self.all_tokens, self.uses, self.declared, self.exponents)
        for word, uses in used.items():
            typed = word not in self.declared and word not in self.quoted
            if typed and (reading := spelling.other_reading(word)):
                mend = f"write {reading}, or for one variable declare it or write `{word}`"
                raise self.error(uses[0], f"{word} is ambiguous: {mend}")
        return list(used)
