"""Operators and functions that formulas lack, and that would otherwise be read as factors."""

import re

from thalweg.formula import names
from thalweg.formula.slips.places import Place

SPECIAL_FUNCTIONS = "ΒΓΔΘΦΨδζσφχψ"  # beta, gamma, zeta, Dirac's, the normal distribution, ...
_FUNCTION_LETTERS = "fghFGHWαβγηθκλμνξρτωΛΞΩ"  # these are also common as factors: λ(x + y - 1)
_WORDS = {"sum", "prod", "int", "lim", "mod", "div", "grad", "det", "floor", "ceil", "round"}
_WORDS |= {"lg", "lb", "sgn", "cbrt", "tg", "ctg", "cosec", "sinc", "relu", "sqr"}
_WORDS |= {"if", "else", "and", "or", "not", "for", "where", "of", "plus", "minus", "times", "over"}
_ALL = frozenset({*SPECIAL_FUNCTIONS, *_FUNCTION_LETTERS, *_WORDS})
_ALL |= {spell(word) for word in _WORDS for spell in (str.title, str.upper)}
LOGARITHMS = ("log_", "Log_", "LOG_")
_SPELT = {
    **dict.fromkeys(("mod", "remainder"), "a - b*floor(a/b) for the remainder of a by b"),
    **dict.fromkeys(("heaviside", "step"), "where(x >= 0, 1, 0)"),
    **dict.fromkeys(("if", "else", "ifelse", "iif"), "where(condition, a, b)"),
    **dict.fromkeys(("sum", "prod", "product"), "its limits too, as in {}(x_i^2, i=1..5)"),
    "round": "floor(x + 1/2), which rounds halves up",
    **dict.fromkeys(("top", "intercal"), "a product of vectors out, as in sum(w_i*x_i, i=1..3)"),
    "relu": "max(x, 0)",
    "hypot": "sqrt(a^2 + b^2)",
    "clip": "min(max(x, low), high)",
    "lg": "log10(x) or log2(x), whichever is meant",
    "tg": "tan(x)",
    "ctg": "cot(x)",
    "cosec": "csc(x)",
}
_LACKING = re.compile(  # names that are well known as functions, so that no product was meant
    r"bessel.?|airy..|lambertw|zeta|erf(i|inv|cinv)|binom(ial)?|n?choose.?|logit|trunc|fmod|frac"
    r"|norm|mean|dot|diff|integrate|int|lim|det|grad|exp2|sqr|square|wofz|[jy][01]|fix|gcd|lcm"
)
_SUM = re.compile(r"[ΣΠ](?:(?P<term>[A-Za-z]|[α-ω](?![^\W\d_]))|[_\d]|$)")


def may_be_operator(name: str) -> bool:
    """A quick test that clears nearly every name without a look at its place."""
    return name in _ALL or "Σ" in name or "Π" in name or name.startswith(LOGARITHMS)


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
    return f"this is ambiguous: write {front}{element(place)} for an element{product}"


def call(function: str, place: Place) -> str:
    """How to write a function that lacks its bracket: `sin(x)^2` for `sin^2(x)`."""
    power, argument = place.power_and_argument
    argument = argument or "..."
    applied = f"{function}({argument})"
    if power.strip("(){}") != "-1":
        return f"{applied}^{power}" if power else applied
    inverse = f"a{function.lower()}"
    if inverse in names.FUNCTIONS:
        return f"{inverse}({argument}) (the reciprocal is {applied}^-1)"
    return f"the inverse function by its name, or 1/{applied} for the reciprocal"


def lacking(name: str) -> str | None:
    """What to do about a function that formulas do not have, if it is well known as one."""
    if (word := name.lower()) in _SPELT:
        return f"write {_SPELT[word].format(word)}"
    if word in names.SOFT:
        return f"write {word}(...), with its bracket"
    return "write it out, or pass a Python function" if _LACKING.fullmatch(word) else None


def complaint(name: str, place: Place) -> str | None:
    """Why an undeclared name cannot be taken for a variable where it stands."""
    as_variable = f"For a variable write `{name}` in backticks"
    if big := _SUM.search(name):
        if not (big["term"] or place.before_operand):
            return None
        kind, word = ("sum", "sum") if big[0][0] == "Σ" else ("product", "prod")
        return f"{big[0][0]} reads as a {kind}: write {word}(..., i=1..5). {as_variable}"
    if name.lower() in _WORDS and place.before_operand:
        mend = lacking(name) or "write it out, or pass a Python function"
        return f"{name} reads as a function or an operator: {mend}. {as_variable}"
    if (
        (name in SPECIAL_FUNCTIONS and place[1].kind == "(")
        or (name in SPECIAL_FUNCTIONS + _FUNCTION_LETTERS and place.before_argument)
        or (name == "Δ" and place.before_operand)
    ):
        return (
            f"{name} reads as a function or an operator, and formulas have none of that name: write"
            f" it out, or pass a Python function. If {name} is a variable, write '*' after it"
        )
    return None
