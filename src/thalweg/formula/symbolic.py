"""The bridge to SymPy: expressions in and out. SymPy parses no text."""

import functools
import math
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import sympy
from sympy.matrices.expressions.matexpr import MatrixElement

from thalweg.errors import InputError
from thalweg.formula import conditions
from thalweg.formula import symbolic_functions as own
from thalweg.formula.names import ARGUMENTS, function
from thalweg.graph.nodes import Graph, Node, ordered
from thalweg.graph.special import MOST_ORDER

_MOST_BITS = 4096  # of an exact number that SymPy may be asked to form
_EXACT = 2**53  # a float holds every whole number below this
_REWRITE = "rewrite it with elementary functions, or pass a Python function"
_OWN_MODULES = ("sympy.core.", "sympy.functions.", "sympy.codegen.", own.__name__)
_PARTS = (sympy.Expr, sympy.logic.boolalg.Boolean)
_LOGIC = {sympy.And: conditions.both, sympy.Or: conditions.either, sympy.Not: None}


def _power(base: Any, exponent: Any) -> Any:
    factor = base.as_coeff_Mul()[0]
    if exponent.is_Rational and factor.is_Rational:
        bits = max(abs(factor.p), factor.q).bit_length() - 1
        if bits * abs(exponent) > _MOST_BITS:
            exponent = sympy.Float(exponent)
    return base**exponent


def _as_written(kind: Any) -> Callable[..., Any]:
    """Plain symbols are complex to SymPy, which would turn abs(exp(x)) into exp(re(x))."""
    return lambda *args: kind(*args, evaluate=all(arg.is_number for arg in args))


def _holds(truth: Any) -> Any:
    """The condition that a value of 0 or 1 stands for."""
    if not truth.is_Piecewise:
        return sympy.true if truth else sympy.false
    (value, condition), *others = truth.args
    if len(others) > 1:
        rest = _holds(sympy.Piecewise(*others, evaluate=False))
    else:
        rest = _holds(others[0].expr)
    if rest is sympy.false or _holds(value) is sympy.true:
        return condition & _holds(value) | rest
    return condition & _holds(value) | ~condition & rest


def _where(truth: Any, a: Any, b: Any) -> Any:
    pieces = [(a, _holds(truth)), (b, True)][: 1 if b is sympy.nan else 2]
    return a if a == b else sympy.Piecewise(*pieces, evaluate=False)


def _comparison(relation: Any) -> Callable[[Any, Any], Any]:
    def truth(a: Any, b: Any) -> Any:
        holds = relation(a, b, evaluate=a.is_number and b.is_number)
        holds = holds.reversed if holds.is_Relational and a.is_number else holds
        return sympy.Piecewise((1, holds), (0, True), evaluate=not holds.is_Relational)

    return truth


def _chain(a: Any, b: Any) -> Any:
    """A piece of 0 stays 0 where the other factor is undefined."""
    if a == 0 or b == 0:
        return sympy.S.Zero
    for part, other in ((a, b), (b, a)):
        factors = sympy.Mul.make_args(part)
        if pieces := next((factor for factor in factors if factor.is_Piecewise), None):
            rest = sympy.Mul(other, *(factor for factor in factors if factor is not pieces))
            scaled = [(_chain(value, rest), holds) for value, holds in pieces.args]
            return sympy.Piecewise(*scaled, evaluate=False)
    return a * b


def _sum(terms: list[Any]) -> Any:
    """Terms that are piecewise on the same conditions are added piece by piece."""
    plain = [term for term in terms if not term.is_Piecewise]
    alike: dict[tuple[Any, ...], list[Any]] = {}
    for term in (term for term in terms if term.is_Piecewise):
        values, holds = zip(*term.args, strict=True)
        alike.setdefault(holds, []).append(values)
    for holds, rows in alike.items():
        sums = [_sum(list(column)) for column in zip(*rows, strict=True)]
        plain.append(sympy.Piecewise(*zip(sums, holds, strict=True), evaluate=False))
    return sympy.Add(*plain)


_BUILD: dict[str, Callable[..., Any]] = {
    "neg": lambda a: -a,
    "mul": lambda a, b: a * b,
    "chain": _chain,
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
    "where": _where,
    "less": _comparison(sympy.Lt),
    "less_equal": _comparison(sympy.Le),
    "equal": _comparison(sympy.Eq),
    "floor": _as_written(sympy.floor),
    "ceil": _as_written(sympy.ceiling),
    "lgamma": sympy.loggamma,
    "cbrt": own.cbrt,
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
            built[node] = _sum(terms.pop(node))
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
            exact = node.value.is_integer() and abs(node.value) < _EXACT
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
    for generator in filter(is_variable, getattr(given, "gens", ())):
        _register(generator, symbols)
    graph = Graph()
    built: dict[Any, Node] = {}
    waiting = [expression]
    while waiting:
        part = waiting[-1]
        if is_variable(part):
            built[waiting.pop()] = graph.input(_register(part, symbols))
            continue
        inner = _arguments(part)
        if missing := [arg for arg in inner if isinstance(arg, _PARTS) and arg not in built]:
            waiting += missing
            continue
        node = built[waiting.pop()] = _node(graph, part, [built[a] for a in inner if a in built])
        if node.value is not None and not math.isfinite(node.value):
            raise InputError(f"{part} is not a finite real number")
    return built[expression], symbols


def _arguments(part: Any) -> tuple[Any, ...]:
    if part.is_Piecewise:
        return tuple(half for piece in part.args for half in piece)
    known = part.is_Add or part.is_Mul or part.is_Pow or part.is_Function or part.is_Relational
    return part.args if known or isinstance(part, (sympy.Max, sympy.Min, *_LOGIC)) else ()


def is_variable(part: Any) -> bool:
    if isinstance(part, MatrixElement):
        return isinstance(part.parent, sympy.MatrixSymbol)
    return isinstance(part, sympy.Symbol | sympy.Indexed)


def name_of(variable: Any) -> str:
    return str(variable.name if variable.is_Symbol else variable)


def _register(variable: Any, symbols: dict[str, Any]) -> str:
    """Add a symbol, or an element such as a[1], to `symbols`, and return its name."""
    name = name_of(variable)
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
    if part is sympy.true or part is sympy.false:
        return graph.number(bool(part))
    if part.is_Relational:
        return conditions.compared(part.rel_op, *args)
    if type(part) in _LOGIC and not any(map(is_variable, part.args)):
        join = _LOGIC[type(part)]
        return functools.reduce(join, args) if join else conditions.negated(*args)
    if part.is_Piecewise and not any(is_variable(piece.cond) for piece in part.args):
        return conditions.first_that_holds(list(zip(args[::2], args[1::2], strict=True)))
    if part.is_Function and not _is_sympys_own(type(part)):
        raise InputError(
            f"{type(part).__name__} is not one of SymPy's own functions, so its meaning is unknown;"
            f" {_REWRITE}"
        )
    if part is sympy.pi:
        return graph.pi
    if part is sympy.E:
        return graph.apply("exp", 1)
    if part.is_Rational and max(abs(part.p), part.q) < _EXACT:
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
        op = None if part.is_Piecewise else function(name)
        if op and len(args) == ARGUMENTS.get(op, 1):
            return graph.apply(op, *args)
    raise InputError(f"SymPy's {type(part).__name__} cannot be used in a formula; {_REWRITE}")
