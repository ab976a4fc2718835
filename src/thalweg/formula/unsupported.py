"""Operators and functions that formulas lack, and that would otherwise be read as factors."""

import re

from thalweg.formula import names
from thalweg.formula.places import Place

_SPECIAL_FUNCTIONS = "ΒΓΔΘΦΨδζσφχψ"  # beta, gamma, zeta, Dirac's, the normal distribution, ...
_FUNCTION_LETTERS = "fghFGHWαβγηθκλμνξρτωΛΞΩ"  # these are also common as factors: λ(x + y - 1)
_WORDS = {"sum", "prod", "int", "lim", "mod", "div", "grad", "det", "floor", "ceil", "round"}
_WORDS |= {"lg", "lb", "sgn", "cbrt", "tg", "ctg", "cosec", "sinc", "relu", "sqr", "Δ"}
_WORDS |= {"if", "else", "and", "or", "not", "for", "where", "of", "plus", "minus", "times", "over"}
_ALL = frozenset({*_SPECIAL_FUNCTIONS, *_FUNCTION_LETTERS, *_WORDS})
_ALL |= {spell(word) for word in _WORDS for spell in (str.title, str.upper)}
_LOGARITHMS = ("log_", "Log_", "LOG_")
_SUM = re.compile(r"[ΣΠ](?:(?P<term>[A-Za-z]|[α-ω](?![^\W\d_]))|[_\d]|$)")


def may_be_operator(name: str) -> bool:
    """A quick test that clears nearly every name without a look at its place."""
    return name in _ALL or "Σ" in name or "Π" in name or name.startswith(_LOGARITHMS)


def element(place: Place) -> str:
    """The name to write for an indexed one: `x1` for `x(1)`, and `A1_2` for `A(1, 2)`."""
    name = place[0].text[:30]
    joined = name + "_" * name[-1].isdigit() + "_".join(place.index)[:30]
    return f"`{joined}`" if place[0].kind == "quoted" else joined


def indexing(place: Place) -> str:
    """The complaint about `x(1)`, an element in MATLAB and a product on paper."""
    name, (first, *others) = place[0].text[:30], place.index
    name = f"`{name}`" if place[0].kind == "quoted" else name
    front = f"{place[-1].text[:30]}*" * place.after_number  # or 2e(1) would become 2e1
    product = "" if others else f", or {front}{name}*{first[:30]} for a product"
    return f"formulas have no indexing: write {front}{element(place)} for an element{product}"


def call(function: str, place: Place) -> str:
    """How to write a function that lacks its bracket: `sin(x)^2` for `sin^2(x)`."""
    power, argument = place.power_and_argument
    argument = argument or "..."
    applied = f"{function}({argument})"
    if power.strip("()") != "-1":
        return f"{applied}^{power}" if power else applied
    inverse = f"a{function.lower()}"
    if inverse in names.FUNCTIONS:
        return f"{inverse}({argument}) (the reciprocal is {applied}^-1)"
    return f"the inverse function by its name, or 1/{applied} for the reciprocal"


def complaint(name: str, place: Place) -> str | None:
    """Why an undeclared name cannot be taken for a variable where it stands."""
    as_variable = f"For a variable write `{name}` in backticks"
    if big := _SUM.search(name):
        if not (big["term"] or place.before_operand):
            return None
        kind = "sum" if big[0][0] == "Σ" else "product"
        return f"{big[0][0]} reads as a {kind} over an index: write out its terms. {as_variable}"
    if name.startswith(_LOGARITHMS) and place.before_operand:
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
