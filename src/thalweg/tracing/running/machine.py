"""The interpreter of a trace: forward for the value, and backward for the gradient.

A loop takes a block of elements through all its steps while they are in the cache. Going backward
it computes the block again, so only what leaves a loop is ever held whole. Each adjoint is set to
zero as it is used, ready for the next run. A loop that has earned machine code runs that instead.
"""

import math
from enum import IntEnum

from thalweg.graph.interpreter import CODES, PADDING
from thalweg.native.kernels import Halt, Kernel, compiled
from thalweg.native.primitives import address_in, call, vector_at
from thalweg.native.structs import Address, Integers, IntegerTable, Matrix, Vector, struct
from thalweg.native.vectors import add, assign, fill
from thalweg.tracing.running.places import ADJOINTS, EXTENT, ORIGIN, VALUES, move, target
from thalweg.tracing.trace import LOAD, SUM

BLOCK, SLABS = 256, 16  # elements that stay in the cache; and shares of a loop, for threads
NAMES = list(CODES)  # of the operations, by code

CODE, A, B, PLACE, ACTIVE = range(5)  # a step; PLACE is its row of `places`, or −1
# A part: steps of a loop, or operations on numbers if its size is 0. A loop is EAGER if it has no
# slope, or is last and the adjoints of its sums are constants. It then goes both ways at once.
FIRST, STOP, SIZE, EAGER = range(4)
# A port of a loop's machine code: its place, which of that place's addresses, and its `Mode`.
WHERE, FIELD, MODE = range(3)
# That code for one way: its address, its first port, its first output and its last port's next.
PROGRAM, INPUTS, OUTPUTS, END = range(4)


class Mode(IntEnum):
    DIRECT = 0  # the elements are in order, and are used where they lie
    CLEARED = 1  # and are then set to zero
    SHARED = 2  # one number
    SEED = 3  # one of the machine's `seeds`
    ROW = 4  # they pass through a register


class Way(IntEnum):
    FORWARD = 1
    BACKWARD = 2
    BOTH = 3


@struct
class Machine:
    on_numbers: Address
    on_rows: Address
    values: Vector
    adjoints: Vector
    numbers: IntegerTable  # a code, the slots of two arguments, and that of the result
    slopes: Matrix
    parts: IntegerTable
    steps: IntegerTable
    seeds: Vector  # for each step that is a sum of an eager loop
    places: IntegerTable
    registers: Matrix  # for each slab, the values and then the adjoints of a loop's steps
    fused: IntegerTable  # each part's forward row and backward one; zero while it is interpreted
    ports: IntegerTable
    pointers: IntegerTable  # a row for each slab
    work: Matrix  # and its workspace
    guards: Integers
    expected: Vector
    out: Vector  # the value, and then the gradient
    result: int
    may_raise: bool  # so the function itself must be asked wherever the value is not finite
    height: int  # of a slab's registers
    first: int = 0  # the parts to run
    stop: int = 0
    way: Way = Way.FORWARD
    rounds: int = 0  # 2 if even and odd slabs run apart,
    parity: int = 0  # and which do now


@compiled
def _forward(
    m: Machine, steps: IntegerTable, rows: Matrix, start: int, count: int, slab: int, way: Way
) -> None:
    padded = (count + PADDING - 1) // PADDING * PADDING
    for k in range(len(steps)):
        step, row = steps[k], rows[k]
        place = m.places[max(step[PLACE], 0)]
        if step[CODE] == LOAD:
            move(place, place[VALUES], start, row[:count], True)
            fill(row[count:padded], row[0])  # so that idle lanes are no slower than the others
        elif step[CODE] != SUM:
            call(m.on_rows, 3 * step[CODE], padded, rows[step[A]], rows[step[B]], row, row, row)
            if step[PLACE] >= 0 and way != Way.BACKWARD:
                assign(vector_at(place[VALUES] + 8 * start, count), 1.0, row)
        elif way != Way.BACKWARD:
            move(place, target(place, VALUES, slab), start, rows[step[A]][:count], False)


@compiled
def _backward(m: Machine, part: Integers, rows: Matrix, start: int, count: int, slab: int) -> None:
    steps = m.steps[part[FIRST] : part[STOP]]
    padded, seeds = (count + PADDING - 1) // PADDING * PADDING, rows[len(steps) :]
    for k in range(len(steps)):
        if steps[k, ACTIVE]:
            fill(seeds[k][:padded], 0.0)
    for k in range(len(steps) - 1, -1, -1):
        step, seed = steps[k], seeds[k]
        place, a, b = m.places[max(step[PLACE], 0)], step[A], step[B]
        if not step[ACTIVE]:
            continue
        if step[CODE] == LOAD:
            move(place, target(place, ADJOINTS, slab), start, seed[:count], False)
        elif step[CODE] == SUM:
            if part[EAGER]:
                fill(seed[:count], m.seeds[part[FIRST] + k])
            else:
                move(place, place[ADJOINTS], start, seed[:count], True)
            add(seeds[a][:count], 1.0, seed)
        else:
            if step[PLACE] >= 0:
                outside = vector_at(place[ADJOINTS] + 8 * start, count)
                add(seed[:count], 1.0, outside)
                fill(outside, 0.0)
            for which, arg in ((1, a), (2, b)):
                if step[ACTIVE] & which:
                    code = 3 * step[CODE] + which
                    call(m.on_rows, code, padded, rows[a], rows[b], rows[k], seed, seeds[arg])


