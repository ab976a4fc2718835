"""SymPy's expressions as text that the parser reads back, and as LaTeX."""

import functools
import re
from typing import Any

import sympy
from sympy.printing.latex import LatexPrinter
from sympy.printing.printer import Printer
from sympy.printing.str import StrPrinter

from thalweg.errors import InputError
from thalweg.formula.symbolic import is_variable, name_of
from thalweg.formula.text import parse
from thalweg.formula.tokens import plain

_SPECIAL = re.compile(r"[_%&#${}\\^~]")


@functools.lru_cache(maxsize=1024)
def _is_ordinary(name: str) -> bool:
    """Whether the parser reads a name as a variable without backticks."""
    try:
        return parse(f"2*{name}").variables == [plain(name)]
    except InputError:
        return False


def _padded(name: str) -> str:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(16), name)


class NaturalSymbol(sympy.Symbol):  # type: ignore[misc]
    """Sorts as a formula's variables do, x2 before x10."""

    @classmethod
    def class_key(cls) -> Any:
        return sympy.Symbol.class_key()

    def sort_key(self, order: Any = None) -> Any:
        return sympy.Symbol(_padded(self.name)).sort_key(order)


class _Ordering(Printer):  # type: ignore[misc]
    def _as_ordered_terms(self, total: Any, order: Any = None) -> Any:
        """A sum that is too long for SymPy's order goes by the names in its terms."""
        if (order or self.order) != "none":
            return super()._as_ordered_terms(total, order)
        return sorted(total.args, key=lambda t: sorted(_padded(s.name) for s in t.free_symbols))


class _Printer(_Ordering, StrPrinter):  # type: ignore[misc]
    """SymPy's own notation, changed only where our parser would read it differently."""

    def _print_Float(self, number: Any) -> str:
        return repr(float(number)).removesuffix(".0")

    def _print_Exp1(self, _: Any) -> str:
        return "exp(1)"

    def _print(self, part: Any, **settings: Any) -> Any:
        """Elements such as a[1] print themselves, so no method of their own would be called."""
        if is_variable(part):
            return name if _is_ordinary(name := name_of(part)) else f"`{name}`"
        return super()._print(part, **settings)

    def _print_Piecewise(self, pieces: Any) -> str:
        *others, (last, otherwise) = pieces.args
        if otherwise is not sympy.true:
            return str(super()._print_Function(pieces))
        opened = "".join(f"where({self._print(c)}, {self._print(value)}, " for value, c in others)
        return opened + str(self._print(last)) + ")" * len(others)

    def _print_Relational(self, relation: Any) -> str:
        return f"{self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)}"

    def _print_And(self, condition: Any) -> str:
        return " & ".join(f"({self._print(part)})" for part in condition.args)

    def _print_Or(self, condition: Any) -> str:
        return " | ".join(f"({self._print(part)})" for part in condition.args)

    def _print_Pow(self, power: Any, rational: bool = False) -> str:
        text: str = super()._print_Pow(power, rational)
        mistakable = getattr(power.base, "name", "") in ("e", "E") and not power.exp.is_number
        text = f"`{text[0]}`{text[1:]}" if mistakable else text
        return f"{text[:-1]}`T`" if text.endswith("**T") else text


class _LatexPrinter(_Ordering, LatexPrinter):  # type: ignore[misc]
    """Sets a word upright, where SymPy's would look like a product of its letters."""

    def _print_Symbol(self, symbol: Any, style: str = "plain") -> str:
        name: str = symbol.name
        if element := re.fullmatch(r"([A-Za-z])\[([0-9, ]+)\]", name):
            return f"{element[1]}_{{{element[2]}}}"
        usual: str = super()._print_Symbol(symbol, style)
        if re.fullmatch(r"(?:\\[A-Za-z]+|\w)(?:_\{[\w ]+\})?", usual):
            return usual
        return rf"\text{{{_SPECIAL.sub(_escaped, name)}}}"

    def _print_Exp1(self, *_: Any, **__: Any) -> str:
        return r"\mathrm{e}"

    def _print_atan2(self, angle: Any, exp: str | None = None) -> str:
        call = rf"\operatorname{{atan2}}\left({', '.join(map(self._print, angle.args))}\right)"
        return f"{call}^{{{exp}}}" if exp else call

    def _print_ExpBase(self, power: Any, exp: str | None = None) -> str:
        """An italic e is a variable, unless its exponent holds one."""
        usual: str = super()._print_ExpBase(power, exp)
        return usual.replace("e^", r"\mathrm{e}^", 1) if power.is_number else usual


def _escaped(sign: re.Match[str]) -> str:
    return f"\\{sign[0]}" if sign[0] in "_%&#${}" else " "


def _settings(expression: Any) -> dict[str, Any]:
    long = expression.is_Add and len(expression.args) > 500  # sorting the terms would take minutes
    return {"order": "none" if long else None}


def readable(expression: Any) -> str:
    return str(_Printer(_settings(expression)).doprint(expression))


def derivative_in_latex(by: tuple[str, ...]) -> str:
    """The left side of a first or second partial derivative of f."""
    below = [rf"\partial {latex(sympy.Symbol(name))}" for name in dict.fromkeys(by)]
    power = "^{2}" * (len(by) - 1)
    return rf"\frac{{\partial{power} f}}{{{' '.join(below)}{power * (len(below) == 1)}}}"


def latex(expression: Any) -> str:
    return str(_LatexPrinter(_settings(expression)).doprint(expression))
