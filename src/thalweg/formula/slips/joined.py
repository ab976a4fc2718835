"""Finds names that are a product or a function run together, such as `2xy`, `xe^x` and `sin2x`.

Spelling alone cannot tell `ax` from `xc`, so each rule rests on a convention of written
mathematics: x, y and z are coordinates, a coefficient comes before its variable and a subscript
after it, and whoever types `*` beside a name has not left it out inside the name.
"""

import functools
import re
from collections.abc import Collection, Mapping, Sequence

from thalweg.formula import names
from thalweg.formula.slips import unsupported
from thalweg.formula.slips.places import Place
from thalweg.formula.tokens import Token, Tokens

_LONGEST = 64  # characters; this bounds the work for each name
_INDEX = r"(?:_?[0-9]+|_[ijkn])"
_LETTER = r"(?:alpha|beta|lambda|omega|theta|phi|[A-Za-zΑ-Ωα-ω])"
_SYMBOL = rf"{_LETTER}{_INDEX}?"
_COORDINATE = rf"[xyz]{_INDEX}?"
_COEFFICIENT = rf"(?:alpha|beta|lambda|omega|[abckmαβλω]){_INDEX}?"
_DIFFERENCES = "dδΔ"
_RUNS = ("abc", "pq", "st", "uvw", "αβγ")  # letters that name quantities of one kind
_TRIGONOMETRIC = ("sin", "cos", "tan")
_WORDS = {"cost", "cots", "expo", "logo", "logs", "secs", "sect", "signs", "sine", "sing", "sink"}
_WORDS |= {"sinc", "sins", "tang", "tank", "tans"}

_UNARY = {*names.FUNCTIONS} - {"pow", "arctan2", *names.ARGUMENTS, *names.ANY_ARGUMENTS}
_FUNCTION = re.compile(f"({'|'.join(sorted(_UNARY, key=len, reverse=True))})")
_FACTORS = re.compile(rf"[0-9]+|pi|{_SYMBOL}")
_ONE_SYMBOL = re.compile(_SYMBOL)
_COORDINATES = re.compile(rf"(?:pi|{_COORDINATE})+")
_INDEXED_TWICE = re.compile(rf"({_LETTER}){_INDEX}(?:\1{_INDEX})+")
_MONOMIAL = re.compile(rf"(?P<front>{_SYMBOL})(?P<back>(?:{_COORDINATE})+|[tθ])")
_USUAL_COEFFICIENT = re.compile(_COEFFICIENT)
_WITH_PI = re.compile(rf"(?P<front>{_SYMBOL})?pi(?:{_SYMBOL}){{1,2}}")
_TWO_SYMBOLS = re.compile(rf"(?:{_SYMBOL}){{2}}")
_FEW_SYMBOLS = re.compile(  # one test that spares most names the rules for these shapes
    "|".join([_INDEXED_TWICE.pattern, _COORDINATES.pattern, _MONOMIAL.pattern, "..", ".*pi.*"])
    + f"|{_TWO_SYMBOLS.pattern}"
)
_ARGUMENT = re.compile(rf"[0-9]*(?:pi)?(?:(?:{_COEFFICIENT}|n)?(?:{_COORDINATE})+)?")
_ANGLE = re.compile(rf"[0-9]*(?:pi)?(?:(?:{_COEFFICIENT}|[fnw])t|{_SYMBOL})")


def _product(text: str) -> str:
    return "*".join(_FACTORS.findall(text))