@compiled
def _in_machine_code(
    m: Machine, code: Integers, rows: Matrix, start: int, count: int, slab: int
) -> None:
    ports, pointers = m.ports[code[INPUTS] : code[END]], m.pointers[slab]
    inputs = code[OUTPUTS] - code[INPUTS]
    for k in range(len(ports)):
        where, field, mode = ports[k, WHERE], ports[k, FIELD], ports[k, MODE]
        if mode == Mode.SEED:
            pointers[k] = address_in(m.seeds) + 8 * where
        elif mode != Mode.ROW:
            offset = m.places[where, ORIGIN] + (0 if mode == Mode.SHARED else start)
            pointers[k] = m.places[where, field] + 8 * offset
        else:
            pointers[k] = address_in(rows[k])
            if k < inputs:
                move(m.places[where], m.places[where, field], start, rows[k][:count], True)
    call(code[PROGRAM], 0, count, pointers, pointers[inputs:], m.work[slab])
    for k in range(len(ports)):
        if ports[k, MODE] == Mode.CLEARED:
            fill(vector_at(pointers[k], count), 0.0)
        elif ports[k, MODE] == Mode.ROW and k >= inputs:
            place = m.places[ports[k, WHERE]]
            move(place, target(place, ports[k, FIELD], slab), start, rows[k][:count], False)


@compiled
def _blocks(m: Machine, index: int, start: int, stop: int, slab: int, way: Way) -> None:
    part, code = m.parts[index], m.fused[2 * index + (way == Way.BACKWARD)]
    steps, rows = m.steps[part[FIRST] : part[STOP]], m.registers[slab * m.height :]
    for at in range(start, stop, BLOCK):
        if code[PROGRAM]:
            _in_machine_code(m, code, rows, at, min(BLOCK, stop - at), slab)
            continue
        _forward(m, steps, rows, at, min(BLOCK, stop - at), slab, way)
        if way != Way.FORWARD:
            _backward(m, part, rows, at, min(BLOCK, stop - at), slab)


@compiled
def _clear_sums(m: Machine, part: Integers, field: int) -> None:
    for step in m.steps[part[FIRST] : part[STOP]]:
        if step[CODE] == SUM:
            place = m.places[step[PLACE]]
            fill(vector_at(place[field], place[EXTENT]), 0.0)


@compiled
def _numbers(m: Machine, first: int, stop: int, way: Way) -> None:
    numbers, values, adjoints = m.numbers, m.values, m.adjoints
    if way == Way.FORWARD:
        for k in range(first, stop):
            a, b = values[numbers[k, 1]], values[numbers[k, 2]]
            values[numbers[k, 3]] = call(m.on_numbers, numbers[k, 0], a, b, m.slopes[k])
        return
    for k in range(stop - 1, first - 1, -1):
        seed, adjoints[numbers[k, 3]] = adjoints[numbers[k, 3]], 0.0
        for i in range(2):
            if seed != 0 and m.slopes[k, i] != 0:  # zero wins over infinity, as in `chain`
                adjoints[numbers[k, 1 + i]] += seed * m.slopes[k, i]


@compiled
def _parts(m: Machine, first: int, stop: int, way: Way) -> None:
    for k in range(first, stop):
        index = k if way == Way.FORWARD else first + stop - 1 - k
        part = m.parts[index]
        if not part[SIZE]:
            _numbers(m, part[FIRST], part[STOP], way)
            continue
        if way == Way.FORWARD:
            _clear_sums(m, part, VALUES)
        if way == Way.FORWARD or not part[EAGER]:
            _blocks(m, index, 0, part[SIZE], 0, Way.BOTH if part[EAGER] else way)
        if way == Way.BACKWARD:
            _clear_sums(m, part, ADJOINTS)


@compiled
def _evaluate(m: Machine, x: Vector) -> None:
    """Halts if a guard fails, but only after the way back has cleared the adjoints."""
    gradient = m.adjoints[1 : 1 + len(x)]
    assign(m.values[1 : 1 + len(x)], 1.0, x)
    _parts(m, 0, len(m.parts), Way.FORWARD)
    m.out[0], m.adjoints[m.result] = m.values[m.result], 1.0
    _parts(m, 0, len(m.parts), Way.BACKWARD)
    assign(m.out[1:], 1.0, gradient)
    fill(gradient, 0.0)
    if m.may_raise and not math.isfinite(m.out[0]):
        raise Halt
    for k in range(len(m.guards)):
        if m.values[m.guards[k]] != m.expected[k]:
            raise Halt


RANGE = -1


@Kernel
def run(m: Machine, task: int) -> None:
    """`task` is RANGE, for some parts one way; or one of a loop's slabs; or the address of x."""
    if task == RANGE:
        _parts(m, m.first, m.stop, m.way)
    elif task < SLABS:
        part, slab = m.parts[m.first], m.rounds * task + m.parity
        start, stop = slab_start(part[SIZE], slab), slab_start(part[SIZE], slab + 1)
        _blocks(m, m.first, start, stop, slab, m.way)
    else:
        _evaluate(m, vector_at(task, len(m.out) - 1))


@compiled
def slab_start(size: int, slab: int) -> int:
    return size if slab == SLABS else size * slab // SLABS // PADDING * PADDING
