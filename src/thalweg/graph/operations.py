"""Every operation of a graph: its value, its derivatives and its machine instructions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from thalweg.graph import special

if TYPE_CHECKING:
    from thalweg.graph.nodes import Node

type Slope = Node | float | tuple[Node | float, ...]


@dataclass(frozen=True)
class Operation:
    """One row of the table.

    `slopes(y, *arguments)` gives the partial derivatives of the result y. One that is a tuple is a
    product, which an adjoint takes factor by factor: y·adjoint has the size of what is
    differentiated, so it stays among the floats where 1/b² would not.

    An operation runs as `llvm` text ({r} result, {t} type, {b} and {i} its mask and integer types,
    {s} its intrinsic suffix, {c[2.5]} and {n[3]} constants), or is rewritten by `expand` into
    others, or else is SciPy's or the C library's function of the same name.

    One that has a `spelling` only shows a formula as it was written, and may take three arguments.
    `spelt_out` replaces it before anything is computed, and so its slopes are only printed.
    """

    value: Callable[..., float]
    slopes: Callable[..., tuple[Slope, ...]]
    llvm: str | None = None
    expand: Callable[..., Node] | None = None
    tame: bool = False  # finite for finite arguments of any reasonable size
    spelling: Callable[..., Node] | None = None
    routines: tuple[str, ...] = ()  # of SciPy, that it and its derivatives call


JUMPS = frozenset(("sign", "floor", "rint", "less", "less_equal", "equal"))
ROUGH = JUMPS | {"abs", "max", "min"}  # without a derivative somewhere


def _(name: str, first: Node, *rest: Node | float) -> Node:
    return first.graph.apply(name, first, *rest)


def _instruction(name: str) -> str:
    return f"{{r}} = {name} {{t}} {{0}}, {{1}}"


def _intrinsic(name: str, arity: int = 1) -> str:
    arguments = ", ".join(f"{{t}} {{{i}}}" for i in range(arity))
    return f"{{r}} = call {{t}} @llvm.{name}.{{s}}({arguments})"


_SIGN = """{r}.n = fcmp ueq {t} {0}, zeroinitializer
{r}.s = call {t} @llvm.copysign.{s}({t} {c[1]}, {t} {0})
{r} = select {b} {r}.n, {t} {0}, {t} {r}.s"""

_CHAIN = """{r}.p = fmul {t} {0}, {1}
{r}.a = fcmp oeq {t} {0}, zeroinitializer
{r}.b = fcmp oeq {t} {1}, zeroinitializer
{r}.z = or {b} {r}.a, {r}.b
{r} = select {b} {r}.z, {t} zeroinitializer, {t} {r}.p"""

_WHERE_DEFINED = """{r}.n = fcmp uno {t} {1}, {1}
{r} = select {b} {r}.n, {t} {1}, {t} {0}"""


def _two_to_the() -> str:
    """2^z for float64 in [-1000, 0]: the whole part by its bits, the rest by a polynomial."""
    lines = [
        "{r}.k = call {t} @llvm.rint.{s}({t} {0})",
        "{r}.f = fsub {t} {0}, {r}.k",
        "{r}.i = fptosi {t} {r}.k to {i}",
        "{r}.e = add {i} {r}.i, {n[1023]}",
        "{r}.b = shl {i} {r}.e, {n[52]}",
        "{r}.w = bitcast {i} {r}.b to {t}",
    ]
    total = "zeroinitializer"
    for power in range(12, -1, -1):
        term = f"{{c[{math.log(2) ** power / math.factorial(power)!r}]}}"
        operands = f"{{t}} {total}, {{t}} {{r}}.f, {{t}} {term}"
        lines.append(f"{{r}}.{power} = call {{t}} @llvm.fma.{{s}}({operands})")
        total = f"{{r}}.{power}"
    return "\n".join([*lines, "{r} = fmul {t} {r}.0, {r}.w"])


def _comparison(holds: Callable[[float, float], bool], name: str) -> Operation:
    """Not tame, so that its zero always wins over the NaN of a branch that is not taken."""
    llvm = f"{{r}}.c = fcmp {name} {{t}} {{0}}, {{1}}\n{{r}} = uitofp {{b}} {{r}}.c to {{t}}"
    return Operation(lambda a, b: float(holds(a, b)), lambda y, a, b: (0, 0), llvm)


def _larger_slopes(y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    side = _("sign", a - b)
    return (1 + side) / 2, (1 - side) / 2


def _power_slopes(y: Node, a: Node, b: Node) -> tuple[Slope, Slope]:
    if b.value is not None and b.value < 0:
        return (y, 1 / a, b), 0
    return b.chain(a ** (b - 1)), 0 if b.value is not None else y.chain(_("log", a))


def _power(a: Node, b: Node) -> Node:
    """Products and roots where they serve: the C library's pow is twenty times slower."""
    n = b.value
    if n == 2:
        return a * a
    if n is None or abs(n) > 32 or not (2 * n).is_integer():
        return _("pow", a, b)
    result = _("sqrt", a) if n % 1 else a.graph.number(1)
    for bit in reversed(f"{int(abs(n)):b}"):
        result, a = result * a if bit == "1" else result, a * a
    return result if n > 0 else 1 / result


