"""The names of a formula's functions, and the order and number of its variables."""

import re
from collections.abc import Collection
from typing import Any

from thalweg.errors import InputError

MAX_VARIABLES = 20_000

_DIGITS = re.compile(r"([0-9]+)")
_CIRCULAR = [name + h for h in ("", "h") for name in ("sin", "cos", "tan", "cot", "sec", "csc")]
_OWN = ["exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "abs", "sign", "min", "max"]
_OWN += ["atan2", "erf", "erfc", "sigmoid", "logaddexp", "softplus"]
_OWN += _CIRCULAR + [f"a{name}" for name in _CIRCULAR]

# Each spelling, in lower case, and the operation that it stands for.
FUNCTIONS = {name: name for name in _OWN} | {"ln": "log", "pow": "power", "arctan2": "atan2"}
FUNCTIONS |= {f"arc{name}": f"a{name}" for name in _OWN if f"a{name}" in _OWN}
# These are functions only before a bracket. Anywhere else they are ordinary names.
SOFT = {name: name for name in ("gamma", "lgamma", "digamma", "polygamma", "erfcx", "sinc")}
SOFT |= {"loggamma": "lgamma", "gammaln": "lgamma", "voigt": "voigt", "voigt_profile": "voigt"}
SOFT |= {"voigt_dispersion": "dispersion", "ceiling": "ceil", "sgn": "sign", "fabs": "abs"}
SOFT |= {name: name for name in ("floor", "ceil", "factorial", "cbrt", "where", "piecewise")}
ARGUMENTS = {"atan2": 2, "power": 2, "logaddexp": 2, "polygamma": 2, "voigt": 3, "dispersion": 3}
ARGUMENTS |= {"root": 2}
ANY_ARGUMENTS = ("min", "max")
PI = ("pi", "Pi", "PI")


def function(word: str) -> str | None:
    """The operation that a word stands for before a bracket."""
    return "gamma" if word == "Γ" else FUNCTIONS.get(word.lower()) or SOFT.get(word.lower())


def split_by_case(word: str) -> str | None:
    """The product that the capitals in a function's name mark off: `A*cos(...)` for `Acos`."""
    if word.islower() or word.isupper():
        return None
    if word[1:].lower() in FUNCTIONS:
        return f"{word[0]}*{word[1:].lower()}(...)"
    if word[-1].isupper() and word[:-1].lower() in FUNCTIONS:
        return f"{word[:-1].lower()}({word[-1]})*(...)"
    return None


def natural_order(names: Collection[str]) -> tuple[str, ...]:
    """Sorted with runs of digits as numbers: x2 before x10."""

    def key(name: str) -> tuple[list[Any], str]:
        if name.isalpha():
            return [name], name
        parts: list[Any] = _DIGITS.split(name)
        parts[1::2] = [(len(digits.lstrip("0")), digits.lstrip("0")) for digits in parts[1::2]]
        return parts, name

    return tuple(sorted(names, key=key))


def check_count(count: int) -> None:
    if count > MAX_VARIABLES:
        raise InputError(
            f"the formula has {count:,} variables and the limit is {MAX_VARIABLES:,};"
            " pass a Python function instead"
        )
