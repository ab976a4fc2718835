r"""Writes out sums and products over an index, once it has found that they are not too long.

sum(i*x_i, i=1..5)      Sum(i*x_i, (i, 1, 5))
\sum_{i=1}^5 i x_i      sum(i*x[i] for i in range(5))
"""

import itertools
from collections.abc import Container, Iterator
from typing import NamedTuple

from thalweg.formula import names
from thalweg.formula.notation.brackets import ENDS_OPERAND, Bracketed
from thalweg.formula.notation.indices import NAMES, Counts, Element, Index, element
from thalweg.formula.tokens import BIG_SIGNS, RELATIONS, Token

MAX_TOKENS = 1_000_000

_CALLED = {"sum": "+", "prod": "*", "product": "*"}
_ENDS_TERM = RELATIONS | {",", "&", "and", "or", "|", "end"}


class _Head(NamedTuple):
    """Where the parts of a sum stand among the tokens."""

    sign: str
    counter: int
    low: range | None  # none, for 0
    high: range
    body: range
    stop: int
    half_open: bool = False


class _Sum(NamedTuple):
    token: Token
    sign: str
    counter: str
    low: Index | None
    high: Index
    half_open: bool
    body: list[_Part]

    def values(self, counts: Counts) -> range:
        return range(self.low(counts) if self.low else 0, self.high(counts) + (not self.half_open))

    @property
    def inner(self) -> list[_Sum]:
        return [part for part in self.body if isinstance(part, _Sum)]

    def has_limit_by(self, counter: str) -> bool:
        own = any(limit and counter in limit.counters for limit in (self.low, self.high))
        return own or any(part.has_limit_by(counter) for part in self.inner)

    def size(self, counts: Counts) -> int:
        """In tokens; but it stops counting beyond the limit."""
        values, inner = self.values(counts), self.inner
        total = len(values) * (len(self.body) + 1)
        alike = not any(part.has_limit_by(self.counter) for part in inner)
        for value in values[:1] if alike else values:
            if total > MAX_TOKENS:
                break
            term = sum(part.size({**counts, self.counter: value}) for part in inner)
            total += term * len(values) if alike else term
        return total


_Part = Token | Element | _Sum


def written_out(text: str, tokens: list[Token], declared: Container[str]) -> list[Token]:
    writer = _Writer(Bracketed(text, tokens), declared)
    parts, total = writer.read(range(len(tokens)), ()), 0
    for part in parts:
        if isinstance(part, _Sum):
            if not part.values({}):
                raise writer.error(part.token, "this range is empty; its first limit is the lower")
            if (total := total + part.size({})) > MAX_TOKENS:
                reason = f"written out, this has more than {MAX_TOKENS:,} symbols, the limit"
                raise writer.error(part.token, f"{reason}; pass a Python function instead")
        elif writer.counters:
            writer.check_outside(part)
    return list(writer.write(parts, {}))


