"""Cuts a formula's text into numbers, names and signs, remembering where each stood."""

import re
import unicodedata
from typing import NamedTuple

from thalweg.errors import InputError

MAX_CHARACTERS = 1_000_000

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_LOWERED = str.maketrans(_RAISED + "⁻⁺", "0123456789-+")
_SIGNS = {"**": "^", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "∗": "*", "÷": "/"}
_LETTER = rf"(?:[A-Za-z_]|[^\x00-\x7f\s{_RAISED}⁻⁺π√\u200b{''.join(list(_SIGNS)[1:])}])"
_TOKEN = re.compile(
    rf"""(?P<space>[\s\u200b]+)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)
      | (?P<name>{_LETTER}(?:{_LETTER}|[0-9])*|π)
      | (?P<quoted>`[^`]+`)
      | (?P<raised>[⁻⁺]?[{_RAISED}]+)
      | (?P<sign>\*\*|.)""",
    re.VERBOSE,
)
_MENDS = {
    "=": "give only the expression, without 'f(x) ='",
    "[": "use round brackets, and names like x1 in place of x[1]",
    "{": "use round brackets",
    "\\": "write functions plainly, like sin(x)",
    "`": "a name in backticks needs a closing one",
}


class Token(NamedTuple):
    kind: str  # number, name, quoted, raised, end, or the sign itself
    text: str
    start: int
    stop: int


def plain(name: str) -> str:
    """One spelling for names that look alike, as Python chooses for its own."""
    return name if name.isascii() else unicodedata.normalize("NFKC", name)


def refuse(text: str, at: int, reason: str) -> InputError:
    """An error that shows the text around position `at`, and points there."""
    start = max(0, at - 40)
    shown = "".join(c if c.isprintable() else " " for c in text[start : at + 30])
    before = "..." * (start > 0) + shown[: at - start]
    indent = sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in before)
    line = before + shown[at - start :] + "..." * (at + 30 < len(text))
    return InputError(f"{reason} (at character {at + 1})\n  {line}\n  {' ' * indent}^")


def tokenize(text: str) -> list[Token]:
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"the formula has {len(text):,} characters and the limit is {MAX_CHARACTERS:,};"
            " pass a Python function instead"
        )
    tokens = []
    for match in _TOKEN.finditer(text):
        kind, word, (start, stop) = match.lastgroup or "", match[0], match.span()
        if kind == "space":
            continue
        if kind == "sign":
            kind = word = _SIGNS.get(word, word)
            if word not in "+-*/^(),|√":
                mend = _MENDS.get(word, "remove it")
                raise refuse(text, start, f"{word!r} has no meaning in a formula; {mend}")
        elif kind == "name" and not (word := "pi" if word == "π" else plain(word)).isidentifier():
            raise refuse(text, start, f"{match[0][:30]!r} is not a name; put it in `backticks`")
        elif kind == "quoted":
            word = word[1:-1]
        elif kind != "name":
            word = word.translate(_LOWERED).replace("−", "-")
        tokens.append(Token(kind, word, start, stop))
    return [*tokens, Token("end", "", len(text), len(text))]
