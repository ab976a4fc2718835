"""Cuts a formula's text into numbers, names and signs, remembering where each stood."""

import bisect
import functools
import itertools
import operator
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from thalweg.errors import InputError

MAX_CHARACTERS = 1_000_000

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_LOWERED = str.maketrans(_RAISED + "⁻⁺", "0123456789-+")
_SIGNS = {"**": "^", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "∗": "*", "÷": "/"}
_SIGNS |= dict.fromkeys("≤≦⩽", "<=") | dict.fromkeys("≥≧⩾", ">=") | {"≠": "!=", ":=": "="}
_SIGNS |= {"...": "..", "…": "..", "&&": "&"} | {sign: sign for sign in "⌊⌋⌈⌉"}
_PI = "πℼ𝛑𝜋𝝅𝝿𝞹"  # plain, and in the mathematical alphabets that typeset text is pasted in
_NO_NAME = rf"\x00-/:-@\[-^`{{-\x7f\s{_RAISED}⁻⁺{_PI}√\u200b"
_NO_NAME += "".join(sign for sign in _SIGNS if not sign.isascii())
_TOKEN = re.compile(
    rf"""([\s\u200b]*+)(?:
        ([-+/^(),|]|\*(?!\*))  # a usual sign
      | ((?:[0-9]++(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)  # a number
      | ([^{_NO_NAME}0-9][^{_NO_NAME}]*+|[{_PI}])  # a name
      | (`[^`]+`|[⁻⁺]?[{_RAISED}]+|\*\*|[<>=!:]=|\.\.\.?|&&|.|\Z))""",
    re.VERBOSE,
)
RELATIONS = frozenset(("<", "<=", ">", ">=", "=", "==", "!="))
CLOSERS = {"(": ")", "[": "]", "{": "}", "⌊": "⌋", "⌈": "⌉", "|": "|"}
_USUAL = frozenset((*"+-*/^√", "quoted", "raised"))
_RARE = frozenset((*RELATIONS, *CLOSERS, *CLOSERS.values(), *"!&.\\$", ".."))
_MENDS = {
    "`": "a name in backticks needs a closing one",
    "%": "write 5% as 0.05, and the remainder a % b as a - b*floor(a/b)",
    "#": "leave out the comment",
    "°": "angles are in radians, so write 30° as (30*pi/180)",
    ":": "write a range as i=1..5",
    "∛": "write cbrt(...)",
    "∜": "write (...)^(1/4)",
    "‖": "write a norm out, as in sqrt(x^2 + y^2)",
}
_OTHER_SIGN = "the operators are + - * / ^, and a name that holds other signs goes in `backticks`"
BIG_SIGNS = {"∑_": "+", "Σ_": "+", "sum_": "+", "∏_": "*", "Π_": "*", "prod_": "*"}
_OPERATORS = {
    "∑": "a sum, which needs its limits: write sum(..., i=1..5)",
    "∏": "a product, which needs its limits: write prod(..., i=1..5)",
    **dict.fromkeys("∫∬∭∮", "an integral: write its result, or pass a Python function"),
    **dict.fromkeys("∂∇", "a derivative: write its result, which Formula.diff can give"),
}
_START = operator.attrgetter("start")
_ELEMENT = re.compile(r"(\w+)\[([0-9, ]+)\]")
_QUOTED = re.compile("`[^`]*`")
_BRACKET = re.compile(r"[()\[\]{}]")
_OPENING, _CLOSING = (*"([{", "\\begin{cases}"), (*")]}", "\\end{cases}")


class Token(NamedTuple):
    """Its kind is number, name, quoted, raised, end, or the sign itself.

    `notation` adds function and e, which no declared name hides, and index, a sum's counter.
    """

    kind: str
    text: str
    start: int
    stop: int

    def as_a(self, kind: str, text: str | None = None) -> Token:
        """Another token, that messages will place where this one stood."""
        return Token(kind, text or kind, self.start, self.stop)


class Tokens(list[Token]):
    """The last is of the kind `end`."""

    rare = False  # whether `notation` has work to do, after which they may be in any order

    def position(self, token: Token) -> int:
        if self.rare:
            return self._positions[token]
        return bisect.bisect_left(self, token.start, key=_START)

    @functools.cached_property
    def _positions(self) -> dict[Token, int]:
        return {token: at for at, token in enumerate(self)}


