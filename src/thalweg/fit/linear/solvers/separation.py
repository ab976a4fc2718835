"""Directions in which a loss has no minimum: it falls for ever, or does not change at all."""

from typing import Any

import numpy as np

from thalweg.fit.linear.loss import Loss
from thalweg.fit.linear.passes import Terms
from thalweg.fit.linear.rows import Block
from thalweg.native.structs import Vector

_NEGLIGIBLE = 1e-4  # of the largest effect in a direction
_ON_THE_PLANE = 1e-9  # of the terms that make up a row's margin
_CLEARLY = 1e3  # times that, for a row to count as helped


def separating(loss: Loss, *ways: Vector) -> tuple[Vector, Any] | None:
    """Of these raw directions or their main parts, one along which some rows get likelier and none
    less so; and a mask of that part.

    Each row is judged on its own scale, so that a huge cell cannot hide the others.
    """
    if loss.l2 or not loss.terms.family.recession:
        return None
    plain = loss.uncentred()
    effects = plain.spreads()
    for way in ways:
        main = way * (np.abs(way) * effects > _NEGLIGIBLE * np.abs(way * effects).max())
        for raw, seen in ((main, plain), (way, loss)):
            harmed, helped = np.any(
                list(loss.source.map(_margins, seen.terms, seen.centred(raw))), 0
            )
            if helped and not harmed:
                return raw, main != 0
    return None


def is_unseen(loss: Loss, β: Vector) -> bool:
    """Whether a direction's terms cancel in every row."""
    return all(loss.source.map(_cancels, loss.terms, β))


def _sizes(block: Block, terms: Terms, β: Vector) -> Vector:
    squares = block.times(terms.centre, β[: len(terms.centre)] ** 2, squared=True)
    return np.asarray(np.sqrt(squares + terms.intercept * β[-1] ** 2))


def _cancels(block: Block, terms: Terms, β: Vector) -> bool:
    counts = 1.0 if block.weights is None else block.weights > 0
    left, sizes = (
        np.abs(f * counts).max() for f in (terms.predictors(block, β), _sizes(block, terms, β))
    )
    return bool(left <= _NEGLIGIBLE * max(sizes, np.abs(β).max() * (sizes == 0)))


def _margins(block: Block, terms: Terms, way: Vector) -> tuple[Any, Any]:
    assert terms.family.recession
    wanted, moves = terms.family.recession(block.y), terms.predictors(block, way)
    margins = np.where(wanted, wanted * moves, -np.abs(moves))
    doubt = _ON_THE_PLANE * _sizes(block, terms, way)
    counts = True if block.weights is None else block.weights > 0
    return (counts & (margins < -doubt)).any(), (counts & (margins > _CLEARLY * doubt)).any()
