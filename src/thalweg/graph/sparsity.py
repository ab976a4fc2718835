"""Which entries of a flat graph's Jacobian and Hessian are not zero, and what each is a sum of.

A step is *kept* if it is an output, is used twice, or is an argument of a curved operation. Any
other step belongs to the one kept step that it feeds, so a long sum is never a long list of
gradients. With G for the kept steps' gradients, the Hessian is Gᵀ·W·G, where W has each
operation's second derivatives times its adjoint (Griewank and Walther, 2008, chapter 7).
"""

import functools

import numpy as np

from thalweg.graph.flat import CONSTANT
from thalweg.graph.interpreter import CODES, partials
from thalweg.native.kernels import Halt, Kernel, compiled
from thalweg.native.structs import Address, Integers, IntegerTable, Matrix, Vector, struct

# Of a place. The low five bits say which of its partials count: a, b, aa, ab and bb.
BY_A, BY_B, AA, AB, BB, VARIES, USED, KEPT, BENDS = (1 << bit for bit in range(9))
NONE = -1


@struct
class Sweeps:
    operation: Address
    partials_of: Integers  # for each code, the bits of those that are not zero
    steps: IntegerTable
    outputs: Integers
    rows: Integers  # where each output goes in `results`, and is found in `weights`
    x: Vector
    results: Vector
    weights: Vector
    values: Vector  # by place, as are the next four
    flags: Integers
    factors: Vector  # the slope of its kept step by it; later its adjoint
    first_edge: Integers  # an edge is 2·step + argument, where that argument is kept
    starts: Integers  # of its gradient's entries
    next_edge: Integers
    partials: Matrix
    columns: Integers
    entries: Vector
    jacobian: Vector  # the outputs' gradients, one after another
    terms: IntegerTable  # the entries of W: two places, a step and one of its partials
    coefficients: Vector
    uses: IntegerTable  # by variable: a term, and the variable's entry in its first gradient
    use_starts: Integers
    hessian_starts: Integers
    hessian_columns: Integers
    hessian: Vector  # the lower triangle, by rows
    marks: Integers  # by variable
    work: Vector
    term_count: int = 0
    use_count: int = 0
    products: int = 0
    changed: bool = False  # since the last Hessian. That of a quadratic program is computed once


@functools.cache
def partials_of() -> Integers:
    nonzero = ([node.value != 0 for node in partials(name)] for name in CODES)
    return np.array([sum(bit << k for k, bit in enumerate(bits)) for bits in nonzero])


@compiled
def _mark_varying(s: Sweeps) -> None:
    flags, count = s.flags, len(s.x)
    for place in range(len(flags)):
        flags[place] = VARIES | USED | KEPT if place < count else 0
        s.first_edge[place] = NONE
    for k in range(len(s.steps)):
        if s.steps[k, 0] != CONSTANT:
            bits = s.partials_of[s.steps[k, 0]]
            if not flags[s.steps[k, 1]] & VARIES:
                bits &= ~(BY_A | AA | AB)
            if not flags[s.steps[k, 2]] & VARIES:
                bits &= ~(BY_B | BB | AB)
            flags[count + k] = bits | VARIES if bits else 0


@compiled
def _link_edges(s: Sweeps) -> None:
    flags, count, owners = s.flags, len(s.x), s.starts
    for place in s.outputs:
        flags[place] |= USED | KEPT
    for k in range(len(s.steps) - 1, -1, -1):
        if not flags[count + k] & USED:
            flags[count + k] = 0
        bits = flags[count + k]
        for i in range(2):
            if bits & BY_A << i:
                place = s.steps[k, 1 + i]
                if bits & (AB | AA << 2 * i):
                    flags[place] |= KEPT | BENDS
                flags[place] |= KEPT if flags[place] & USED else USED
    for k in range(len(s.steps) - 1, -1, -1):
        owner = count + k if flags[count + k] & KEPT else owners[count + k]
        for i in range(2):
            if flags[count + k] & BY_A << i:
                place = s.steps[k, 1 + i]
                if flags[place] & KEPT:
                    s.next_edge[2 * k + i], s.first_edge[owner] = s.first_edge[owner], 2 * k + i
                else:
                    owners[place] = owner


@compiled
def _list_terms(s: Sweeps) -> None:
    """Count them, and write them down if there is room."""
    s.term_count = s.use_count = s.products = 0
    for k in range(len(s.steps)):
        bits = s.flags[len(s.x) + k]
        if not bits & (AA | AB | BB):
            continue
        for pair in range(4):  # aa, ab, ba and bb
            partial = 2 + pair // 2 + pair % 2
            p, q = s.steps[k, 1 + pair // 2], s.steps[k, 1 + pair % 2]
            if bits & 1 << partial and not (pair == 2 and p == q):
                if s.term_count < len(s.terms):
                    term = s.terms[s.term_count]
                    term[0], term[1], term[2], term[3] = p, q, k, partial
                s.term_count += 1
                s.use_count += s.starts[p + 1] - s.starts[p]
                s.products += (s.starts[p + 1] - s.starts[p]) * (s.starts[q + 1] - s.starts[q])


@compiled
def _merge(s: Sweeps, place: int, mark: int, last: int, out: Integers, size: int) -> int:
    """Append the variables of a gradient, up to `last`, that do not have this mark yet."""
    for j in s.columns[s.starts[place] : s.starts[place + 1]]:
        if j <= last and s.marks[j] != mark:
            if size == len(out):
                raise Halt
            s.marks[j], out[size] = mark, j
            size += 1
    return size


@Kernel
def find_gradients(s: Sweeps) -> None:
    """Halts if `columns` is too short."""
    _mark_varying(s)
    _link_edges(s)
    size = count = len(s.x)
    for j in range(count):
        s.starts[j], s.columns[j], s.marks[j] = j, j, NONE
    for place in range(count, len(s.flags)):
        s.starts[place], edge = size, s.first_edge[place]
        while edge != NONE:
            size = _merge(s, s.steps[edge // 2, 1 + edge % 2], place, count, s.columns, size)
            edge = s.next_edge[edge]
    s.starts[len(s.flags)] = size
    _list_terms(s)


@Kernel
def find_hessian(s: Sweeps) -> None:
    """Halts if `hessian_columns` is too short."""
    _list_terms(s)
    ends, count, size = s.use_starts, len(s.x), 0
    for j in range(count + 1):
        ends[j] = 0
    for term in s.terms:
        for j in s.columns[s.starts[term[0]] : s.starts[term[0] + 1]]:
            ends[j] += 1
    for j in range(count):
        ends[j + 1], s.marks[j] = ends[j + 1] + ends[j], NONE
    for t in range(len(s.terms)):
        for entry in range(s.starts[s.terms[t, 0]], s.starts[s.terms[t, 0] + 1]):
            ends[s.columns[entry]] -= 1
            at = ends[s.columns[entry]]
            s.uses[at, 0], s.uses[at, 1] = t, entry
    for i in range(count):
        s.hessian_starts[i] = size
        for use in s.uses[ends[i] : ends[i + 1]]:
            size = _merge(s, s.terms[use[0], 1], i, i, s.hessian_columns, size)
    s.hessian_starts[count] = size
