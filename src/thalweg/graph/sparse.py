"""Sparse Jacobians and Hessians of a flat graph, at a cost that follows their nonzeros.

A step is *kept* if it is an output, is used twice, or is an argument of a curved operation. Any
other step belongs to the one kept step that it feeds, so a long sum is never a long list of
gradients. With G for the kept steps' gradients, the Hessian is Gᵀ·W·G, where W has each
operation's second derivatives times its adjoint (Griewank and Walther, 2008, chapter 7).
"""

import functools

import numpy as np

from thalweg.graph.flat import CONSTANT, Flat
from thalweg.graph.interpreter import CODES, on_numbers, partials
from thalweg.native.kernels import Halt, Kernel, compiled
from thalweg.native.primitives import call
from thalweg.native.structs import Address, Integers, IntegerTable, Matrix, Vector, struct
from thalweg.native.vectors import fill

_MOST_ENTRIES = 30_000_000  # of gradients, or of the Hessian
_MOST_PRODUCTS = 1_000_000_000  # in one Hessian

# Of a place. The low five bits say which of its partials count: a, b, aa, ab and bb.
_BY_A, _BY_B, _AA, _AB, _BB, _VARIES, _USED, _KEPT, _BENDS = (1 << bit for bit in range(9))
_NONE = -1


class TooDense(Exception):
    pass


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


@compiled
def _times(a: float, b: float) -> float:
    """Zero wins over infinity, as in `chain`."""
    return a * b if a and b else 0.0


@compiled
def _mark_varying(s: Sweeps) -> None:
    flags, count = s.flags, len(s.x)
    for place in range(len(flags)):
        flags[place] = _VARIES | _USED | _KEPT if place < count else 0
        s.first_edge[place] = _NONE
    for k in range(len(s.steps)):
        if s.steps[k, 0] != CONSTANT:
            bits = s.partials_of[s.steps[k, 0]]
            if not flags[s.steps[k, 1]] & _VARIES:
                bits &= ~(_BY_A | _AA | _AB)
            if not flags[s.steps[k, 2]] & _VARIES:
                bits &= ~(_BY_B | _BB | _AB)
            flags[count + k] = bits | _VARIES if bits else 0


@compiled
def _link_edges(s: Sweeps) -> None:
    flags, count, owners = s.flags, len(s.x), s.starts
    for place in s.outputs:
        flags[place] |= _USED | _KEPT
    for k in range(len(s.steps) - 1, -1, -1):
        if not flags[count + k] & _USED:
            flags[count + k] = 0
        bits = flags[count + k]
        for i in range(2):
            if bits & _BY_A << i:
                place = s.steps[k, 1 + i]
                if bits & (_AB | _AA << 2 * i):
                    flags[place] |= _KEPT | _BENDS
                flags[place] |= _KEPT if flags[place] & _USED else _USED
    for k in range(len(s.steps) - 1, -1, -1):
        owner = count + k if flags[count + k] & _KEPT else owners[count + k]
        for i in range(2):
            if flags[count + k] & _BY_A << i:
                place = s.steps[k, 1 + i]
                if flags[place] & _KEPT:
                    s.next_edge[2 * k + i], s.first_edge[owner] = s.first_edge[owner], 2 * k + i
                else:
                    owners[place] = owner


