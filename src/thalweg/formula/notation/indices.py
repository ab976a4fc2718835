"""Whole numbers made from the counters of sums, and names that have them: `x_{i+1}`, `x[0]`."""

import re
from collections.abc import Collection, Container, Mapping
from typing import NamedTuple

from thalweg.formula import names
from thalweg.formula.notation.brackets import Bracketed
from thalweg.formula.parser import Parser
from thalweg.formula.slips import unsupported
from thalweg.formula.tokens import Token, Tokens, refuse
from thalweg.graph.nodes import Graph, Node, ordered
from thalweg.graph.operations import OPERATIONS

Counts = Mapping[str, int]  # the value of each counter

NAMES = ("name", "quoted")
_ARITHMETIC = frozenset((*NAMES, "number", "raised", *"+-*/^(){}"))
_LARGEST = 10**15


class Index:
    """Arithmetic on counters, which is parsed once and evaluated for each term."""

    def __init__(self, text: str, tokens: list[Token], counters: Collection[str]) -> None:
        self.text, self.start = text, tokens[0].start
        (stream := Tokens([*tokens, tokens[-1].as_a("end")])).rare = True
        root, self.counters, _ = Parser(text, stream, frozenset(counters), Graph()).whole()
        self._nodes = ordered([root])

    @classmethod
    def read(cls, source: Bracketed, span: range, counters: Collection[str]) -> Index | None:
        """None if it holds anything but numbers and counters."""
        tokens = source.tokens[span.start : span.stop]
        known = all(
            t.text in counters if t.kind in NAMES else t.kind in _ARITHMETIC for t in tokens
        )
        return cls(source.text, tokens, counters) if tokens and known else None

    def __call__(self, counts: Counts) -> int:
        values: dict[Node, float] = {}
        try:
            for node in self._nodes:
                if node.value is not None or not node.args:
                    value = float(counts[node.name]) if node.value is None else node.value
                else:
                    value = OPERATIONS[node.op].value(*map(values.__getitem__, node.args))
                values[node] = value
            if value.is_integer() and abs(value) < _LARGEST:
                return int(value)
        except ValueError, ArithmeticError:
            pass
        reason = "an index or a limit must be a whole number, of at most 15 digits"
        raise refuse(self.text, self.start, reason)


class Element(NamedTuple):
    """`token` has the kind that the name will have, its whole extent, and its stem for text."""

    token: Token
    subscripts: list[str | Index]  # a word is a counter, or else a label
    square: bool = False

    def named(self, text: str, counts: Counts, declared: Container[str]) -> Token:
        values = [
            str(counts.get(s, s) if isinstance(s, str) else s(counts)) for s in self.subscripts
        ]
        if any(value.startswith("-") for value in values):
            reason = f"{self.token.text} has a negative index here; indices count from 0 or more"
            raise refuse(text, self.token.start, reason)
        stem, joined = self.token.text, "_".join(values)
        name = f"{stem}[{', '.join(values)}]" if self.square else f"{stem}_{joined}"
        if not self.square and name not in declared and stem + joined in declared:
            name = stem + joined
        return self.token.as_a(self.token.kind, name)


