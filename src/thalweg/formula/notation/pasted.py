"""What pasting does to LaTeX: lost backslashes, the sentence around it, and an e in italics."""

import re
from collections.abc import Container

from thalweg.formula.notation import latex
from thalweg.formula.notation.brackets import Bracketed
from thalweg.formula.tokens import Token, check_length, refuse

_ESCAPED = re.compile("\frac|\t(?:imes|heta|anh?|au|ext|frac)\\b|\r(?:ight|ho)\\b|\alpha|\beta")


def is_latex(text: str) -> bool:
    return any("\\" in part or "$" in part for part in text.split("`")[::2])


def check_escapes(text: str) -> None:
    if match := _ESCAPED.search(text):
        reason = 'Python has taken a backslash for an escape here; write a raw string, r"..."'
        raise refuse(text, match.start(), reason)


def tokenize(text: str, declared: Container[str]) -> list[Token]:
    check_length(text)
    tokens = latex.Reader(text, declared).whole()
    for _ in range(2):  # a sentence's stop, inside or outside Wikipedia's braces
        if tokens and tokens[-1].kind in ".,":
            tokens.pop()
        if [token.kind for token in tokens[:1] + tokens[-2:]] == ["{", ".", "}"]:
            del tokens[-2]
        braced = tokens and tokens[0].kind == "{" and text[tokens[0].start] == "{"
        if braced and Bracketed(text, tokens).closing[0] == len(tokens) - 1:
            tokens = tokens[1:-1]
    return [*tokens, Token("end", "", len(text), len(text))]


def with_euler(text: str, tokens: list[Token], declared: Container[str]) -> list[Token]:
    """An undeclared e is Euler's where the formula has an exponential, and otherwise in doubt."""
    places = [at for at, token in enumerate(tokens) if token[:2] == ("name", "e")]
    if not places or "e" in declared:
        return tokens
    closing = Bracketed(text, tokens).closing
    exponents = (tokens[at + 2 : closing.get(at + 2, at + 3) + 1] for at in places)
    raised = (e for at, e in zip(places, exponents, strict=True) if tokens[at + 1].kind == "^")
    variable = any(token.kind in ("name", "quoted") for exponent in raised for token in exponent)
    if not (variable or any(token.kind == "e" or token.text == "exp" for token in tokens)):
        mend = r"write \mathrm{e} for Euler's number, or `e` in backticks for a variable"
        raise refuse(text, tokens[places[0]].start, f"e is ambiguous: {mend}")
    return [token.as_a("e") if token[:2] == ("name", "e") else token for token in tokens]
