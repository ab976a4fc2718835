"""Reverse-mode differentiation: a whole gradient for a few times the cost of the value."""

from collections.abc import Sequence

from thalweg.collector import in_bulk
from thalweg.graph.nodes import Node, ordered
from thalweg.graph.operations import OPERATIONS, Slope


def chained(adjoint: Node, slope: Slope) -> Node:
    for factor in slope if isinstance(slope, tuple) else (slope,):
        adjoint = adjoint.chain(
            factor if isinstance(factor, Node) else adjoint.graph.number(factor)
        )
    return adjoint


@in_bulk()
def gradient(root: Node, inputs: Sequence[Node]) -> list[Node]:
    """The derivative of `root` by each input."""
    graph = root.graph
    nodes = ordered([root])
    varying = set(inputs)
    for node in nodes:
        if not varying.isdisjoint(node.args):
            varying.add(node)
    adjoints = {root: graph.number(1)}
    for node in reversed(nodes):
        if node in varying and node in adjoints and node.args:
            slopes = OPERATIONS[node.op].slopes(node, *node.args)
            for arg, slope in zip(node.args, slopes, strict=True):
                if arg in varying:
                    share = chained(adjoints[node], slope)
                    adjoints[arg] = adjoints[arg] + share if arg in adjoints else share
    return [adjoints.get(node, graph.number(0)) for node in inputs]


def hessian_product(
    slopes: Sequence[Node], inputs: Sequence[Node], v: Sequence[Node]
) -> list[Node]:
    """H·v, where `slopes` is the gradient by `inputs`."""
    along = [weight.chain(slope) for weight, slope in zip(v, slopes, strict=True)]
    return gradient(sum(along[1:], along[0]), inputs) if along else []
