"""The passes in their order, and the head of a definition such as `f(x, y) = ...`."""

import re
from collections.abc import Container, Iterator

from thalweg import checks
from thalweg.errors import InputError
from thalweg.formula import names
from thalweg.formula.notation import modules, pasted, sums, wolfram
from thalweg.formula.notation.indices import NAMES
from thalweg.formula.parser import Parsed, Parser
from thalweg.formula.slips import superscripts
from thalweg.formula.tokens import RELATIONS, Token, Tokens, refuse, tokenize
from thalweg.graph.nodes import Graph

_HEAD = re.compile(r"n(?:\((?:(?:n|\{n\}),)*(?:n|\{n\})\))?=")  # on a letter for each token
_SYMBOL = re.compile(r"[^\W\d_](?:_?[0-9]+)?")


class _Everything:
    def __contains__(self, name: object) -> bool:
        return not str(name).endswith("_")


def parse_rare(text: str, declared: frozenset[str], graph: Graph) -> Parsed:
    tokens = rewritten(text, declared)
    shape = "".join(
        "n" if t.kind in NAMES else t.kind if t.kind in "({,})=" else "?" for t in tokens
    )
    head = tokens[: match.end()] if (match := _HEAD.match(shape)) else []
    if head and head[0].text.lower() in names.FUNCTIONS:
        head = []
    del tokens[: len(head)]
    listed = [token.text for token in head[1:] if token.kind in NAMES]
    known = declared.union(listed)
    if listed:
        tokens[:] = _as_listed(tokens, listed, known)
    root, used, _ = Parser(text, tokens, known, graph).whole()
    if head and head[0].text in used:
        reason = f"{head[0].text} is on both sides, so this is an equation: give it as a constraint"
        raise refuse(text, head[0].start, reason)
    if not listed:
        return Parsed(root, used)
    if len(set(listed)) < len(listed):
        raise refuse(text, head[1].start, "this lists the same variable twice")
    variables = [name for word in listed for name in _elements(word, used, listed)]
    others = names.natural_order(set(used).difference(variables))
    if missing := [name for name in others if name not in declared]:
        mend = f"list every variable after {head[0].text}, or write a number in its place"
        raise refuse(text, head[1].start, f"the formula uses {checks.listing(missing)}; {mend}")
    return Parsed(root, [*variables, *others], in_order=True)


def _as_listed(tokens: Tokens, listed: list[str], known: Container[str]) -> Iterator[Token]:
    """A head lists every variable. So after `f(x, y) =`, `xy` is a product and `e` is Euler's."""
    for token in tokens:
        word = token.text
        if token.kind != "name" or word in known or word in names.PI or names.function(word):
            yield token
        elif word == "e":
            yield token.as_a("e")
        else:
            yield from _factors(token, listed)


def _factors(token: Token, listed: list[str]) -> list[Token]:
    """The listed symbols that a name is made of, if it can be read in no other way."""
    word = token.text
    parts = list(_SYMBOL.finditer(word))
    joined = "".join(part[0] for part in parts if part[0] in listed) == word
    if not joined or any(name in word and not _SYMBOL.fullmatch(name) for name in listed):
        return [token]
    return [Token("name", p[0], token.start + p.start(), token.start + p.end()) for p in parts]


def _elements(word: str, used: list[str], listed: list[str]) -> tuple[str, ...]:
    """The x of `f(x) = x[0] + x[1]` is a vector."""
    element = re.compile(rf"{re.escape(word)}(?:\[.*\]|[_0-9]+)").fullmatch
    found = () if word in used else [n for n in used if element(n) and n not in listed]
    return names.natural_order(found) or (word,)


def rewritten(text: str, declared: Container[str]) -> Tokens:
    pasted.check_escapes(text)
    typeset = pasted.is_latex(text)
    tokens = modules.resolved(text, pasted.tokenize(text, declared) if typeset else tokenize(text))
    if "[" in text:
        tokens = wolfram.with_round_brackets(text, tokens, declared)
    if typeset or "^{" in text:
        if "(" in text:
            superscripts.check_indices(text, tokens, declared)
        tokens = pasted.with_euler(text, tokens, declared)
    if any(token.kind in RELATIONS for token in tokens):
        tokens = [_logical(token, declared) for token in tokens]
    (result := Tokens(sums.written_out(text, tokens, declared))).rare = True
    return result


def _logical(token: Token, declared: Container[str]) -> Token:
    joins = token.kind == "name" and token.text in ("and", "or")
    return token.as_a(token.text) if joins and token.text not in declared else token


def rewritten_blind(text: str) -> Tokens:
    """Before it is known which names are declared."""
    try:
        return rewritten(text, ())
    except InputError:
        return rewritten(text, _Everything())
