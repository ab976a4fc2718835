"""The loss of one row, as a function of its linear predictor z. Its derivatives are derived."""

import functools
from collections.abc import Callable

from thalweg.graph.derivatives import gradient
from thalweg.graph.nodes import Graph, Node
from thalweg.graph.programs import BlockProgram

FAMILIES: dict[str, Callable[[Node, Node], Node]] = {
    "linear": lambda z, y: (z - y) ** 2 / 2,
    "logistic": lambda z, y: z.graph.apply("softplus", (1 - 2 * y) * z),
}


@functools.cache
def row_losses(family: str, *, weighted: bool, curved: bool) -> BlockProgram:
    """From columns z, y and weight to loss, slope and, if `curved`, curvature."""
    graph = Graph()
    z, y, weight = map(graph.input, "zyw")
    outputs = [FAMILIES[family](z, y)]
    for _ in range(1 + curved):
        outputs += gradient(outputs[-1], [z])
    return BlockProgram([z, y, weight], [weight * node if weighted else node for node in outputs])