def plain(name: str) -> str:
    """One spelling for names that look alike: Python's own (NFKC), except that m² is not m2."""
    if name.isascii() or unicodedata.is_normalized("NFKC", name):
        return name
    runs = itertools.groupby(name, _is_superscript)
    return "".join(
        "".join(run) if raised else unicodedata.normalize("NFKC", "".join(run))
        for raised, run in runs
    )


def usual(name: str) -> str:
    """`plain`, and an element as formulas spell it: `A[1, 2]` for `A[1,2]`."""
    name = plain(name)
    if name.endswith("]") and (element := _ELEMENT.fullmatch(name)):
        return f"{element[1]}[{', '.join(re.findall('[0-9]+', element[2]))}]"
    return name


def _is_superscript(character: str) -> bool:
    return unicodedata.decomposition(character).startswith("<super>")


def refuse(text: str, at: int, reason: str) -> InputError:
    """An error that shows the text around position `at`, and points there."""
    start = max(0, at - 40)
    shown = "".join(c if c.isprintable() else " " for c in text[start : at + 30])
    before = "..." * (start > 0) + shown[: at - start]
    indent = sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in before)
    line = before + shown[at - start :] + "..." * (at + 30 < len(text))
    return InputError(f"{reason} (at character {at + 1})\n  {line}\n  {' ' * indent}^")


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"the formula has {len(text):,} characters and the limit is {MAX_CHARACTERS:,};"
            " pass a Python function instead"
        )


def tokenize(text: str, stop: int = 0, end: int = MAX_CHARACTERS) -> Tokens:
    check_length(text)
    tokens: list[Token] = []
    rare, new = False, tuple.__new__  # Token() costs a frame
    for space, sign, number, name, other in _TOKEN.findall(text, stop, end):
        word, start = sign or number or name or other, stop + len(space)
        kind, stop = sign or ("name" if name else "number"), start + len(word)
        if not word:
            break
        if other:
            kind, word = _rarer(text, start, word)
            rare = rare or kind in _RARE
        elif not word.isascii():
            word = _unicode_name(text, start, word) if name else word.replace("−", "-")
        tokens.append(new(Token, (kind, word, start, stop)))
    tokens.append(new(Token, ("end", "", len(text), len(text))))
    found = Tokens(tokens)
    if rare:
        found.rare = True
    return found


def token_at(text: str, at: int) -> Token:
    """The one that begins there, where there is no space."""
    (token, _) = tokenize(text, at, _TOKEN.match(text, at).end())  # type: ignore[union-attr]
    return token


def outside_brackets(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """The matches that are in no bracket and no backticks: the `<=` of a constraint, say."""
    if "`" in text:
        text = _QUOTED.sub(lambda name: "`" * len(name[0]), text)
    depth = counted = 0
    for match in pattern.finditer(text):
        before, counted = text[counted : match.start()], match.start()
        if _BRACKET.search(before):
            depth += sum(map(before.count, _OPENING)) - sum(map(before.count, _CLOSING))
        if depth <= 0:
            yield match


def _rarer(text: str, start: int, word: str) -> tuple[str, str]:
    """The kind and the text of a name in backticks, a raised number or an unusual sign."""
    if word[0] == "`" and len(word) > 1:
        return "quoted", plain(word[1:-1])
    if word[-1] in _RAISED:
        return "raised", word.translate(_LOWERED)
    if (word := _SIGNS.get(word, word)) not in _USUAL and word not in _RARE:
        mend = _MENDS.get(word, _OTHER_SIGN)
        raise refuse(text, start, f"{word!r} has no meaning in a formula; {mend}")
    return word, word


def _unicode_name(text: str, start: int, word: str) -> str:
    if word in _PI:
        return "pi"
    if word in BIG_SIGNS:
        return word
    for at, character in enumerate(word, start):
        if character in _OPERATORS:
            raise refuse(text, at, f"{character} stands for {_OPERATORS[character]}")
        if character in _MENDS:
            raise refuse(text, at, f"{character} has no meaning in a formula; {_MENDS[character]}")
        if unicodedata.decomposition(character).startswith("<fraction>"):
            fraction = plain(character).replace("⁄", "/")
            mend = f"write ({fraction}), with + before it in a mixed number"
            raise refuse(text, at, f"{character} has no meaning in a formula; {mend}")
        if _is_superscript(character):
            raise refuse(text, at, "only digits may be superscripts; write the power with ^")
    if not (name := plain(word)).isidentifier():
        mend = "write any operation in plain signs, or if it is all one name put it in `backticks`"
        raise refuse(text, start, f"{word[:30]!r} is not a name; {mend}")
    return name
