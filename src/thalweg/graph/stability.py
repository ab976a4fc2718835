"""Rewrites that keep exponentials from overflowing where the whole formula is finite.

A node is *exponential* if it is built from `exp` and positive numbers by sums, products, quotients
and powers. Its logarithm can then be had without ever forming it.
"""

from thalweg.graph.nodes import EXPONENTIALS, Node, rewrite, spelt_out


def stabilised(*roots: Node) -> list[Node]:
    """The roots as they are computed: spelt out, and the likes of `log(1 + exp(x))` made safe."""
    spelt = spelt_out(roots)
    if not roots[0].graph.has_exponentials:
        return spelt
    exponential: set[Node] = set()
    logs: dict[Node, Node] = {}

    def positive(node: Node) -> bool:
        return node in exponential or (node.value is not None and node.value > 0)

    def log(top: Node) -> Node:
        waiting = [top]
        while waiting:
            node = waiting[-1]
            parts = () if node.op in EXPONENTIALS or node.value is not None else node.args
            parts = parts[:1] if node.op == "power" else parts
            if missing := [part for part in parts if part not in logs]:
                waiting += missing
            else:
                logs[waiting.pop()] = _logarithm(node, [logs[part] for part in parts])
        return logs[top]

    def safer(node: Node) -> Node:
        apply, a, b = node.graph.apply, node.args[0], node.args[-1]
        if node.op == "log" and a in exponential:
            return log(a)
        if node.op == "log1p" and a in exponential:
            return apply("logaddexp", log(a), 0)
        if node.op == "sub" and a.value == 1 and b.op == "sigmoid":
            return apply("sigmoid", -b.args[0])
        if node.op == "div" and b in exponential and b.op == "add":
            one, other = b.args if b.args[0].value is not None else b.args[::-1]
            if a.value == one.value == 1 and other.op == "exp":
                return apply("sigmoid", -other.args[0])
            if a in exponential:
                return apply("exp", log(a) - log(b))
            if a.op == "mul" and a.args[1] in exponential:
                return a.args[0] * apply("exp", log(a.args[1]) - log(b))
        return node

    def visit(node: Node) -> Node:
        node = safer(node) if node.args else node
        if (
            node.op in EXPONENTIALS
            or (node.op in ("add", "mul", "div") and all(map(positive, node.args)))
            or (node.op == "power" and positive(node.args[0]))
        ):
            exponential.add(node)
        return node

    return rewrite(spelt, visit)


def _logarithm(node: Node, logs: list[Node]) -> Node:
    """The logarithm of an exponential node, given those of its exponential parts."""
    apply = node.graph.apply
    if node.value is not None:
        return apply("log", node)
    match node.op:
        case "exp":
            return node.args[0]
        case "cosh":
            return apply("logaddexp", node.args[0], -node.args[0]) - apply("log", 2)
        case "sigmoid":
            return -apply("softplus", -node.args[0])
        case "add":
            return apply("logaddexp", *logs)
        case "power":
            return node.args[1] * logs[0]
    return apply("add" if node.op == "mul" else "sub", *logs)
