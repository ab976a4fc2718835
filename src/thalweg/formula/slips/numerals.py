"""Finds numbers whose power of ten would be read as a variable, such as `1.5x10^-3` and `1d-3`."""

import functools
import re
from collections.abc import Collection, Sequence

from thalweg.formula.tokens import Token

_FORTRAN = frozenset(
    f"{d}{power:0{width}}" for d in "dD" for power in range(309) for width in (1, 2)
)
# The names that may continue a number. A look-up here clears every other name.
SUFFIXES = _FORTRAN | {"d", "D", "x10", "X10"}

_SIGNED = re.compile(r"(?P<sign>[-+−–])(?P<digits>[0-9]+)(?![0-9.])")
_POWER = re.compile(r"\s*(?:\^|\*\*|[⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹])")
_WHOLE_POWER = re.compile(r"\s*(?:\^|\*\*)?\s*(?:[({]([-+]?[0-9]+)[)}]|([-+]?[0-9]+)(?![0-9.]))")
_FLAT = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻−–", "0123456789+---")
_NEGATIVE_POWER = re.compile(r"\s*(?:(?:\^|\*\*)[\s({]*[-−–]|⁻)")


class Numerals:
    """The numbers of one formula. Its other names show whether `x10` or `d2` is a variable."""

    def __init__(self, text: str, tokens: Sequence[Token], declared: Collection[str]) -> None:
        self.text, self.tokens, self.declared = text, tokens, declared

    @functools.cached_property
    def _variables(self) -> set[str]:
        """The names that are declared, or stand somewhere that they cannot continue a number."""
        pairs = zip([self.tokens[-1], *self.tokens], self.tokens, strict=False)
        return {*self.declared} | {
            token.text
            for before, token in pairs
            if token.kind == "quoted"
            or (token.kind == "name" and (before.kind != "number" or token.text not in SUFFIXES))
        }

    def complaint(self, number: Token, name: Token) -> str | None:
        """Why `name`, one of `SUFFIXES`, cannot be taken for a factor after `number`."""
        if name.text in self.declared:
            return None
        if name.text[0] in "xX":
            readings = self._times_ten(number.text, name)
        else:
            readings = self._fortran(number.text, name) if number.stop == name.start else None
        return readings and f"this is ambiguous: write {readings} if {name.text} is a variable"

    def _times_ten(self, number: str, name: Token) -> str | None:
        """`1.5x10^3`, but not beside `x9`; `1.5x10-3` is how pasting flattens a superscript."""
        power = _WHOLE_POWER.match(self.text[name.stop : name.stop + 30].translate(_FLAT))
        value = f"{number}e{power[power.lastindex or 0]}" if power else f"({number}*10^...)"
        readings = f"{value} for a number, or {number}*{name.text}"
        if _NEGATIVE_POWER.match(self.text, name.stop):
            return readings
        if not self._variables.isdisjoint(f"{name.text[0]}{k}" for k in (9, 10, 11)):
            return None
        signed = _SIGNED.match(self.text, name.stop)
        flattened = signed and signed["sign"] != "+"
        return readings if flattened or _POWER.match(self.text, name.stop) else None

    def _fortran(self, number: str, name: Token) -> str | None:
        """`1d-3` and `2.5d0`, but not `2d - 3` or `2d1 + 3d2`."""
        letter, power = name.text[0], name.text[1:]
        if not power:
            if not (signed := _SIGNED.match(self.text, name.stop)):
                return None
            sign, digits = "+" if signed["sign"] == "+" else "-", signed["digits"][:30]
            return f"{number}e{sign}{digits} for a number, or {number}*{letter} {sign} {digits}"
        usual = "." in number or number == "1" or int(power) == 0
        neighbours = (f"{letter}{int(power) + step}" for step in (-1, 0, 1))
        if usual and self._variables.isdisjoint(neighbours):
            return f"{number}e{power} for a number, or {number}*{name.text}"
        return None
