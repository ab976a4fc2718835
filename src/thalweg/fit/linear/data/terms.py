"""A feature is a column, a formula of columns, or an interaction of those, such as `a:log(b)`."""

import contextlib
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from thalweg import checks
from thalweg.errors import InputError
from thalweg.formula.formula import Formula
from thalweg.formula.names import FUNCTIONS
from thalweg.formula.text import words_in
from thalweg.formula.tokens import plain
from thalweg.native.structs import Vector
from thalweg.tables.cells import name_key

_SIGNS = re.compile(rf"[-+*/^(:`|√²³\\$⌊⌈!]|\b(?:{'|'.join(FUNCTIONS)}|log_\w+) ")
_FACTORS = re.compile(r"(?:`[^`]*`|[^:`])+")
_WORDS = re.compile(r"`([^`]+)`|([^\W\d]\w*)")


def may_be_formula(text: str) -> bool:
    return bool(_SIGNS.search(text))


def names_in(text: str) -> list[str]:
    """Whatever in it could be a column's name."""
    words = [quoted or bare for quoted, bare in _WORDS.findall(text)]
    for part in (parts := [part.strip() for part in _FACTORS.findall(text)]):
        with contextlib.suppress(InputError):  # it may be a column's name, and no formula
            words += words_in(part)
    return [text, *parts, *words]


class Factor(NamedTuple):
    text: str
    columns: tuple[str, ...]  # in the order of its formula's variables
    variables: tuple[str, ...] = ()  # none, if it is a column as it stands

    def of(self, columns: Mapping[str, Vector]) -> Vector:
        """`columns` go by `name_key`."""
        if not self.variables:
            return columns[name_key(self.columns[0])]
        values = [columns[name_key(name)] for name in self.columns]
        return np.asarray(_formula(self.text, self.variables)(*values))


_formula = functools.lru_cache(maxsize=256)(Formula)


def factors_of(text: str, names: Sequence[str]) -> tuple[Factor, ...]:
    """A column's exact name wins. One that is simply wrong is left for the table to refuse."""
    keys = {name_key(name): name for name in names if name}
    if name_key(text) in keys or not may_be_formula(text):
        return (Factor(text, (text,)),)
    parts = [part.strip() for part in _FACTORS.findall(text)]
    if len(parts) > 1:
        return tuple(factor for part in parts for factor in factors_of(part, names))
    if name_key(text.strip("`")) in keys:
        return (Factor(text, (text.strip("`"),)),)
    try:
        formula = Formula.knowing(text, [plain(name) for name in names])
    except InputError as error:
        hint = checks.suggestion(text, names) or "."
        raise InputError(f"there is no column {text!r}{hint} As a formula: {error}") from None
    if missing := [name for name in formula.variables if name_key(name) not in keys]:
        hint = checks.suggestion(text, names) or checks.suggestion(missing[0], names)
        raise InputError(f"there is no column {text!r}, nor {missing[0]!r} for a formula{hint}")
    if not formula.variables:
        raise InputError(f"{text!r} uses no column")
    columns = tuple(keys[name_key(name)] for name in formula.variables)
    return (Factor(text, columns, formula.variables),)


def columns_of(terms: Collection[tuple[Factor, ...]]) -> list[str]:
    """Each once, however it was spelt."""
    names = (name for term in terms for factor in term for name in factor.columns)
    return list({name_key(name): name for name in names}.values())
