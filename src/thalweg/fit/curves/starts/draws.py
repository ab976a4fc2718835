"""Values for the nonlinear parameters, by their roles, at features of the data or anywhere."""

import math

import numpy as np

from thalweg.fit.curves.linearise import Evaluation
from thalweg.fit.curves.marquardt import Marquardt
from thalweg.fit.curves.residuals import CENTRE, FREQUENCIES, SCORE, WIDTH
from thalweg.fit.curves.starts.roles import Role, Roles
from thalweg.native.kernels import compiled
from thalweg.native.primitives import call, vector_at
from thalweg.native.structs import Address, Integers, Matrix, Vector, struct
from thalweg.native.vectors import assign

_AT_A_FEATURE = 0.6
_TRIES = 8  # for a value that is finite and inside its bounds


@struct
class Draws:
    """Its arrays by parameter are in the order in which those are drawn."""

    program: Address
    work: Vector
    order: Integers
    roles: Integers
    components: Integers
    count: int  # of those
    frequencies: Matrix  # of the periodogram's peaks
    limits: Vector  # above which the rows cannot tell a frequency from a lower one
    features: Matrix  # of the data, and then as many of the residuals
    inputs: Vector
    values: Vector
    seed: int = 0


def draws_for(roles: Roles, rows: int) -> Draws:
    model, count = roles.model, len(roles.order)
    return Draws(
        program=roles.program.ready(),
        work=roles.program.workspace(),
        order=roles.order,
        roles=roles.roles,
        components=roles.components,
        count=len(set(roles.components.tolist())),
        frequencies=np.ones((count, FREQUENCIES)),
        limits=np.full(count, np.inf),
        features=np.zeros((4 * max(rows.bit_length() - 1, 1), 3)),
        inputs=np.zeros(len(model.θ) + 2 * len(model.data) + 3),
        values=np.empty(count),
    )


@compiled
def uniform(draws: Draws, low: float, high: float) -> float:
    draws.seed = draws.seed * 48271 % 2147483647  # Park and Miller's generator
    return low + (high - low) * draws.seed / 2147483647


@compiled
def happens(draws: Draws, chance: float) -> bool:
    return uniform(draws, 0.0, 1.0) < chance


@compiled
def _signed(draws: Draws, low: float, high: float, positive: float) -> float:
    """Ten to a power in this range, positive with this chance."""
    return float(10 ** uniform(draws, low, high) * (1 if happens(draws, positive) else -1))


@compiled
def draw(draws: Draws, lm: Marquardt, rows: Evaluation, component: int, kept: Vector) -> None:
    """Put new values of one component in the trial, except where `kept` has one."""
    trial = lm.trial
    for attempt in range(_TRIES):
        sharp, sound = _choose_rows(draws, rows, len(trial), component), True
        for k, j in enumerate(draws.order):
            if draws.components[k] == component:
                value = _value(draws, trial, k, sharp) if math.isnan(kept[j]) else kept[j]
                sound &= lm.lower[j] <= value <= lm.upper[j] and math.isfinite(value)
                trial[j] = _inside(draws, value, lm.lower[j], lm.upper[j])
        if sound or (attempt and happens(draws, 0.1)):
            return


@compiled
def _choose_rows(draws: Draws, rows: Evaluation, first: int, component: int) -> bool:
    """Put a row and a far row in the inputs. Return whether they are those of a feature."""
    count, features, outside = rows.stop - rows.start, draws.features, 0.0
    centre, width = uniform(draws, 0.0, count - 1.0), count ** uniform(draws, 0.1, 1.0)
    sharp = happens(draws, _AT_A_FEATURE)
    if sharp:  # the strongest of a few
        half, strongest = len(features) // 2, -1.0
        pool = features[half:] if happens(draws, 0.8) else features[:half]
        for _ in range(int(uniform(draws, 1.0, 1.5 * half))):
            feature = pool[int(uniform(draws, 0.0, half))]
            if feature[SCORE] > strongest:
                centre, width, strongest = feature[CENTRE], feature[WIDTH], feature[SCORE]
        centre += uniform(draws, -0.2, 0.2) * width
    for k in range(len(draws.order)):
        chance = 0.8 if draws.roles[k] == Role.POLE else 0.0 if sharp else 0.2
        if draws.components[k] == component and draws.roles[k] <= Role.POLE:
            outside = _signed(draws, -2.5, 1.0, 0.5) * happens(draws, chance)
    far = centre + (width / 2 if happens(draws, 1 - centre / count) else -width / 2)
    _put_rows(draws, rows, first, centre, far)
    if outside:
        x = vector_at(rows.columns[0] + 8 * rows.start, count)
        draws.inputs[first] = x[count - 1 if outside > 0 else 0] + outside * (x[count - 1] - x[0])
    return sharp


