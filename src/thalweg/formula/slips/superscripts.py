"""Finds superscripts that are not the powers they seem: `w^T x`, `x^{(i)}` and Wolfram's `E^x`."""

from collections.abc import Container, Sequence

from thalweg.formula.slips.places import Place
from thalweg.formula.tokens import Token, refuse

TRANSPOSE = (
    "^T reads as a transpose, and formulas have no vectors: write the product out, as in"
    " sum(w_i*x_i, i=1..3). For a power, declare T or write `T` in backticks"
)
EULER = (
    "E is ambiguous: write exp(...) for a power of Euler's number, or for a variable declare it or"
    " write `E` in backticks"
)
WITH_TRANSPOSE = frozenset(("T", "Tx", "Ty", "Tw", "TAx", "TQx"))  # as `w^Tx` is cut

_COUNTERS = frozenset("ijklmnt")
_FACTORS = frozenset(("name", "quoted", "*", "(", "{", "["))


def is_transpose(text: str, places: Sequence[Place]) -> bool:
    """Whether a T is never more than a superscript, and once has a factor after it."""
    followed = False
    for place in places:
        depth = 0
        while (place[-1 - depth].kind, place[1 + depth].kind) == ("{", "}"):
            depth += 1
        base = place[-2 - depth]
        if place[-1 - depth].kind != "^" or base.kind in ("number", "e") or base.text == "e":
            return False
        if text[place[0].start] == "`":
            return False
        followed |= place[1 + depth].kind in _FACTORS or place[0].text != "T"
    return followed


def check_indices(text: str, tokens: Sequence[Token], declared: Container[str]) -> None:
    """Brackets inside the braces mark an example's number or a derivative: a power needs none."""
    for at in (at for at, token in enumerate(tokens) if token.kind == "^"):
        kinds, base = [token.kind for token in tokens[at + 1 : at + 6]], tokens[at - 1]
        if kinds[:2] + kinds[3:] != ["{", "(", ")", "}"] or base.kind in ("number", "function"):
            continue
        i = tokens[at + 3].text
        if base.text != "e" and (i.isdecimal() or (i in _COUNTERS and i not in declared)):
            mend = (
                f"write an index as a subscript, x_{{{i}}} or x_{{{i},j}}, and a power as ^{{{i}}}"
            )
            raise refuse(text, tokens[at].start, f"^{{({i})}} is ambiguous: {mend}")
