"""The bridge to SymPy: expressions in, expressions and readable text out. SymPy parses no text."""

import functools
import math
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import sympy
from sympy.matrices.expressions.matexpr import MatrixElement
from sympy.printing.str import StrPrinter

from thalweg.errors import InputError
from thalweg.formula import symbolic_functions as own
from thalweg.formula.names import ARGUMENTS, FUNCTIONS, SOFT
from thalweg.formula.parser import parse
from thalweg.formula.tokens import plain
from thalweg.graph.nodes import Graph, Node, ordered
from thalweg.graph.special import MOST_ORDER

_MOST_BITS = 4096  # of an exact number that SymPy may be asked to form
_OWN_MODULES = ("sympy.core.", "sympy.functions.", "sympy.codegen.", own.__name__)


def _power(base: Any, exponent: Any) -> Any:
    factor = base.as_coeff_Mul()[0]
    if exponent.is_Rational and factor.is_Rational:
        bits = max(abs(factor.p), factor.q).bit_length() - 1
        if bits * abs(exponent) > _MOST_BITS:
            exponent = sympy.Float(exponent)
    return base**exponent


def _as_written(function: Any) -> Callable[..., Any]:
    """Plain symbols are complex to SymPy, which would turn abs(exp(x)) into exp(re(x))."""
    return lambda *args: function(*args, evaluate=all(arg.is_number for arg in args))


_BUILD: dict[str, Callable[..., Any]] = {
    "neg": lambda a: -a,
    "mul": lambda a, b: a * b,
    "chain": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "power": _power,
    "expm1": lambda a: sympy.exp(a) - 1,
    "log1p": lambda a: sympy.log(1 + a),
    "log2": lambda a: sympy.log(a, 2),
    "log10": lambda a: sympy.log(a, 10),
    "sigmoid": lambda a: 1 / (1 + sympy.exp(-a)),
    "logaddexp": lambda a, b: sympy.log(sympy.exp(a) + sympy.exp(b)),
    "abs": _as_written(sympy.Abs),
    "sign": _as_written(sympy.sign),
    "max": _as_written(sympy.Max),
    "min": _as_written(sympy.Min),
    "atan2": _as_written(sympy.atan2),
    "lgamma": sympy.loggamma,
    "erfcx": own.erfcx,
    "voigt": own.voigt_profile,
    "dispersion": own.voigt_dispersion,
}


def to_sympy(root: Node, symbols: Mapping[str, Any]) -> Any:
    """`root` in SymPy, with the given symbols for its inputs, or else plain ones."""
    nodes = ordered([root], constants=True)
    uses = Counter(arg for node in nodes for arg in node.args)
    terms: dict[Node, list[Any]] = {}  # sums still growing: adding term by term is quadratic
    built: dict[Node, Any] = {}

    def whole(node: Node) -> Any:
        if node not in built:
            built[node] = sympy.Add(*terms.pop(node))
        return built[node]

    for node in nodes:
        if node.op in ("add", "sub"):
            a, b = node.args
            terms[node] = terms.pop(a) if a in terms and uses[a] == 1 else [whole(a)]
            terms[node].append(whole(b) if node.op == "add" else -whole(b))
        elif node.args:
            built[node] = (_BUILD.get(node.op) or getattr(sympy, node.op))(*map(whole, node.args))
        elif node.value is None:
            built[node] = symbols.get(node.name) or sympy.Symbol(node.name)
        elif node.op == "pi":
            built[node] = sympy.pi
        else:
            exact = node.value.is_integer() and abs(node.value) < 2**53
            built[node] = sympy.Integer(int(node.value)) if exact else sympy.Float(node.value)
    return whole(root)


def from_sympy(given: Any) -> tuple[Node, dict[str, Any]]:
    """The graph of a SymPy expression or polynomial, and its symbols by name."""
    if isinstance(given, sympy.Poly) and given.domain.is_FiniteField:
        raise InputError("a polynomial with a modulus is not a real function; use its as_expr()")
    expression = given.as_expr() if isinstance(given, sympy.Poly) else given
    if not isinstance(expression, sympy.Expr) or expression.is_Matrix:
        raise InputError(f"a formula must be one real expression, not a {type(given).__name__}")
    if expression.has(sympy.Derivative, sympy.Sum, sympy.Product):
        expression = expression.doit()
    symbols: dict[str, Any] = {}
    for generator in filter(_is_variable, getattr(given, "gens", ())):
        _register(generator, symbols)
    graph = Graph()
    built: dict[Any, Node] = {}
    waiting = [expression]
    while waiting:
        part = waiting[-1]
        if _is_variable(part):
            built[waiting.pop()] = graph.input(_register(part, symbols))
            continue
        inner = part.args if part.is_Add or part.is_Mul or part.is_Pow or part.is_Function else ()
        inner = inner or (part.args if isinstance(part, sympy.Max | sympy.Min) else ())
        if missing := [arg for arg in inner if isinstance(arg, sympy.Expr) and arg not in built]:
            waiting += missing
            continue
        node = built[waiting.pop()] = _node(graph, part, [built[a] for a in inner if a in built])
        if node.value is not None and not math.isfinite(node.value):
            raise InputError(f"{part} is not a finite real number")
    return built[expression], symbols


