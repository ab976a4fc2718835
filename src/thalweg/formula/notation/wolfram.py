"""Functions with square brackets, as Wolfram's language has them: `Gamma[x]`, `Max[x, y]`."""

from collections.abc import Container

from thalweg.formula import names
from thalweg.formula.notation.brackets import Bracketed
from thalweg.formula.tokens import Token

_SUMS = ("Sum", "Product")


def with_round_brackets(text: str, tokens: list[Token], declared: Container[str]) -> list[Token]:
    calls = [
        at - 1
        for at, token in enumerate(tokens)
        if token.kind == "[" and at and _is_function(tokens[at - 1], declared)
    ]
    if not calls:
        return tokens
    source, result = Bracketed(text, tokens), list(tokens)
    for at in calls:
        name, closing = tokens[at], source.closing[at + 1]
        if name.text.lower() not in names.FUNCTIONS and _is_element(source, at, declared):
            continue
        if name.text == "Power":
            result[at] = name.as_a("function", "pow")
        result[at + 1], result[closing] = tokens[at + 1].as_a("("), tokens[closing].as_a(")")
    return result


def _is_function(token: Token, declared: Container[str]) -> bool:
    word = token.text
    if token.kind != "name" or word in declared:
        return False
    capital = word[0].isupper() and word[1:2].islower()
    return word in (*_SUMS, "Power", *names.ANY_ARGUMENTS) or bool(capital and names.function(word))


def _is_element(source: Bracketed, at: int, declared: Container[str]) -> bool:
    """`Gamma[1]` may be a value of the function, or one of an array of that name."""
    word, inside = source.tokens[at].text, [source.tokens[k].text for k in source.inside(at + 1)]
    if len(inside) != 1 or not (inside[0].isdecimal() or inside[0] in "ijk"):
        return False
    if f"{word}[{inside[0]}]" not in declared:
        mend = f"write {word}(...) for the function, or `{word}`[...] for an element"
        raise source.error(at, f"this is ambiguous: {mend}")
    return True