def _logaddexp(a: Node, b: Node) -> Node:
    return _("max", a, b) + _("log1p", _("exp", -abs(a - b)))


def _sigmoid(a: float) -> float:
    return 1 / (1 + math.exp(-a)) if a > -700 else math.exp(a)


def _soft_maximum(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


def _scipy(name: str, a: complex) -> Any:
    import scipy.special

    return getattr(scipy.special, name)(a).item()


def _wofz_slopes(a: Node, b: Node) -> tuple[Node, Node]:
    """Both parts of w′(z) = 2i/√π − 2zw."""
    u, v = _("scipy_wofz_real", a, b), _("scipy_wofz_imag", a, b)
    return 2 * (b * v - a * u), 2 * (1 / math.sqrt(math.pi) - a * v - b * u)


def _voigt_slopes(x: Node, σ: Node, γ: Node, *, imaginary: bool) -> tuple[Node, Node, Node]:
    """The two are the parts of a function of x + iγ, which is homogeneous of degree −1."""
    u, v = _("voigt", x, σ, γ), _("dispersion", x, σ, γ)
    du, dv = (γ * v - x * u) / σ**2, (1 / x.graph.pi - x * v - γ * u) / σ**2
    y, by_x, by_γ = (v, dv, du) if imaginary else (u, du, -dv)
    return by_x, -(y + x * by_x + γ * by_γ) / σ, by_γ


def _digamma(a: Node) -> Node:
    return a.graph.apply("polygamma", 0, a)


def _root(n: Node, a: Node) -> Node:
    """An odd root is real below 0 too."""
    if n.value is None or n.value % 2 != 1:
        return a ** (1 / n)
    return _("cbrt", a) if n.value == 3 else _("where", *_real_root(n, a))


def _real_root(n: Node, a: Node) -> tuple[Node, Node, Node]:
    """Whether a is negative, its root if so, and its root if not."""
    return _("less", a, 0), -((-a) ** (1 / n)), a ** (1 / n)


def _where_slopes(y: Node, holds: Node, a: Node, b: Node) -> tuple[float, Node, Node]:
    zero, one = map(y.graph.number, (0, 1))
    return 0, _("where", holds, one, zero), _("where", holds, zero, one)


def _written(
    spelling: Callable[..., Node], slopes: Callable[..., tuple[Node | float, ...]], *routines: str
) -> Operation:
    return Operation(lambda *_: math.nan, slopes, spelling=spelling, routines=routines)


OPERATIONS = {
    "add": Operation(operator.add, lambda y, a, b: (1, 1), _instruction("fadd"), tame=True),
    "sub": Operation(operator.sub, lambda y, a, b: (1, -1), _instruction("fsub"), tame=True),
    "mul": Operation(operator.mul, lambda y, a, b: (b, a), _instruction("fmul"), tame=True),
    "div": Operation(
        operator.truediv, lambda y, a, b: (1 / b, (y, 1 / b, -1)), _instruction("fdiv")
    ),
    "neg": Operation(operator.neg, lambda y, a: (-1,), "{r} = fneg {t} {0}", tame=True),
    "power": Operation(math.pow, _power_slopes, expand=_power),
    "pow": Operation(math.pow, _power_slopes),
    "sqrt": Operation(math.sqrt, lambda y, a: (1 / (2 * y),), _intrinsic("sqrt")),
    "exp": Operation(math.exp, lambda y, a: (y,)),
    "decay": Operation(math.exp2, lambda y, a: (y * math.log(2),), _two_to_the()),
    "expm1": Operation(math.expm1, lambda y, a: (_("exp", a),)),
    "log": Operation(math.log, lambda y, a: (1 / a,)),
    "log2": Operation(math.log2, lambda y, a: (1 / (a * _("log", a.graph.number(2))),)),
    "log10": Operation(math.log10, lambda y, a: (1 / (a * _("log", a.graph.number(10))),)),
    "log1p": Operation(math.log1p, lambda y, a: (1 / (1 + a),)),
    "abs": Operation(abs, lambda y, a: (_("sign", a),), _intrinsic("fabs"), tame=True),
    "sign": Operation(lambda a: float((a > 0) - (a < 0)), lambda y, a: (0,), _SIGN, tame=True),
    "max": Operation(max, _larger_slopes, _intrinsic("maximum", 2), tame=True),
    "min": Operation(
        min, lambda y, a, b: _larger_slopes(y, a, b)[::-1], _intrinsic("minimum", 2), tame=True
    ),
    "sin": Operation(math.sin, lambda y, a: (_("cos", a),), tame=True),
    "cos": Operation(math.cos, lambda y, a: (-_("sin", a),), tame=True),
    "tan": Operation(math.tan, lambda y, a: (1 + y**2,), tame=True),
    "asin": Operation(math.asin, lambda y, a: (1 / _("sqrt", 1 - a**2),), tame=True),
    "acos": Operation(math.acos, lambda y, a: (-1 / _("sqrt", 1 - a**2),), tame=True),
    "atan": Operation(math.atan, lambda y, a: (1 / (1 + a**2),), tame=True),
    "atan2": Operation(
        math.atan2,
        lambda y, a, b: (b.chain(1 / (a**2 + b**2)), -a.chain(1 / (a**2 + b**2))),
        tame=True,
    ),
    "sinh": Operation(math.sinh, lambda y, a: (_("cosh", a),)),
    "cosh": Operation(math.cosh, lambda y, a: (_("sinh", a),)),
    "tanh": Operation(math.tanh, lambda y, a: ((1 / _("cosh", a)) ** 2,), tame=True),
    "asinh": Operation(math.asinh, lambda y, a: (1 / _("sqrt", a**2 + 1),), tame=True),
    "acosh": Operation(math.acosh, lambda y, a: (1 / _("sqrt", a**2 - 1),), tame=True),
    "atanh": Operation(math.atanh, lambda y, a: (1 / (1 - a**2),)),
    "erf": Operation(
        math.erf, lambda y, a: (2 / _("sqrt", a.graph.pi) * _("exp", -(a**2)),), tame=True
    ),
    "erfc": Operation(
        math.erfc, lambda y, a: (-2 / _("sqrt", a.graph.pi) * _("exp", -(a**2)),), tame=True
    ),
    "sigmoid": Operation(
        _sigmoid,
        lambda y, a: (y * _("sigmoid", -a),),
        expand=lambda a: 1 / (1 + _("exp", -a)),
        tame=True,
    ),
    "logaddexp": Operation(
        _soft_maximum,
        lambda y, a, b: (_("sigmoid", a - b), _("sigmoid", b - a)),
        expand=_logaddexp,
        tame=True,
    ),
    "floor": Operation(lambda a: a // 1, lambda y, a: (0,), _intrinsic("floor"), tame=True),
    "rint": Operation(lambda a: round(a, 0), lambda y, a: (0,), _intrinsic("rint"), tame=True),
    "less": _comparison(operator.lt, "olt"),
    "less_equal": _comparison(operator.le, "ole"),
    "equal": _comparison(operator.eq, "oeq"),
    # `less`, where the pieces on its two sides are of one smooth function.
    "seam": _comparison(operator.lt, "olt"),
    # A product in which zero wins over infinity, as the chain rule needs at kinks and overflows.
    "chain": Operation(lambda a, b: a * b if a and b else 0.0, lambda y, a, b: (b, a), _CHAIN),
    # The first argument, but NaN wherever the second is.
    "where_defined": Operation(lambda a, b: a, lambda y, a, b: (1, 0), _WHERE_DEFINED),
    "scipy_gammaln": Operation(math.lgamma, lambda y, a: (_("scipy_psi", a),)),
    "scipy_gamma": Operation(math.gamma, lambda y, a: (y * _("scipy_psi", a),)),
    "scipy_psi": Operation(
        lambda a: _scipy("psi", a), lambda y, a: (special.polygamma(a.graph.number(1), a),)
    ),
    "scipy_erfcx": Operation(
        lambda a: _scipy("erfcx", a), lambda y, a: (special.erfcx_slope(y, a),)
    ),
    "scipy_wofz_real": Operation(
        lambda a, b: _scipy("wofz", complex(a, b)).real,
        lambda y, a, b: (_wofz_slopes(a, b)[0], -_wofz_slopes(a, b)[1]),
    ),
    "scipy_wofz_imag": Operation(
        lambda a, b: _scipy("wofz", complex(a, b)).imag, lambda y, a, b: _wofz_slopes(a, b)[::-1]
    ),
    "cbrt": _written(
        lambda a: special.either(*_real_root(a.graph.number(3), a)), lambda y, a: (1 / (3 * y**2),)
    ),
    "lgamma": _written(
        lambda a: _("scipy_gammaln", a), lambda y, a: (_("digamma", a),), "gammaln", "psi"
    ),
    "gamma": _written(
        lambda a: _("scipy_gamma", a), lambda y, a: (y * _("digamma", a),), "gamma", "psi"
    ),
    "polygamma": _written(special.polygamma, lambda y, n, a: (0, _("polygamma", n + 1, a)), "psi"),
    "where": _written(special.either, _where_slopes),
    "ceil": _written(lambda a: -_("floor", -a), lambda y, a: (0,)),
    "sinc": _written(special.sinc, lambda y, a: ((_("cos", a) - y) / a,)),
    "erfcx": _written(
        lambda a: _("scipy_erfcx", a),
        lambda y, a: (2 * a * y - 2 / _("sqrt", a.graph.pi),),
        "erfcx",
    ),
    "voigt": _written(special.voigt, lambda y, *a: _voigt_slopes(*a, imaginary=False), "wofz"),
    "dispersion": _written(
        lambda *a: special.voigt(*a, imaginary=True),
        lambda y, *a: _voigt_slopes(*a, imaginary=True),
        "wofz",
    ),
}

# Functions that users may call and that are spelt with the operations above.
COMPOSITES: dict[str, Callable[..., Node]] = {
    "softplus": lambda a: _("logaddexp", a, 0),
    "digamma": _digamma,
    "factorial": lambda a: _("gamma", a + 1),
    "sinc_pi": lambda a: _("sinc", a.graph.pi * a),
    "square": lambda a: a**2,
    "root": _root,
    "cot": lambda a: 1 / _("tan", a),
    "sec": lambda a: 1 / _("cos", a),
    "csc": lambda a: 1 / _("sin", a),
    "coth": lambda a: 1 / _("tanh", a),
    "sech": lambda a: 1 / _("cosh", a),
    "csch": lambda a: 1 / _("sinh", a),
    "acot": lambda a: _("atan", 1 / a),
    "asec": lambda a: _("acos", 1 / a),
    "acsc": lambda a: _("asin", 1 / a),
    "acoth": lambda a: _("atanh", 1 / a),
    "asech": lambda a: _("acosh", 1 / a),
    "acsch": lambda a: _("asinh", 1 / a),
}