class _Writer:
    def __init__(self, source: Bracketed, declared: Container[str]) -> None:
        self.source, self.tokens, self.declared = source, source.tokens, declared
        self.counters: set[str] = set()  # of all the sums

    def error(self, token: Token, reason: str) -> Exception:
        return self.source.error(self.tokens.index(token), reason)

    def read(self, span: range, counters: tuple[str, ...]) -> list[_Part]:
        parts: list[_Part] = []
        at = span.start
        while at < span.stop:
            token = self.tokens[at]
            part: _Part = token
            stop = at + 1
            if token.kind not in NAMES:
                pass
            elif token.text in counters:
                part = token.as_a("index", token.text)
            elif head := self._called(at) or self._under_sign(at, span.stop):
                part, stop = self._sum(token, head, counters), head.stop
            elif found := element(self.source, at, counters, self.declared):
                part, stop = found
            else:
                self._check_bracket(at, counters)
            parts.append(part)
            at = stop
        return parts

    def write(self, parts: list[_Part], counts: Counts) -> Iterator[Token]:
        for part in parts:
            if isinstance(part, Token):
                yield part.as_a("index", str(counts[part.text])) if part.kind == "index" else part
            elif isinstance(part, Element):
                yield part.named(self.source.text, counts, self.declared)
            else:
                opening, closing, sign = map(part.token.as_a, ("{", "}", part.sign))
                yield opening
                yield part.token.as_a("number", "0" if part.sign == "+" else "1")
                for value in part.values(counts):
                    yield from (sign, opening)
                    yield from self.write(part.body, {**counts, part.counter: value})
                    yield closing
                yield closing

    def check_outside(self, part: Token | Element) -> None:
        r"""The y_i of `\sum_{i=1}^5 x_i + y_i` was meant to be summed."""
        token = part if isinstance(part, Token) else part.token
        words = token.text.split("_") if isinstance(part, Token) else part.subscripts
        free = token.kind in NAMES and token.text not in self.declared
        if free and (found := self.counters.intersection(words)):
            reason = f"{min(found)} is the index of a sum that does not reach this far"
            at = next(at for at, t in enumerate(self.tokens) if t.start == token.start)
            raise self.source.error(at, f"{reason}; put all that is summed in brackets")

    def _sum(self, token: Token, head: _Head, counters: tuple[str, ...]) -> _Sum:
        counter = self.tokens[head.counter].text
        self.counters.add(counter)
        if not head.body:
            raise self.error(token, "this has no term; put one after it, in brackets")
        if "," in self.source.kinds(head.body):
            raise self.error(token, "this takes one term and one range; nest it for more ranges")
        low = None if head.low is None else self._limit(head.low, counters)
        body = self.read(head.body, (*counters, counter))
        high = self._limit(head.high, counters)
        return _Sum(token, head.sign, counter, low, high, head.half_open, body)

    def _limit(self, span: range, counters: tuple[str, ...]) -> Index:
        if index := Index.read(self.source, span, counters):
            return index
        raise self.source.error(span.start, "a limit must be known: write a whole number here")

    def _called(self, at: int) -> _Head | None:
        source, sign = self.source, _CALLED.get(self.tokens[at].text.lower())
        if not sign or self.tokens[at].kind != "name" or self.tokens[at + 1].kind != "(":
            return None
        inside, stop = source.inside(at + 1), source.closing[at + 1] + 1
        last = source.split(inside, ",")[-1]
        body, first = range(inside.start, last.start - 1), last.start
        if source.kinds(last)[1:2] == ["="] and self.tokens[first].kind in NAMES:
            if len(limits := source.split(last[2:], "..")) == 2:
                return _Head(sign, first, limits[0], limits[1], body, stop)
        elif source.kinds(last) in (["("], ["{"]) and body:
            counter, *limits = source.split(source.inside(first), ",")
            if source.kinds(counter) == ["name"] and len(limits) == 2:
                return _Head(sign, counter.start, limits[0], limits[1], body, stop)
        if source.kinds(inside) == ["["]:  # a list, where a generator would do
            inside = source.inside(inside.start)
        body, *loops = source.split(inside, "for")
        words = [self.tokens[k].text for loop in loops for k in source.outermost(loop)]
        if len(loops) == 1 and words[1:] == ["in", "range", "("]:
            *low, high = source.split(source.inside(loops[0][3]), ",")
            if len(low) < 2 and self.tokens[loops[0].start].kind in NAMES:
                return _Head(sign, loops[0].start, low[0] if low else None, high, body, stop, True)
        if loops:
            reason = "this takes one loop, `for i in range(a, b)`, with no step and no condition"
            raise source.error(loops[0].start - 1, f"{reason}; nest it for more loops")
        return None

    def _under_sign(self, at: int, stop: int) -> _Head | None:
        source, tokens, sign = self.source, self.tokens, BIG_SIGNS.get(self.tokens[at].text)
        if not sign or (tokens[at].text.isidentifier() and tokens[at + 1].kind not in "{("):
            return None
        below = source.inside(at + 1) if tokens[at + 1].kind in "{(" else range(at, at)
        kinds, top = source.kinds(below), below.stop + 2
        if not (kinds[1:2] == ["="] and kinds[0] in NAMES and tokens[top - 1].kind == "^"):
            kind = "a sum" if sign == "+" else "a product"
            raise source.error(at, f"{kind} needs both its limits, as in _{{i=1}}^{{5}}")
        high = range(top, min(source.closing.get(top, top) + 1, stop))
        body = self._term(range(high.stop, stop))
        if sign == "*":
            self._check_reach(body, tokens[below.start].text)
        return _Head(sign, below.start, below[2:], high, body, body.stop)

    def _term(self, span: range) -> range:
        """As far as the next + or −, or the end of the bracket that it is in."""
        openings = self.source.closing
        for at in self.source.outermost(span):
            kind, joins = self.tokens[at].kind, self.tokens[at - 1].kind in ENDS_OPERAND
            closes = kind in ")]}⌋⌉" or (kind in _ENDS_TERM and at not in openings)
            if closes or (kind in "+-" and joins and at > span.start):
                return range(span.start, at)
        return span

    def _check_reach(self, body: range, counter: str) -> None:
        r"""In `\prod_{i=1}^5 x_i y`, the y may be taken once or five times."""
        last, starts = body.start, list(self.source.outermost(body))
        for before, at in itertools.pairwise(starts):
            token, previous = self.tokens[at], self.tokens[before]
            attached = previous.kind in ("^", "function") or previous.text.endswith("_")
            attached |= previous.stop == token.start and token.kind == "["
            if not (
                attached or names.function(previous.text) or token.kind in ("^", "raised", "!")
            ):
                last = at
            if token.text in BIG_SIGNS:
                break
        words = (w for at in range(last, body.stop) for w in self.tokens[at].text.split("_"))
        if last > body.start and counter not in words:
            reason = (
                "this may be inside the product or after it: put the product's term in brackets"
            )
            raise self.source.error(last, reason)

    def _check_bracket(self, at: int, counters: tuple[str, ...]) -> None:
        """`x(i)` is an element in MATLAB, and a product on paper."""
        word = self.tokens[at].text
        if self.tokens[at + 1].kind != "(" or not counters or word == "pi" or names.function(word):
            return
        items = self.source.split(self.source.inside(at + 1), ",")
        index = len(word) == 1 and Index.read(self.source, items[0], counters)
        if index and index.counters:
            mend = f"write {word}_{{...}} for an element, or {word}*(...) for a product"
            raise self.source.error(at, f"this is ambiguous: {mend}")
