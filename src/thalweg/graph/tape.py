"""A graph as a table of steps, for its Jacobian's products by forward mode, with no compiling.

The Jacobian of a gradient's graph is the Hessian. `linearise` notes each step's two slopes at one
point, and `sweep` then carries several directions through them at once.
"""

from collections.abc import Sequence

import numpy as np

from thalweg.graph.interpreter import CODES, HEADER, on_numbers
from thalweg.graph.nodes import Node
from thalweg.graph.operations import ROUGH
from thalweg.native.kernels import compiled
from thalweg.native.primitives import call
from thalweg.native.structs import (
    NOWHERE,
    Address,
    Integers,
    IntegerTable,
    Matrix,
    Vector,
    data_of,
    struct,
)

WIDTH = 8  # directions in one sweep
_STEEPEST = 1e300  # stands for an infinite slope, so that zero times it is zero
_KINKS = {CODES[name] for name in ROUGH}


@struct
class Tape:
    """Places are those of the inputs, then of the constants, then of the steps."""

    operation: Address
    steps: IntegerTable  # an operation's code, and the places of its arguments
    outputs: Integers
    values: Vector
    slopes: Matrix
    tangents: Matrix  # the caller fills the inputs' rows, and reads the outputs'


class Recording:
    """The part of a `Tape` that never changes. The nodes are `expanded`, and `steps` in order."""

    def __init__(self, inputs: Sequence[Node], steps: Sequence[Node], outputs: Sequence[Node]):
        firsts, lasts = [node.args[0] for node in steps], [node.args[-1] for node in steps]
        constants = [n for n in dict.fromkeys([*firsts, *lasts, *outputs]) if n.value is not None]
        place = {node: at for at, node in enumerate([*inputs, *constants, *steps])}.__getitem__
        self._table = np.empty(3 * len(steps) + len(outputs), np.int64)
        self._steps = self._table[: 3 * len(steps)].reshape(-1, 3)
        self._steps[:, 0] = codes = [CODES[node.op] for node in steps]
        self._steps[:, 1], self._steps[:, 2] = list(map(place, firsts)), list(map(place, lasts))
        self._outputs = self._table[3 * len(steps) :]
        self._outputs[:] = list(map(place, outputs))
        self.smooth, first = _KINKS.isdisjoint(codes), len(inputs) + len(constants)
        self.work = np.zeros(HEADER + first + len(steps))  # as `on_graphs` takes it
        header = len(inputs), len(outputs), len(steps), data_of(self._table), first
        self.work[:HEADER].view(np.int64)[:], self._values = header, self.work[HEADER:]
        self._values[len(inputs) : first] = [node.value for node in constants]

    def tape(self) -> Tape:
        return Tape(
            operation=on_numbers(),
            steps=self._steps,
            outputs=self._outputs,
            values=self._values.copy(),
            slopes=np.empty((len(self._steps), 2)),
            tangents=np.zeros((len(self._values), WIDTH)),
        )


NO_TAPE = Tape(
    operation=NOWHERE,
    steps=np.empty((0, 3), np.int64),
    outputs=np.empty(0, np.int64),
    values=np.empty(0),
    slopes=np.empty((0, 2)),
    tangents=np.empty((0, WIDTH)),
)


@compiled
def linearise(tape: Tape, x: Vector) -> None:
    steps, values, first = tape.steps, tape.values, len(tape.values) - len(tape.steps)
    for j in range(len(x)):
        values[j] = x[j]
    for k in range(len(steps)):
        slopes, a, b = tape.slopes[k], values[steps[k, 1]], values[steps[k, 2]]
        values[first + k] = call(tape.operation, steps[k, 0], a, b, slopes)
        for i in range(2):
            slope = slopes[i] if slopes[i] == slopes[i] else 0.0
            slopes[i] = max(min(slope, _STEEPEST), -_STEEPEST)


@compiled
def sweep(tape: Tape) -> None:
    steps, slopes, tangents = tape.steps, tape.slopes, tape.tangents
    first = len(tangents) - len(steps)
    for k in range(len(steps)):
        a, b, p, q = np.uint64(steps[k, 1]), np.uint64(steps[k, 2]), slopes[k, 0], slopes[k, 1]
        for lane in range(WIDTH):
            tangents[np.uint64(first + k), lane] = p * tangents[a, lane] + q * tangents[b, lane]