@compiled
def _list_terms(s: Sweeps) -> None:
    """Count them, and write them down if there is room."""
    s.term_count = s.use_count = s.products = 0
    for k in range(len(s.steps)):
        bits = s.flags[len(s.x) + k]
        if not bits & (_AA | _AB | _BB):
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
def _find_gradients(s: Sweeps) -> None:
    """Halts if `columns` is too short."""
    _mark_varying(s)
    _link_edges(s)
    size = count = len(s.x)
    for j in range(count):
        s.starts[j], s.columns[j], s.marks[j] = j, j, _NONE
    for place in range(count, len(s.flags)):
        s.starts[place], edge = size, s.first_edge[place]
        while edge != _NONE:
            size = _merge(s, s.steps[edge // 2, 1 + edge % 2], place, count, s.columns, size)
            edge = s.next_edge[edge]
    s.starts[len(s.flags)] = size
    _list_terms(s)


@Kernel
def _find_hessian(s: Sweeps) -> None:
    """Halts if `hessian_columns` is too short."""
    _list_terms(s)
    ends, count, size = s.use_starts, len(s.x), 0
    for j in range(count + 1):
        ends[j] = 0
    for term in s.terms:
        for j in s.columns[s.starts[term[0]] : s.starts[term[0] + 1]]:
            ends[j] += 1
    for j in range(count):
        ends[j + 1], s.marks[j] = ends[j + 1] + ends[j], _NONE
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


@Kernel
def _evaluate(s: Sweeps) -> None:
    values, steps, count = s.values, s.steps, len(s.x)
    for j in range(count):
        values[j] = s.x[j]
    for k in range(len(steps)):
        if steps[k, 0] != CONSTANT:
            a, b = values[steps[k, 1]], values[steps[k, 2]]
            values[count + k] = call(s.operation, steps[k, 0], a, b, s.partials[k])
    for i in range(len(s.rows)):
        s.results[s.rows[i]] = values[s.outputs[i]]


@Kernel
def _differentiate(s: Sweeps) -> None:
    flags, factors, steps, count, work = s.flags, s.factors, s.steps, len(s.x), s.work
    starts, columns, entries = s.starts, s.columns, s.entries
    for k in range(len(steps) - 1, -1, -1):
        if flags[count + k] & _KEPT:
            factors[count + k] = 1.0
        for i in range(2):
            if flags[count + k] & _BY_A << i:
                factors[steps[k, 1 + i]] = _times(factors[count + k], s.partials[k, i])
    fill(work, 0.0)
    for place in range(count, len(flags)):
        edge = s.first_edge[place]
        while edge != _NONE:
            k, i = edge >> 1, edge & 1
            factor, source = _times(factors[count + k], s.partials[k, i]), steps[k, 1 + i]
            for entry in range(starts[source], starts[source + 1]):
                work[columns[entry]] += _times(factor, entries[entry])
            edge = s.next_edge[edge]
        for entry in range(starts[place], starts[place + 1]):
            s.changed |= flags[place] & _BENDS > 0 and entries[entry] != work[columns[entry]]
            entries[entry], work[columns[entry]] = work[columns[entry]], 0.0
    size = 0
    for place in s.outputs[: len(s.rows)]:
        for entry in range(starts[place], starts[place + 1]):
            s.jacobian[size] = entries[entry]
            size += 1


@compiled
def _weigh_terms(s: Sweeps) -> None:
    adjoints, steps, count = s.factors, s.steps, len(s.x)
    fill(adjoints, 0.0)
    for i in range(len(s.rows)):
        adjoints[s.outputs[i]] += s.weights[s.rows[i]]
    for k in range(len(steps) - 1, -1, -1):
        for i in range(2):
            if s.flags[count + k] & _BY_A << i:
                adjoints[steps[k, 1 + i]] += _times(adjoints[count + k], s.partials[k, i])
    for t in range(len(s.terms)):
        term = s.terms[t]
        both_ways = 2.0 if 1 << term[3] == _AB and term[0] == term[1] else 1.0
        coefficient = both_ways * _times(adjoints[count + term[2]], s.partials[term[2], term[3]])
        s.changed |= coefficient != s.coefficients[t]
        s.coefficients[t] = coefficient


@Kernel
def _curve(s: Sweeps) -> None:
    """An entry that is not finite, as at the tip of a cone, becomes zero."""
    _weigh_terms(s)
    if not s.changed:
        return
    work, starts, columns, entries = s.work, s.starts, s.columns, s.entries
    for i in range(len(s.x)):
        own = s.hessian_columns[s.hessian_starts[i] : s.hessian_starts[i + 1]]
        for j in own:
            work[j] = 0.0
        for use in s.uses[s.use_starts[i] : s.use_starts[i + 1]]:
            factor, other = _times(s.coefficients[use[0]], entries[use[1]]), s.terms[use[0], 1]
            if not factor:
                continue
            for entry in range(starts[other], starts[other + 1]):  # unsigned, so none wraps around
                work[np.uint64(columns[np.uint64(entry)])] += factor * entries[np.uint64(entry)]
        for at in range(len(own)):
            s.hessian[s.hessian_starts[i] + at] = (
                work[own[at]] if abs(work[own[at]]) < np.inf else 0.0
            )
    s.changed = False


@functools.cache
def _partials_of() -> Integers:
    nonzero = ([node.value != 0 for node in partials(name)] for name in CODES)
    return np.array([sum(bit << k for k, bit in enumerate(bits)) for bits in nonzero])


_INTEGERS, _VECTOR = np.empty(0, np.int64), np.empty(0)


class SparseGraph:
    """Reads `x`, and writes the first outputs to these `rows` of `results`.

    The caller gives `sweeps.jacobian` and `sweeps.hessian` the lengths of their patterns.
    """

    def __init__(self, flat: Flat, rows: Integers, x: Vector, results: Vector, weights: Vector):
        count, steps = flat.count, len(flat.steps)
        flags, first_edge, starts = np.empty((3, count + steps + 1), np.int64)
        use_starts, hessian_starts, marks = np.zeros((3, count + 1), np.int64)
        self.sweeps = s = Sweeps(
            operation=on_numbers(5),
            partials_of=_partials_of(),
            steps=flat.steps,
            outputs=flat.outputs,
            rows=rows,
            x=x,
            results=results,
            weights=weights,
            values=np.concatenate([x, flat.values]),
            flags=flags[:-1],
            factors=np.empty(count + steps),
            first_edge=first_edge,
            starts=starts,
            next_edge=np.empty(2 * steps, np.int64),
            partials=np.empty((steps, 5)),
            columns=_INTEGERS,
            entries=_VECTOR,
            jacobian=_VECTOR,
            terms=_INTEGERS.reshape(0, 4),
            coefficients=_VECTOR,
            uses=_INTEGERS.reshape(0, 2),
            use_starts=use_starts,
            hessian_starts=hessian_starts,
            hessian_columns=_INTEGERS,
            hessian=_VECTOR,
            marks=marks,
            work=np.zeros(count),
        )
        self._with_room(_find_gradients, "columns")
        s.entries = np.ones(starts[-1])

    def jacobian_pattern(self) -> tuple[Integers, Integers]:
        s = self.sweeps
        firsts = s.starts[outputs := s.outputs[: len(s.rows)]]
        lengths = s.starts[outputs + 1] - firsts
        entries = (firsts - lengths.cumsum() + lengths).repeat(lengths)
        return s.rows.repeat(lengths), s.columns[entries + np.arange(len(entries))]

    def hessian_pattern(self) -> tuple[Integers, Integers]:
        s = self.sweeps
        if s.products > _MOST_PRODUCTS or s.use_count > _MOST_ENTRIES:
            raise TooDense
        s.terms, s.coefficients = np.empty((s.term_count, 4), np.int64), np.zeros(s.term_count)
        s.uses, s.changed = np.empty((s.use_count, 2), np.int64), True
        self._with_room(_find_hessian, "hessian_columns")
        starts = s.hessian_starts
        return np.arange(len(s.x)).repeat(starts[1:] - starts[:-1]), s.hessian_columns[: starts[-1]]

    def _with_room(self, kernel: Kernel, field: str) -> None:
        room = 4 * len(self.sweeps.flags) + 1000
        while True:
            setattr(self.sweeps, field, np.empty(room, np.int64))
            if kernel(self.sweeps):
                return
            if room > _MOST_ENTRIES:
                raise TooDense
            room *= 4

    def evaluate(self) -> None:
        _evaluate(self.sweeps)

    def differentiate(self) -> None:
        """At the point last evaluated."""
        _differentiate(self.sweeps)

    def curve(self) -> None:
        """The Hessian of the outputs' sum by `weights`, at the point last differentiated."""
        _curve(self.sweeps)
