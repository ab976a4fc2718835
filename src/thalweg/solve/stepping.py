"""One step of an update rule inside the compiled loop."""

import math

from thalweg.native.kernels import compiled
from thalweg.native.primitives import call
from thalweg.native.structs import NOWHERE, Address, Integers, Vector, struct
from thalweg.native.vectors import assign, length, subtract
from thalweg.optimizers.rule import rescaling
from thalweg.optimizers.tracing import RATE, SCALE, STEP
from thalweg.solve.problem import Point

WINDOW = 100  # steps between looks at whether the rule is getting anywhere
MOVING, CIRCLES, AT_REST = range(3)


@struct
class Stepper:
    mark: Vector  # where the last window ended
    before: Vector  # the point before this window's last step
    rates: Vector  # a schedule's, from step `first_rate` on; empty if the rate is fixed
    state: Vector
    scalars: Vector
    arrays: Integers  # the addresses that the kernel works on
    kernel: Address = NOWHERE  # the rule's `step_kernel`, or 0 for a line-search method
    rate: float = 0.0
    rescaled: bool = False
    low: float = 0.0  # limits of the gradient's norm, if `rescaled`
    high: float = 0.0
    adaptive: bool = False  # the rate is ours to shrink
    coaster: Address = NOWHERE  # the fused loop, if there is one
    first_rate: int = 0
    shrunk: float = 0.0  # the factor on `rate`
    restarted: int = 0  # the step at which the state was last zero
    mark_slope: float = 0.0


@compiled
def take_step(stepper: Stepper, done: int, count: int) -> None:
    """Move `count` numbers, `done` steps into the run."""
    _set_scalars(stepper, done)
    call(stepper.kernel, 0, count, stepper.arrays, stepper.scalars)


@compiled
def _set_scalars(stepper: Stepper, done: int) -> None:
    rate = stepper.rates[done - stepper.first_rate] if len(stepper.rates) else stepper.rate
    stepper.scalars[RATE] = rate * stepper.shrunk
    stepper.scalars[STEP] = done + 1 - stepper.restarted


@compiled
def coast(stepper: Stepper, best: Point, done: int, most: int, alarm: float) -> int:
    """Take up to `most` steps whose slope stays above `alarm`. An ordinary step must follow."""
    _set_scalars(stepper, done)
    least = max(alarm * (1 + 1e-9), 1e-150) ** 2 if alarm >= 0 else -1.0
    taken = call(
        stepper.coaster, most, stepper.arrays, stepper.scalars, least, best.x, best.g, best
    )
    best.slope = length(best.g)
    return int(taken)


@compiled
def advance(stepper: Stepper, here: Point, done: int) -> None:
    for j in range(len(here.g) if here.bounded else 0):
        if math.isinf(here.g[j]):  # as sqrt's at a bound of zero, which holds it
            here.g[j] = 0.0
    if stepper.rescaled:
        stepper.scalars[SCALE] = rescaling(here.slope, stepper.low, stepper.high)
    if (done + 1) % WINDOW == 0:
        assign(stepper.before, 1.0, here.x)
    take_step(stepper, done, len(here.x))


@compiled
def progress(stepper: Stepper, here: Point) -> int:
    """How the window that has just ended went."""
    subtract(stepper.mark, here.x, stepper.mark)
    subtract(stepper.before, here.x, stepper.before)
    net, step = length(stepper.mark), length(stepper.before)
    flatter = here.slope < stepper.mark_slope / 2
    assign(stepper.mark, 1.0, here.x)
    stepper.mark_slope = here.slope
    if net == 0 and step == 0 and not len(stepper.rates):
        return AT_REST
    return CIRCLES if net < WINDOW * step / 10 and not flatter else MOVING
