"""A small formula and a rule fused into one loop that keeps every number in a register.

It takes only steps on which nothing happens, with the same arithmetic as the driver's own, and
leaves any other step undone. So it changes the speed of a run and nothing else.
"""

import weakref

from thalweg.descent.rule_steps import WINDOW
from thalweg.formula.formula import Formula
from thalweg.graph.emitter import Emitter, Lanes
from thalweg.graph.nodes import Node, expanded, ordered
from thalweg.native.machine import processor
from thalweg.native.structs import NOWHERE, Address
from thalweg.optimizers.kernels import load, without_denormals
from thalweg.optimizers.tracing import STEP, Arithmetic

_MOST_VARIABLES, _MOST_NODES = 8, 150  # beyond these the driver's own cost no longer shows
_WORTH_FUSING = 20_000  # steps
_REAL = Lanes()

_Key = tuple[Arithmetic, bool]
_known: weakref.WeakKeyDictionary[Formula, dict[_Key, int | Address]] = weakref.WeakKeyDictionary()


def fused_loop(formula: Formula, arithmetic: Arithmetic, negated: bool, steps: int) -> Address:
    """The fused loop's address, or 0 until these further steps make it worth compiling."""
    if len(formula.variables) > _MOST_VARIABLES or formula.with_gradient.point.size > _MOST_NODES:
        return NOWHERE
    known, key = _known.setdefault(formula, {}), (arithmetic, negated)
    if isinstance(entry := known.get(key, 0), int):
        taken = entry + steps
        entry = known[key] = taken if taken < _WORTH_FUSING else _fuse(formula, *key)
    return NOWHERE if isinstance(entry, int) else entry


def _fuse(formula: Formula, arithmetic: Arithmetic, negated: bool) -> Address:
    """`double steps(steps, arrays**, scalars*, least, best_x*, best_g*, best_f*)`: steps taken.

    It stops short of a point that is not finite, or whose squared slope is `least` or less.
    """
    code, count = Emitter(), len(formula.variables)
    sign = -1 if negated else 1
    outputs = expanded([sign * node for node in (formula.root, *formula.slopes)])
    parameters = "i64 %steps, ptr %arrays, ptr %scalars, double %least, ptr %x, ptr %g, ptr %f"
    with code.function(f"double @kernel({parameters})"):
        arrays = [
            code.load("ptr", code.element("%arrays", "ptr", i))
            for i in range(len(arithmetic.arrays))
        ]
        places = [code.element(array, "double", j) for j in range(count) for array in arrays]
        first = [code.load("double", place) for place in places]
        scalars = {
            node: code.load("double", code.element("%scalars", "double", position))
            for position, node in enumerate(arithmetic.scalars)
        }
        tables = _tabulate(code, arithmetic, scalars)
        code.line("br label %ready\nready:\nbr label %again")
        code.line("again:\n%done = phi i64 [0, %ready], [%more, %taken]")
        for k, value in enumerate(first):
            code.line(f"%now{k} = phi double [{value}, %ready], [%next{k}, %taken]")
        for node, table in tables.items():
            scalars[node] = code.load("double", code.element(table, "double", "%done"))
        moved = []
        for j in range(count):
            now = {node: f"%now{j * len(arrays) + i}" for i, node in enumerate(arithmetic.arrays)}
            code.compute(_REAL, arithmetic.varying, values := scalars | now)
            x, *state = [values[node] for node in arithmetic.outputs]
            moved.append([x, *[without_denormals(code, _REAL, value) for value in state]])
        values = {node: x for node, (x, *_) in zip(formula.inputs, moved, strict=True)}
        code.compute(_REAL, ordered(outputs), values)
        f, *gradient = [values[node] for node in outputs]
        square = code.let(f"fsub double {f}, {f}")
        for g in gradient:
            square = code.let(f"fadd double {square}, {code.let(f'fmul double {g}, {g}')}")
        following = [
            v for (x, *state), g in zip(moved, gradient, strict=True) for v in (x, g, *state)
        ]
        for k, value in enumerate(following):
            code.line(f"%next{k} = bitcast double {value} to double")
        code.line(f"""
            %steep = fcmp ogt double {square}, %least
            %finite = fcmp olt double {square}, {_REAL.literal(1e300)}
            %wanted = icmp slt i64 %done, %steps
            %calm = and i1 %steep, %finite
            %go = and i1 %calm, %wanted
            br i1 %go, label %take, label %stop
          take:
            %record = fcmp ole double {f}, {code.load("double", "%f")}
            br i1 %record, label %keep, label %taken
          keep:""")
        code.store("double", f, "%f")
        for j in range(count):
            code.store("double", moved[j][0], code.element("%x", "double", j))
            code.store("double", gradient[j], code.element("%g", "double", j))
        code.line("br label %taken\ntaken:\n%more = add i64 %done, 1\nbr label %again\nstop:")
        for k, place in enumerate(places):
            code.store("double", f"%now{k}", place)
        code.line(f"ret double {code.let('sitofp i64 %done to double')}")
    return load(code)


def _tabulate(code: Emitter, arithmetic: Arithmetic, scalars: dict[Node, str]) -> dict[Node, str]:
    """Add the constant coefficients to `scalars`, and return tables of those that change with t."""
    changing = {t := arithmetic.scalars[STEP]}
    for node in arithmetic.uniform:
        if not changing.isdisjoint(node.args):
            changing.add(node)
    code.compute(_REAL, [node for node in arithmetic.uniform if node not in changing], scalars)
    used = [arg for node in arithmetic.varying for arg in node.args] + arithmetic.outputs
    wide = Lanes(count=processor().vector_bytes // 8)
    room = f"alloca [{WINDOW + wide.count} x double], align 64"
    tables = {node: code.let(room) for node in dict.fromkeys(used) if node in changing}
    values = {node: code.broadcast(wide, value) for node, value in scalars.items()}
    offsets = ", ".join(f"double {lane}.0" for lane in range(wide.count))
    first = code.let(f"fadd {wide} {values[t]}, <{offsets}>")
    with code.loop("0", code.let("add i64 %steps, 1"), wide.count) as step:
        gone = code.broadcast(wide, code.let(f"sitofp i64 {step} to double"))
        values[t] = code.let(f"fadd {wide} {first}, {gone}")
        code.compute(wide, arithmetic.uniform, values)
        for node, table in tables.items():
            code.store(wide, values[node], code.element(table, "double", step))
    return tables