def element(
    source: Bracketed, at: int, counters: Collection[str], declared: Container[str]
) -> tuple[Element, int] | None:
    """The name at `at` with its subscripts, if it has any to be worked out, and where they stop."""
    token, after = source.tokens[at : at + 2]
    word, touches = token.text, token.stop == after.start
    stem_only = (
        word[1:].endswith("_") and word not in unsupported.LOGARITHMS and word not in declared
    )
    if touches and after.kind in "{(" and stem_only:
        items = source.split(source.inside(at + 1), ",")
        subscripts = [s for item in items for s in _subscripts(source, item, counters)]
        stem, square = word[:-1], False
        if f"{word}{'_'.join(map(str, subscripts))}" not in declared:
            _check_spelling(source, at, "", subscripts, counters)
    elif touches and after.kind == "[" and word.lower() not in names.FUNCTIONS and word != "pi":
        items = source.split(source.inside(at + 1), ",")
        subscripts = [s for item in items if (s := Index.read(source, item, counters))]
        if len(subscripts) < len(items):
            raise source.error(at + 1, _not_an_element(word))
        stem, square = word, True
    elif token.kind == "name" and counters and word not in declared:
        stem, *labels = word.split("_")
        subscripts = [s for label in labels for s in _counters_in(label, counters)]
        _check_spelling(source, at, stem, subscripts, counters)
        if not any(s in counters for s in subscripts):
            return None
        return Element(token.as_a(_kind(source, at, stem, at + 1), stem or "_"), subscripts), at + 1
    else:
        return None
    stop = source.closing[at + 1] + 1
    if token.kind == "name":
        _check_spelling(source, at, stem, [], counters)
    kind = "quoted" if square else _kind(source, at, stem, stop)
    whole = Token(kind, stem, token.start, source.tokens[stop - 1].stop)
    return Element(whole, subscripts, square), stop


def _not_an_element(word: str) -> str:
    if names.function(word):
        return f"write {word}(...) for the function, or give an element a whole number"
    if mend := unsupported.lacking(word):
        return f"unknown function {word!r}; {mend}"
    if len(word) > 2 and word[0].isupper():
        mend = "write it out, or pass a Python function"
        return f"unknown function {word[:30]!r}; {mend}. If it is a variable, write '*' after it"
    return f"this is ambiguous: give an element a whole number, or write {word}*(...) for a product"


def _kind(source: Bracketed, at: int, stem: str, stop: int) -> str:
    """A subscripted letter multiplies a bracket as a letter does, but `f_1(x)` is a function."""
    called = source.tokens[stop].kind == "(" and source.closing[stop] == stop + 2
    symbol = len(stem) == 1 or source.tokens[at].kind == "quoted"
    return "quoted" if symbol and not called else "name"


def _counters_in(label: str, counters: Collection[str]) -> list[str]:
    """Two for the `ij` of `a_ij`, and for the `i1` of `x_i1`."""
    letters = label.rstrip("0123456789")
    if not letters or label in counters or any(letter not in counters for letter in letters):
        return [label]
    return [*letters, *filter(None, [label[len(letters) :]])]


def _subscripts(source: Bracketed, span: range, counters: Collection[str]) -> list[str | Index]:
    tokens = source.tokens[span.start : span.stop]
    if tokens and all(token.kind in NAMES for token in tokens):
        return [s for token in tokens for s in _counters_in(token.text, counters)]
    if len(tokens) == 1 and tokens[0].text.isdecimal():
        return [tokens[0].text]
    if len(tokens) == 2 and tokens[0].text in ("0", "1") and tokens[1].text in counters:
        mend = f"write {tokens[0].text},{tokens[1].text} for two subscripts"  # no factor is 0 or 1
        raise source.error(span.start, f"this subscript is ambiguous: {mend}")
    if index := Index.read(source, span, counters):
        return [index]
    reason = "a subscript must be a word, or arithmetic on whole numbers and the index of a sum"
    raise source.error(span.start, reason)


def _check_spelling(
    source: Bracketed, at: int, stem: str, labels: list[str | Index], counters: Collection[str]
) -> None:
    """Refuses a counter run together with a letter: `xi`, `ix_i`, `x_2i` and `x_iy_i`."""
    for word in (stem, *labels):
        if not isinstance(word, str) or word in counters or word == "pi" or names.function(word):
            continue
        if re.fullmatch(r"\w\w", word) and (found := [c for c in word if c in counters]):
            name, i = source.tokens[at].text, found[0]
            name += f"{{{word}}}" * name.endswith("_")
            mend = f"write a subscript as x_{i}, x_{{2{i}}} or x_{{{i},k}}, and a product with *"
            raise source.error(at, f"{name} holds the index {i}, and is ambiguous: {mend}")