@compiled
def _put_rows(draws: Draws, rows: Evaluation, first: int, centre: float, far: float) -> None:
    data = len(rows.columns)
    for k in range(data):
        column = vector_at(rows.columns[k] + 8 * rows.start, rows.stop - rows.start)
        draws.inputs[first + k] = _between(column, centre if k == 0 else centre // 1)
        draws.inputs[first + data + k] = _between(column, far if k == 0 else far // 1)


@compiled
def put_at(
    draws: Draws, lm: Marquardt, rows: Evaluation, place: int, centre: float, reach: float
) -> None:
    """Give the trial's component that has this parameter a centre and a half width, in rows."""
    trial, component = lm.trial, 0
    far = centre + (reach if 2 * centre < rows.stop - rows.start else -reach)
    _put_rows(draws, rows, len(trial), centre, far)
    for k, j in enumerate(draws.order):
        component = draws.components[k] if j == place else component
    for k, j in enumerate(draws.order):
        is_width = draws.roles[k] == Role.RATE or draws.roles[k] == Role.BALANCE
        if j == place or (is_width and draws.components[k] == component):
            value = value_at(draws, trial, k, 1.0, True, 0.0)
            value = math.copysign(value, trial[j]) if is_width else value
            trial[j] = min(max(value, lm.lower[j]), lm.upper[j])


@compiled
def _between(column: Vector, row: float) -> float:
    row = min(max(row, 0.0), len(column) - 1.0)
    below, above = column[int(row)], column[min(int(row) + 1, len(column) - 1)]
    return float(below + row % 1 * (above - below))


@compiled
def _value(draws: Draws, θ: Vector, k: int, sharp: bool) -> float:
    role, switch, frequency = draws.roles[k], True, 0.0
    if role <= Role.POLE:
        factor, switch = (
            _signed(draws, -1.0, 1.0, 1.0),
            happens(draws, 0.9 if role == Role.PLACE else 0.6),
        )
    elif role <= Role.RATE:
        factor = _signed(draws, -0.4 if sharp else -1.3, 0.5, 0.5)
        peak = draws.frequencies[k, int(FREQUENCIES * uniform(draws, 0.0, 1.0) ** 2)]
        switch, frequency = happens(draws, 0.6), peak / int(1 + 3 * uniform(draws, 0.0, 1.0) ** 5)
    elif role == Role.EXPONENT:
        factor = _signed(draws, -0.6, 0.7, 0.65)
    else:
        reach = 8.0 if role == Role.ANY else 0.4 if sharp else 1.2
        factor = _signed(draws, -reach, reach, 0.8)
    return value_at(draws, θ, k, factor, switch, frequency)


@compiled
def value_at(draws: Draws, θ: Vector, k: int, factor: float, switch: bool, ω: float) -> float:
    inputs = draws.inputs
    assign(inputs[: len(θ)], 1.0, θ)
    inputs[-3], inputs[-2], inputs[-1] = factor, switch, ω
    call(draws.program, inputs, draws.values, draws.work)
    return float(draws.values[k])


@compiled
def is_aliased(draws: Draws, lm: Marquardt) -> bool:
    """Whether the trial has a frequency beyond its limit, that no bound asks for."""
    aliased = False
    for k, j in enumerate(draws.order):
        if draws.limits[k] < math.inf:
            top = abs(value_at(draws, lm.trial, k, 1.0, True, 1.01 * draws.limits[k]))
            half = abs(value_at(draws, lm.trial, k, 1.0, True, draws.limits[k] / 2))
            beyond = (abs(lm.trial[j]) - top) * (top - half) > 0
            aliased |= beyond and lm.lower[j] <= half <= lm.upper[j]
    return aliased


@compiled
def _inside(draws: Draws, value: float, low: float, high: float) -> float:
    if low <= value <= high:
        return value
    if math.isfinite(high - low):
        share = 10 ** uniform(draws, -4.0, 0.0) if happens(draws, 0.3) else uniform(draws, 0.0, 1.0)
        return float(low + share * (high - low))
    return 2 * low - value if value < low else 2 * high - value
