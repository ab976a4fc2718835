"""One step of an update rule inside the compiled loop."""

import math
from enum import IntEnum

import numpy as np

from thalweg.native.kernels import compiled
from thalweg.native.primitives import call
from thalweg.native.structs import NOWHERE, Address, Integers, Vector, addresses_of, aligned, struct
from thalweg.native.vectors import assign, length, subtract
from thalweg.optimizers.kernels import step_kernel
from thalweg.optimizers.rule import Rule, rescaling
from thalweg.optimizers.tracing import RATE, SCALE, STEP
from thalweg.problem.points import Point

WINDOW = 100  # steps between looks at whether the rule is getting anywhere
_NOTHING, _NO_ADDRESSES = np.empty(0), np.empty(0, np.int64)


class Pace(IntEnum):
    MOVING = 0
    CIRCLES = 1
    AT_REST = 2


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
    fused_loop: Address = NOWHERE  # if there is one
    first_rate: int = 0
    shrunk: float = 0.0  # the factor on `rate`
    restarted: int = 0  # the step at which the state was last zero
    mark_norm: float = 0.0


def make_stepper(rule: Rule | None, x: Vector, g: Vector, *, adaptive: bool) -> Stepper:
    """A rule's fresh state, for updating the flat array `x` from `g`."""
    mark, before = np.empty((2, len(x)))
    if rule is None:
        none = _NOTHING
        return Stepper(
            mark=mark, before=before, rates=none, state=none, scalars=none, arrays=_NO_ADDRESSES
        )
    arithmetic, scalars = rule.traced
    state, limits = aligned((len(arithmetic.slots), len(x))), rule.norm_limits()
    return Stepper(
        kernel=step_kernel(arithmetic, "float64", "float64"),
        arrays=addresses_of([x, g, *state], len(x)),
        scalars=np.array(scalars),
        state=state.reshape(-1),
        rates=_NOTHING,
        rate=0.0 if callable(rule.lr) else rule.lr,
        rescaled=limits is not None,
        low=limits[0] if limits else 0.0,
        high=limits[1] if limits else 0.0,
        adaptive=adaptive,
        mark=mark,
        before=before,
        shrunk=1.0,
    )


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
def fused_steps(stepper: Stepper, best: Point, done: int, most: int, alarm: float) -> int:
    """Take up to `most` steps whose slope stays above `alarm`. An ordinary step must follow."""
    _set_scalars(stepper, done)
    least = max(alarm * (1 + 1e-9), 1e-150) ** 2 if alarm >= 0 else -1.0
    taken = call(
        stepper.fused_loop, most, stepper.arrays, stepper.scalars, least, best.x, best.g, best
    )
    best.norm = length(best.g)
    return int(taken)


@compiled
def advance(stepper: Stepper, here: Point, done: int) -> None:
    if here.projects:
        for j in range(len(here.g)):
            if math.isinf(here.g[j]):  # as sqrt's at a bound of zero, which holds it
                here.g[j] = 0.0
    if stepper.rescaled:
        stepper.scalars[SCALE] = rescaling(here.norm, stepper.low, stepper.high)
    if (done + 1) % WINDOW == 0:
        assign(stepper.before, 1.0, here.x)
    take_step(stepper, done, len(here.x))


@compiled
def progress(stepper: Stepper, here: Point) -> Pace:
    """How the window that has just ended went."""
    subtract(stepper.mark, here.x, stepper.mark)
    subtract(stepper.before, here.x, stepper.before)
    net, step = length(stepper.mark), length(stepper.before)
    flatter = here.norm < stepper.mark_norm / 2
    assign(stepper.mark, 1.0, here.x)
    stepper.mark_norm = here.norm
    if net == 0 and step == 0 and not len(stepper.rates):
        return Pace.AT_REST
    return Pace.CIRCLES if net < WINDOW * step / 10 and not flatter else Pace.MOVING