class Names:
    """The names of one formula, each of which is evidence about the others."""

    def __init__(
        self,
        tokens: Tokens,
        uses: Mapping[str, Sequence[Token]],
        declared: Collection[str],
        exponents: Mapping[str, str],
    ) -> None:
        """`exponents` has the names that are raised to a variable power, and that power's name."""
        self.tokens, self.uses, self.declared, self.exponents = tokens, uses, declared, exponents
        self.parts = {*uses, "pi"}

    def other_reading(self, name: str) -> str | None:
        """What an undeclared name may have been meant as: `x*y` for `xy`, `sin(x)` for `sinx`."""
        if len(name) > _LONGEST or _ONE_SYMBOL.fullmatch(name):
            return None
        reading = self._exponential(name) or self._function(name) or self._other_names(name)
        if reading or not _FEW_SYMBOLS.fullmatch(name):
            return reading
        return (
            self._coordinates(name)
            or self._monomial(name)
            or self._multiple_of_pi(name)
            or self._partners(name)
            or self._polynomial(name)
        )

    def _places(self, name: str) -> list[Place]:
        return [Place(self.tokens, token) for token in self.uses.get(name, ())]

    @functools.cached_property
    def _lengths(self) -> dict[str, list[int]]:
        """For each first letter, the lengths of the names that have it."""
        lengths: dict[str, list[int]] = {}
        for letter, length in sorted({(part[0], len(part)) for part in self.parts}):
            lengths.setdefault(letter, []).append(length)
        return lengths

    def _other_names(self, name: str) -> str | None:
        """`rh` beside `r` and `h`."""
        readings: dict[int, list[str]] = {0: []}
        starts = [0]
        for start in starts:
            for length in self._lengths.get(name[start : start + 1], ()):
                part, stop = name[start : start + length], start + length
                if len(part) == length < len(name) and part in self.parts and stop not in readings:
                    readings[stop] = [*readings[start], part]
                    starts.append(stop)
        return "*".join(readings[len(name)]) if len(name) in readings else None

    def _coordinates(self, name: str) -> str | None:
        """`xy`, `pix` and `m1m2`, wherever they stand; `xx` is left to `_other_names`."""
        mixed = _COORDINATES.fullmatch(name) and name[0] != name[1]
        return _product(name) if mixed or _INDEXED_TWICE.fullmatch(name) else None

    def _factor(self, text: str) -> str | None:
        """`text` as a factor, if it is a symbol, a variable, or a product of such."""
        if text in self.parts or _ONE_SYMBOL.fullmatch(text):
            return text
        if _COORDINATES.fullmatch(text) or _MONOMIAL.fullmatch(text):
            return _product(text)
        return self._other_names(text)

    def _exponential(self, name: str) -> str | None:
        """`xe^x` and `Ae^(-k*t)`, but not `dose^h` or the Reynolds number in `Re^m`."""
        if name not in self.exponents or not name.endswith("e"):
            return None
        stem, exponent = name[:-1], self.exponents[name]
        parameter = exponent and exponent[0] not in "xyzt" and exponent != stem
        if parameter and len(stem) == 1 and stem.isupper() and stem not in self.parts:
            return None
        factor = self._factor(stem) or self._function(stem)
        return factor and " or ".join(f"{each}*e^(...)" for each in factor.split(" or "))

    def _function(self, name: str) -> str | None:
        """`sin2x`, `xlnx` and `ln2`, but not `cost`, `since` or the parameter `logK`."""
        spelling = name[0].lower() + name[1:]
        if not _FUNCTION.search(spelling) or name.lower() in names.FUNCTIONS:
            return None
        reading = self._applied(name, _FUNCTION.split(spelling))
        if name[0] in "aA" and _FUNCTION.match(name, 1):  # the a of `acosx` may be an amplitude
            product = self._applied(name, [name[0], *_FUNCTION.split(name[1:])[1:]])
            return " or ".join(filter(None, dict.fromkeys((product, reading)))) or None
        return reading

    def _applied(self, name: str, pieces: list[str]) -> str | None:
        """`pieces` are what precedes the first function, then each function and what follows it."""
        front, *rest = pieces
        front = name[: len(front)]
        factors = [self._factor(front)] if front else []
        for function, text in zip(rest[::2], rest[1::2], strict=True):
            if not text:
                places = self._places(name)
                applied = (p for p in places if p.before_operand or p.power_and_argument[1])
                if (place := next(applied, None)) and place.raised:
                    factors.append(unsupported.call(function, place))
                    continue
                argument = "..." if place else None
            elif (function + text).rstrip("0123456789_") in _WORDS:
                argument = None
            else:
                argument = self._argument(function, text, front)
            factors.append(argument and f"{function}({argument})")
        return "*".join(filter(None, factors)) if all(factors) else None

    def _argument(self, function: str, text: str, front: str) -> str | None:
        if text.isdecimal():  # `exp1` and `abs2` are likelier to be the first and second of a kind
            return text if function in ("ln", "log", "sqrt", *_TRIGONOMETRIC) else None
        variable = text.lstrip("0123456789")
        time = variable == "t" and function in ("ln", "log", "sqrt")
        if time or variable in self.parts or variable == front:
            return "*".join(filter(None, (text.removesuffix(variable), variable)))
        word = front and text != "t" and text.isascii() and len(text) == 1  # such as `stand`
        angle = function in _TRIGONOMETRIC and not word
        if _ARGUMENT.fullmatch(text) or (angle and _ANGLE.fullmatch(text)):
            return _product(text)
        return None

    def _monomial(self, name: str) -> str | None:
        """`mx + b` and `exp(-kt)`, but not `dx`, `x - cx`, `kx*x` or the components `ax, ay`."""
        match = _MONOMIAL.fullmatch(name)
        if not match or name[0] in _DIFFERENCES:
            return None
        front, back = match["front"], match["back"]
        if back[0] in "xyz":
            others = (front + axis + back[1:] for axis in "xyz" if axis != back[0])
            if any(other in self.parts for other in others):
                return None
        places = self._places(name)
        if any(place.spelt_out or place.subtracted_from(back) for place in places):
            return None
        variable = back in self.parts or back in self.declared
        usual = _USUAL_COEFFICIENT.fullmatch(front) and (variable or back != "t")
        usual = usual or (variable and front == "p" and "q" in self.parts)  # x^2 + px + q
        usual = usual or (front in ("x", "y", "z") and any(p.after_number for p in places))  # 2xt
        return _product(name) if usual or any(place.in_phase for place in places) else None

    def _multiple_of_pi(self, name: str) -> str | None:
        """`2pir`, `pir^2`, `sin(npit)` and `2πrh`, but not `pin` or `pitch`."""
        if _TWO_SYMBOLS.fullmatch(name) and any(p.touches_pi for p in self._places(name)):
            return _product(name)
        if not (match := _WITH_PI.fullmatch(name)):
            return None
        for place in self._places(name):
            as_area = name in ("pir", "piR") and place.raised
            phase = place.in_phase and name[-1] in "xyzt" and not place.spelt_out
            if phase or as_area or (place.after_number and not match["front"]):
                return _product(name)
        return None

    def _partners(self, name: str) -> str | None:
        """`u^2 + 2uv` and `b^2 - 4ac`: two letters of a run, beside a letter of the same run."""
        if len(name) != 2 or name[0] >= name[1]:
            return None
        run = next((run for run in _RUNS if name[0] in run and name[1] in run), "")
        if self.parts.isdisjoint(run) or any(place.spelt_out for place in self._places(name)):
            return None
        return _product(name)

    def _polynomial(self, name: str) -> str | None:
        """`pr^2 + qr`: successive letters before a power of one letter, and before that letter."""
        if len(name) != 2 or name[0] in _DIFFERENCES + "xy":
            return None
        linear = self._places(chr(ord(name[0]) + 1) + name[1])
        if not linear or any(place.raised or place.spelt_out for place in linear):
            return None
        powers = all(place.raised and not place.spelt_out for place in self._places(name))
        return _product(name) if powers else None
