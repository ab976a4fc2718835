"""Values worth trying for a parameter, taken from the scales of the data."""

import math
from collections.abc import Sequence

import numpy as np

from thalweg.curves.model import Model
from thalweg.formula.evaluation import Evaluator
from thalweg.graph.nodes import ordered
from thalweg.native.structs import Matrix, Vector

_POOL = 4096
_TRIES = 40
_MOST_WAVE_TRIES = 3000


def pools(
    model: Model, columns: Sequence[Vector], lower: Vector, upper: Vector, rows: int
) -> tuple[Matrix, list[int]]:
    """Values for each parameter, and how many to try at a time, for fits of about `rows` rows."""
    random = np.random.default_rng(0)
    inputs = [column[:: len(column) // 4000 + 1] for column in columns[: len(model.inputs)]]
    measured = np.ravel(
        model.measured(*[columns[model.columns.index(n)][:4000] for n in model.measured.variables])
    )
    kinds = [kind for column in inputs for kind in _of_column(column, random)] + _plain(
        measured, random
    )
    table, tries = np.empty((len(lower), _POOL)), []
    for j, (low, high) in enumerate(zip(lower.tolist(), upper.tolist(), strict=True)):
        wave = _of_wave(model, j, inputs, rows, random) if not model.linear[j] else None
        values = np.concatenate(kinds) if wave is None else wave[0]
        values = values[np.isfinite(values) & (values >= low) & (values <= high)]
        if math.isfinite(high - low):
            values = np.append(
                values,
                random.uniform(low, high, max(len(values) // (1 if wave is None else 8), 200)),
            )
        elif len(values) < 200:
            away = np.abs(np.concatenate(kinds))
            values = np.nan_to_num(
                low + away if math.isfinite(low) else high - away, posinf=0, neginf=0
            ).clip(low, high)
        table[j] = random.choice(values, _POOL) if len(values) != _POOL else values
        tries.append(_TRIES if wave is None else wave[1])
    return table, tries


def _signs(random: np.random.Generator, count: int) -> Vector:
    return np.where(random.random(count) < 0.75, 1.0, -1.0)


def _of_column(x: Vector, random: np.random.Generator, count: int = 600) -> list[Vector]:
    """Places along a column, and sizes and rates in its units."""
    low, high = float(x.min()), float(x.max())
    size = max(abs(low), abs(high)) or 1.0
    span = high - low or size

    def about(scale: float, below: float, above: float) -> Vector:
        return scale * 10 ** random.uniform(-below, above, count) * _signs(random, count)

    with np.errstate(all="ignore"):
        powers = about(1, 2, 2) * np.float64(size) ** random.choice(
            [-3, -2, -2, -1, 1, 2, 2], count
        )
    places = [random.uniform(low, high, count), random.choice(x, count)]
    return [
        *places,
        np.abs(about(span, 2.3, 0)),
        about(size, 1.5, 2),
        about(1 / span, 1, 2),
        about(1 / span, 0.5, 1),
        powers,
    ]


def _plain(y: Vector, random: np.random.Generator, count: int = 600) -> list[Vector]:
    """Numbers without a unit, and in the units of what is measured."""
    size = float(np.abs(y[np.isfinite(y)]).max(initial=0)) or 1.0
    near_one, wide = (10 ** random.uniform(-d, d, count) * _signs(random, count) for d in (0.8, 5))
    return [near_one, wide, near_one[::-1] * size ** random.choice([-1.0, 1.0], count)]


def _of_wave(
    model: Model, j: int, inputs: Sequence[Vector], rows: int, random: np.random.Generator
) -> tuple[Vector, int] | None:
    """For a parameter of an angle: phases, or the frequencies or periods that rows resolve."""
    curve, name = model.curve, model.parameters[j]
    own = curve.inputs[curve.position(name)]
    for node in ordered([curve.root]):
        if node.op in ("sin", "cos") and own in ordered(node.args) and inputs:
            angle = Evaluator(curve.inputs, node.args)
            values = dict.fromkeys(curve.variables, 1.0) | dict(
                zip(model.inputs, inputs, strict=True)
            )
            one, two = (angle(list((values | {name: v}).values()))[0] for v in (1.0, 2.0))
            turn, doubled = float(np.ptp(one)), float(np.ptp(two))
            if not 0 < turn < math.inf:
                continue
            if math.isclose(turn, doubled):
                shift = abs(float(np.mean(two - one))) or 1.0
                return random.uniform(-math.pi, math.pi, _POOL) / shift, 12
            power = math.log2(doubled / turn) if doubled > 0 else 0
            if abs(abs(power) - 1) < 1e-6:
                most = math.pi * max(min(rows, len(np.unique(one))) - 1, 1)  # half a turn a row
                even, early = random.uniform(0.5, most, _POOL), most ** random.random(_POOL)
                turns = np.where(random.random(_POOL) < 0.75, even, early)
                return (turns / turn) ** power, int(min(max(most / 2, _TRIES), _MOST_WAVE_TRIES))
    return None