def _is_variable(part: Any) -> bool:
    if isinstance(part, MatrixElement):
        return isinstance(part.parent, sympy.MatrixSymbol)
    return isinstance(part, sympy.Symbol | sympy.Indexed)


def _register(variable: Any, symbols: dict[str, Any]) -> str:
    """Add a symbol, or an element such as a[1], to `symbols`, and return its name."""
    name: str = variable.name if variable.is_Symbol else str(variable)
    if not all(index.is_Integer for index in variable.args[1:]):
        raise InputError(f"{name} is not one variable; give it whole numbers as indices")
    if variable.is_commutative is False:
        raise InputError(f"{name} does not commute, so it is not a real variable")
    if symbols.setdefault(name, variable) != variable:
        raise InputError(f"two different symbols are named {name}; use one of them")
    return name


def _is_sympys_own(kind: type) -> bool:
    """A user's class may have the name of one of our functions, and any meaning at all."""
    module = kind.__module__ or ""
    found = getattr(sys.modules.get(module), kind.__name__, None)
    return module.startswith(_OWN_MODULES) and found is kind


def _node(graph: Graph, part: Any, args: list[Node]) -> Node:
    name = type(part).__name__.lower()
    if part.is_Function and not _is_sympys_own(type(part)):
        raise InputError(
            f"{type(part).__name__} is not one of SymPy's own functions, so its meaning is unknown;"
            " rewrite it with elementary functions, or pass a Python function"
        )
    if part is sympy.pi:
        return graph.pi
    if part is sympy.E:
        return graph.apply("exp", 1)
    if part.is_Rational and max(abs(part.p), part.q) < 2**53:
        return graph.number(part.p) / part.q if part.q > 1 else graph.number(part.p)
    if part.is_Atom and part.is_number:
        return graph.number(float(part) if part.is_real else math.nan)
    if _is_sympys_own(type(part)) and len(args) == len(part.args):
        if name in ("add", "mul", "max", "min"):
            return functools.reduce(functools.partial(graph.apply, name), args)
        if name == "heaviside" and args[1].value == 0.5:
            return (1 + graph.apply("sign", args[0])) / 2
        if name == "re":
            return args[0]
        if name == "log" and len(args) == 2:
            return graph.apply("log", args[0]) / graph.apply("log", args[1])
        if name == "polygamma" and args[0].value not in range(MOST_ORDER + 1):
            raise InputError(f"the order in {part} must be a whole number from 0 to {MOST_ORDER}")
        if (op := FUNCTIONS.get(name) or SOFT.get(name)) and len(args) == ARGUMENTS.get(op, 1):
            return graph.apply(op, *args)
    raise InputError(
        f"SymPy's {type(part).__name__} cannot be used in a formula;"
        " rewrite it with elementary functions, or pass a Python function"
    )


@functools.lru_cache(maxsize=1024)
def _is_ordinary(name: str) -> bool:
    """Whether the parser reads a name as a variable without backticks."""
    try:
        return name.isidentifier() and parse(f"2*{name}")[1] == [plain(name)]
    except InputError:
        return False


class _Printer(StrPrinter):  # type: ignore[misc]
    """SymPy's own notation, changed only where our parser would read it differently."""

    def _print_Float(self, number: Any) -> str:
        return repr(float(number)).removesuffix(".0")

    def _print_Exp1(self, _: Any) -> str:
        return "exp(1)"

    def _print_Symbol(self, symbol: Any) -> str:
        name: str = symbol.name
        return name if _is_ordinary(name) else f"`{name}`"

    def _print(self, part: Any, **settings: Any) -> Any:
        """Elements such as a[1] print themselves, so no method of their own would be called."""
        if _is_variable(part) and not part.is_Symbol:
            return f"`{part}`"
        return super()._print(part, **settings)

    def _print_Pow(self, power: Any, rational: bool = False) -> str:
        text: str = super()._print_Pow(power, rational)
        mistakable = getattr(power.base, "name", "") == "e" and not power.exp.is_number
        return f"`e`{text[1:]}" if mistakable else text


def readable(expression: Any) -> str:
    long = expression.is_Add and len(expression.args) > 500  # sorting the terms would take minutes
    return str(_Printer({"order": "none" if long else None}).doprint(expression))
