"""The parts of a regression's sandwich, each from one pass over its rows."""

import dataclasses
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.fit.families import LINEAR
from thalweg.fit.linear.loss import Loss, gram_of
from thalweg.fit.linear.passes import Order, Terms, one_pass
from thalweg.fit.linear.products import ClusterSums, requests_for, sum_by_cluster
from thalweg.fit.linear.rows import WORTH_THREADS, Block
from thalweg.fit.sandwich import Sandwich, factorised, inverse_of, meat_of
from thalweg.native.pool import run_together
from thalweg.native.structs import Matrix, Vector
from thalweg.tables.table import EXACT_INTEGERS

_CACHED_CELLS = 1 << 12
_SLABS = 2  # few, since each has sums of its own


def sandwich(loss: Loss, β: Vector, bread: Matrix | None, *, by_clusters: bool) -> Sandwich:
    """For the centred coefficients. With no `bread`, rows may have curvature of either sign."""
    if bread is None:
        hessian = _summed(loss, β, _upward) - _summed(loss, β, _downward) + np.diag(loss.ridge)
        bread = inverse_of(hessian, loss.spreads())
    if not by_clusters:
        return Sandwich(bread, _summed(loss, β, _squared))
    meat, count = meat_of(loss.source.map(_of_clusters, loss.terms, β))
    return Sandwich(bread, meat[: loss.free, : loss.free], count)


def _upward(_: Vector, curvature: Vector) -> Vector:
    return np.maximum(curvature, 0)


def _downward(_: Vector, curvature: Vector) -> Vector:
    return np.maximum(-curvature, 0)


def _squared(slope: Vector, _: Vector) -> Vector:
    return slope * slope


def _summed(loss: Loss, β: Vector, weigh: Any) -> Matrix:
    whole: Any = sum(loss.source.map(_outer_products, loss.terms, β, weigh))
    return np.asarray(whole[: loss.free, : loss.free])


def _outer_products(block: Block, terms: Terms, β: Vector, weigh: Any) -> Matrix:
    """XᵀWX, with a last column of ones, for weights made from each row's slope and curvature."""
    weights = weigh(*terms.expansion_at(block, β)[1:])
    whole = np.zeros((len(terms.centre) + 1,) * 2)
    if not weights.any():
        return whole
    block = dataclasses.replace(block, weights=weights)
    plain = dataclasses.replace(terms, family=LINEAR)
    sums = one_pass(block, plain, β, Order.MATRIX)
    upper = np.triu(sums.gram if np.ndim(sums.gram) else gram_of(block, plain, β))
    rest = terms.rest(np.arange(len(whole)))
    whole[np.ix_(rest, rest)] = upper + np.triu(upper, 1).T
    if terms.levels:
        own = np.arange(len(whole))[terms.absorbed]
        whole[np.ix_(own, rest)], whole[np.ix_(rest, own)] = sums.cross, sums.cross.T
        whole[own, own] = sums.cross[:, -1]
    return whole


def _of_clusters(block: Block, terms: Terms, β: Vector) -> Any:
    assert block.clusters is not None
    if np.abs(block.clusters).max(initial=0) >= EXACT_INTEGERS:
        raise InputError("these clusters' numbers are too long to tell apart; give them as text")
    counted = (
        block if block.weights is None or block.weights.all() else block.take(block.weights > 0)
    )
    slopes = terms.expansion_at(counted, β)[1]
    names, places = factorised(counted.clusters)
    width, slabs = len(terms.centre), 1 if block.cells < WORTH_THREADS else _SLABS
    job = ClusterSums(
        x=counted.operand(terms.centre),
        scores=slopes,
        places=places,
        sums=np.zeros((slabs * len(names), width + 1)),
        parts=np.empty((slabs * width, max(_CACHED_CELLS // max(width, 1), 8))),
        requests=requests_for(slabs),
    )
    run_together(sum_by_cluster, job, slabs)
    return names, job.sums.reshape(slabs, len(names), width + 1).sum(axis=0)
