"""What stands around a name in a formula's text."""

from thalweg.formula.tokens import CLOSERS, Token, Tokens

_OPERANDS = ("name", "quoted", "number", "function", "index", "e", "(", "{", "√")
_DEPTH = {k: step for pair in CLOSERS.items() for k, step in zip(pair, (1, -1), strict=True)}
_DEPTH["|"] = 0
_AS_TYPED = {"quoted": "`{}`", "raised": "^({})"}
_SHOWN = 30  # characters of a bracket that a message repeats


class Place:
    """One use of a name."""

    def __init__(self, tokens: Tokens, token: Token) -> None:
        self._tokens = tokens
        self._index = tokens.position(token)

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
    def touches_pi(self) -> bool:
        """As in `2πft`, which is cut after the π where `2pift` is one name."""
        return self[-1][:2] == ("name", "pi") and self[-1].stop == self[0].start

    @property
    def index(self) -> list[str]:
        """The whole numbers that fill the bracket after it, as in `x(1)` or `A(1, 2)`."""
        numbers, offset = [], 2
        while self[offset].kind == "number" and self[offset].text.isdecimal():
            numbers.append(self[offset].text)
            if self[offset + 1].kind != ",":
                return numbers if (self[1].kind, self[offset + 1].kind) == ("(", ")") else []
            offset += 2
        return []

    @property
    def power_and_argument(self) -> tuple[str, str]:
        """For `sin^2(x)`, `2` and `x`. Each is empty where it is absent."""
        power, offset = "", 1
        if self[1].kind == "raised":
            power, offset = self[1].text, 2
        elif self[1].kind == "^":
            sign = "-" * (self[2].kind == "-")
            power, offset = self._group(2 + len(sign))
            power = sign + power
        argument = self._group(offset)[0][1:-1] if self[offset].kind == "(" else ""
        return power, argument

    def _group(self, offset: int) -> tuple[str, int]:
        """The text of the token or the bracket at `offset`, and the offset after it."""
        text, depth = "", 0
        while (token := self[offset]).kind != "end":
            depth += _DEPTH.get(token.kind, 0)
            if len(text) <= _SHOWN:
                text += " " * (text != "" and self[offset - 1].stop < token.start)
                text += _AS_TYPED.get(token.kind, "{}").format(token.text)
            offset += 1
            if depth <= 0:
                return text if len(text) <= _SHOWN else "(...)", offset
        return "(...)", offset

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
        return (opening, closing) == ("(", ")") and inner in ("name", "quoted", "number", "index")

    def in_bracket(self, opening: int = 1) -> set[str]:
        """The kinds of the tokens directly inside the bracket at that offset, but for the first."""
        kinds, depth, offset = set(), 1, opening + 1
        while depth and (kind := self[offset].kind) != "end":
            if depth == 1 and offset > opening + 1:
                kinds.add(kind)
            depth += _DEPTH.get(kind, 0)
            offset += 1
        return kinds

    @property
    def spelt_out(self) -> bool:
        """Whether it is a divisor or has a `*` beside it, as a run-together product would not."""
        signs = self[self._before("number")].kind, self[self._after_power].kind
        return "*" in signs or self[self._before("number", "(")].kind == "/"

    @property
    def in_phase(self) -> bool:
        """Whether it opens an exponent or the argument of exp, sin, cos or tan, constants aside."""
        offset = -1
        while self[offset].kind in ("number", "-", "(", "{") or self[offset].text == "pi":
            offset -= 1
        opener = self[offset]
        return opener.kind == "^" or opener.text.lower() in ("exp", "sin", "cos", "tan")

    def subtracted_from(self, name: str) -> bool:
        return self[-1].kind == "-" and self[-2].text == name
