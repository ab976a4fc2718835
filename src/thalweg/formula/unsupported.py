"""Operators and functions that formulas lack, and that would otherwise be read as factors."""

import re

from thalweg.formula.places import Place

_SPECIAL_FUNCTIONS = "ΒΓΔΘΦΨδζσφχψ"  # beta, gamma, zeta, Dirac's, the normal distribution, ...
_FUNCTION_LETTERS = "fghFGHWαβγηθκλμνξρτωΛΞΩ"  # these are also common as factors: λ(x + y - 1)
_WORDS = {"sum", "prod", "int", "lim", "mod", "div", "grad", "det", "floor", "ceil", "round"}
_WORDS |= {"lg", "lb", "sgn", "cbrt", "tg", "ctg", "cosec", "sinc", "relu", "sqr", "Δ"}
_WORDS |= {"if", "else", "and", "or", "not", "for", "where", "of", "plus", "minus", "times", "over"}
_ALL = frozenset({*_SPECIAL_FUNCTIONS, *_FUNCTION_LETTERS, *_WORDS, *map(str.title, _WORDS)})
_SUM = re.compile(r"[ΣΠ](?:(?P<term>[A-Za-z]|[α-ω](?![^\W\d_]))|[_\d]|$)")


def may_be_operator(name: str) -> bool:
    """A quick test that clears nearly every name without a look at its place."""
    return name in _ALL or "Σ" in name or "Π" in name or name.startswith("log_")


def complaint(name: str, place: Place) -> str | None:
    """Why an undeclared name cannot be taken for a variable where it stands."""
    as_variable = f"For a variable write `{name}` in backticks"
    if big := _SUM.search(name):
        if not (big["term"] or place.before_operand):
            return None
        kind = "sum" if big[0][0] == "Σ" else "product"
        return f"{big[0][0]} reads as a {kind} over an index: write out its terms. {as_variable}"
    if name.startswith("log_") and place.before_operand:
        return f"{name} reads as a logarithm to a base: write log(x)/log(b). {as_variable}"
    if (
        (name in _SPECIAL_FUNCTIONS and place[1].kind == "(")
        or (name in _SPECIAL_FUNCTIONS + _FUNCTION_LETTERS and place.before_argument)
        or ((name in _WORDS or name.lower() in _WORDS) and place.before_operand)
    ):
        return (
            f"{name} reads as a function or an operator, and formulas have none of that name: write"
            f" it out, or pass a Python function. For a product write '*' after {name}"
        )
    return None
