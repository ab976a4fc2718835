"""What stands around a name in a formula's text."""

import bisect
import operator
from collections.abc import Sequence

from thalweg.formula.tokens import Token

_START = operator.attrgetter("start")
_OPERANDS = ("name", "quoted", "number", "(", "√")


class Place:
    """One use of a name."""

    def __init__(self, tokens: Sequence[Token], token: Token) -> None:
        self._tokens = tokens
        self._index = bisect.bisect_left(tokens, token.start, key=_START)

    def __getitem__(self, offset: int) -> Token:
        """The token so far from the name. Beyond either end it is the one of kind `end`."""
        index = self._index + offset
        return self._tokens[index if 0 <= index < len(self._tokens) else -1]

    def _before(self, *skipped: str) -> int:
        offset = -1
        while self[offset].kind in skipped:
            offset -= 1
        return offset

    @property
    def _after_power(self) -> int:
        return {"raised": 2, "^": 3}.get(self[1].kind, 1)

    @property
    def raised(self) -> bool:
        return self._after_power > 1

    @property
    def after_number(self) -> bool:
        return self[-1].kind == "number"

    @property
    def before_operand(self) -> bool:
        """As in `Σ x`, `Σ|x|` or `sin^2(x)`."""
        if self[1].kind == "|":
            return self[2].start == self[1].stop and self[2].kind in _OPERANDS
        if self[1].kind == "^" and self[2].kind not in ("name", "number"):
            return False
        return self[self._after_power].kind in _OPERANDS

    @property
    def before_argument(self) -> bool:
        """As in `f(x)` or `Γ²(5)`: a product would have no need of this bracket."""
        opening, inner, closing = (self[self._after_power + k].kind for k in range(3))
        return (opening, closing) == ("(", ")") and inner in ("name", "quoted", "number")

    @property
    def spelt_out(self) -> bool:
        """Whether it is a divisor or has a `*` beside it, as a run-together product would not."""
        signs = self[self._before("number")].kind, self[self._after_power].kind
        return "*" in signs or self[self._before("number", "(")].kind == "/"

    @property
    def in_phase(self) -> bool:
        """Whether it opens an exponent or the argument of exp, sin, cos or tan."""
        opener = self[self._before("number", "-", "(")]
        return opener.kind == "^" or opener.text.lower() in ("exp", "sin", "cos", "tan")

    def subtracted_from(self, name: str) -> bool:
        return self[-1].kind == "-" and self[-2].text == name
