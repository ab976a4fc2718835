"""A family says how a row's target scatters around its prediction. It is data, not code."""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from thalweg import checks
from thalweg.display import figure
from thalweg.errors import InputError
from thalweg.fit import distributions
from thalweg.fit.convergence import TINY
from thalweg.formula.formula import Formula
from thalweg.graph.derivatives import gradient
from thalweg.graph.nodes import Graph, Node, copied, ordered, rewrite, substituted
from thalweg.graph.programs import BlockProgram

HUBER_EPSILON = 1.35  # scales: 95% as efficient as least squares, under normal noise
_COMPLEX_STEP = 1e-20  # so short that its square is lost in rounding
_OVER_ONE = 1e-15  # by which rounding may carry a probability past its limit
_CORNERS = ("abs", "max", "min", "sign", "less", "less_equal")
_LEAST_GUIDE = 1e-3  # of the weight that reweighted least squares would give a row
_PRECISIONS = "Weights are precisions: only their ratios matter, and each row counts once."
_FREQUENCIES = "Weights are frequencies: in the loss, a row of weight 3 counts as three rows."
_DEVIANCE = "Deviance {deviance}, pseudo-R² {r2:.4f}."


class Range(NamedTuple):
    holds: Callable[[Any], Any]
    words: str


def _same(z: Any) -> Any:
    return z


@dataclass(frozen=True, eq=False)
class Family:
    """Any loss of a row's target `y` and its prediction `mu`, typed as a formula.

    >>> from thalweg import regress
    >>> cauchy = Family("log(1 + (y - mu)^2)")
    >>> round(regress(np.arange(6.0), [0, 2, 4, 600, 8, 10], family=cauchy).coef.item(), 2)
    2.0
    """

    name: str
    _: KW_ONLY
    loss: Callable[..., Node] | None = None  # half a row's deviance, from its z, its y and a scale
    mean: Callable[[Any], Any] = _same  # of y, at the predictor z
    link: Callable[[Any], Any] = _same  # the inverse of that
    of_mean: Callable[[Node, Node], Node] | None = None  # the loss, from the mean and y, if linked
    top: float = math.inf  # of such a mean; its bottom is 0
    variance: Callable[[Any], Any] = lambda mean: mean**0  # at a mean, over the dispersion
    dispersion: float | None = None  # None if the residuals estimate it
    averaging: float = 1.0  # the factor that makes the mean loss the customary one
    measures: str = "Twice the summed loss is {deviance}."  # in a summary, with `r2` too
    weights: str = _FREQUENCIES
    targets: Range | None = None
    distribution: distributions.Distribution | None = None  # None for an M-estimate
    informs_evenly: bool = False  # each row's expected curvature is its weight, whatever its z
    binary: bool = False  # y is one of two classes, as 0 or 1,
    proportions: Family | None = None  # unless it has more values, and this is the family
    recession: Callable[[Any], Any] | None = None  # the way z lowers y's loss for ever; 0 if none
    clip: float | None = None  # scales, beyond which residuals pull no harder. The scale is fitted

    def __post_init__(self) -> None:
        if self.loss is None:
            object.__setattr__(self, "loss", _typed(self.name))

    def expansion(self, z: Node, y: Node, scale: Node | None = None) -> tuple[Node, Node, Node]:
        """The loss, and its slope and curvature by z."""
        assert self.loss
        (slope,) = gradient(
            loss := self.loss(z, y, z.graph.number(1) if scale is None else scale), [z]
        )
        return loss, slope, gradient(slope, [z])[0]

    def scoring(self, mean: Node, y: Node, scale: Node) -> tuple[Node, Node, Node, Node]:
        """Where a model is the mean itself: the loss, its slope, a weight, and its curvature."""
        if self.of_mean:  # the scale is a barrier's: a small count that each row is given
            y, near = (
                y + scale * (1 - 2 / self.top * y),
                mean + scale**2 * (1 - 2 / self.top * mean),
            )
            slope = (near - y) / (variance := self.variance(near) + TINY)
            weight = (1 + scale / variance) / variance
            return self.of_mean(near, y), slope, weight, gradient(slope, [mean])[0]
        loss, slope, curvature = self.expansion(mean, y, scale)
        if self.quadratic:
            return loss, slope, curvature, curvature
        if self.kinked:  # its corners are rounded over the scale, which the solver shrinks
            (loss,) = rewrite([loss], functools.partial(_rounded, scale))
            (slope,) = gradient(loss, [mean])
        weight = guiding(slope, mean, y, _LEAST_GUIDE if self.kinked else 1.0) + TINY
        return loss, slope, weight, curvature

    @np.errstate(all="ignore")
    def linked(self, mean: Any, error: Any) -> tuple[Any, Any]:
        """A mean and its error on the link's scale, where intervals keep inside the range."""
        if not self.of_mean:
            return mean, error
        mean = np.clip(mean, math.sqrt(TINY), self.top - _OVER_ONE)
        slope = np.imag(self.link(mean * (1 + 1j * _COMPLEX_STEP))) / _COMPLEX_STEP / mean
        return self.link(mean), error * slope

    def next_scale(self, old: Any, sums: Any, least: Any) -> Any:
        """From the weight of all rows, and the weight and squared residuals within the clip."""
        assert self.clip
        weight, inliers, inner = sums
        free = weight - self.clip**2 * (weight - inliers)
        square = np.where(free > 0, inner / np.where(free > 0, free, 1), 4 * old**2)
        return np.maximum(np.sqrt(square), np.maximum(old / 10, least))

    def fault(self, y: Any, target: str) -> tuple[int, str] | None:
        """The first row out of range, and what is wrong. A null character stands for its number."""
        if not self.targets or (sound := self.targets.holds(y)).all():
            return None
        row, words = int(sound.argmin()), self.targets.words
        return row, f"a {self.name} target must {words}, but {target} is {figure(y[row])} in \0"

    @functools.cached_property
    def kinked(self) -> bool:
        """Whether a typed loss may have corners."""
        nodes = ordered(self.expansion(*map(Graph().input, "zy"))[:1])
        return not (self.distribution or self.clip) and any(n.op in _CORNERS for n in nodes)

    @functools.cached_property
    def quadratic(self) -> bool:
        curvature = self.expansion(*map(Graph().input, "zy"))[2]
        return curvature.value is not None and self.distribution is not None

    def __repr__(self) -> str:
        return f"Family({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.name, self is _BINOMIAL)


def guiding(slope: Node, z: Node, y: Node, share: float) -> Node:
    """A curvature that is positive even where an M-estimate's is not, so that steps go down.

    It is at least this share of the weight that reweighted least squares would give the row.
    """
    apply, (there,) = z.graph.apply, substituted([slope], {z: y})
    rise = apply("min", abs(slope), abs(slope - apply("equal", there, there).chain(there)))
    least = share * rise / apply("max", abs(y - z), math.sqrt(TINY))
    return apply("max", gradient(slope, [z])[0], least)


def _rounded(width: Node, node: Node) -> Node:
    """Each of the `_CORNERS`, with a hyperbola for the absolute value in it."""
    if node.op not in _CORNERS:
        return node
    a, b = node.args[0], node.args[-1]
    gap = b - a if len(node.args) == 2 else a
    size = node.graph.apply("sqrt", gap**2 + width**2 + TINY)
    forms = size, (a + b + size) / 2, (a + b - size) / 2, gap / size, *[(1 + gap / size) / 2] * 2
    return forms[_CORNERS.index(node.op)]


def _typed(text: Any) -> Callable[..., Node]:
    if not isinstance(text, str) or text in FAMILIES:
        raise InputError('a Family is a formula such as "abs(y - mu)"; give a name as it is')
    formula = Formula.knowing(text, ("y", "mu"))
    if set(formula.variables) != {"y", "mu"}:
        used = checks.listing(formula.variables) or "neither"
        raise InputError(f"a Family's loss must use y and mu and nothing else, but it uses {used}")
    return lambda z, y, _: copied(formula.root, z.graph, {"mu": z, "y": y})


def _log(a: Node) -> Node:
    """Finite at zero, where it is to be multiplied by zero."""
    return a.graph.apply("log", a.graph.apply("max", a, TINY))


def _binomial(z: Node, y: Node, _: Node) -> Node:
    return z.graph.apply("softplus", z) - y * z + y * _log(y) + (1 - y) * _log(1 - y)


def _counts(mean: Node, y: Node) -> Node:
    """mean − y − y·log(mean/y), without losing the digits of large counts."""
    apply, excess = y.graph.apply, (mean - y) / y
    near = apply("less", abs(excess), 0.5)
    logarithm = near.chain(apply("log1p", excess)) + (1 - near).chain(apply("log", mean / y))
    return mean - y - y.chain(logarithm)


def _gamma(z: Node, y: Node, _: Node) -> Node:
    ratio = z.graph.apply("log", y) - z
    return z.graph.apply("exp", ratio) - 1 - ratio


def _huber(z: Node, y: Node, scale: Node) -> Node:
    size, limit = abs(y - z), HUBER_EPSILON * scale
    beyond = z.graph.apply("less", limit, size)
    return (1 - beyond) * (y - z) ** 2 / 2 + beyond * limit * (size - limit / 2)


LINEAR = Family(
    "linear",
    loss=lambda z, y, _: (z - y) ** 2 / 2,
    averaging=2.0,
    measures="R² {r2:.6f}, residual sum of squares {deviance}.",
    weights=_PRECISIONS,
    distribution=distributions.NORMAL,
)
_BINOMIAL = Family(
    "logistic",
    loss=_binomial,
    mean=lambda z: 1 / (1 + np.exp(-z)),
    link=lambda mean: np.log(mean / (1 - mean)),
    of_mean=lambda mean, y: _counts(mean, y) + _counts(1 - mean + _OVER_ONE, 1 - y),
    top=1.0,
    variance=lambda mean: mean * (1 - mean + _OVER_ONE),
    dispersion=1.0,
    measures=_DEVIANCE,
    weights="Weights are the numbers of trials.",
    targets=Range(lambda y: (y >= 0) & (y <= 1), "have two values, or be proportions from 0 to 1"),
    distribution=distributions.BINOMIAL,
    recession=lambda y: (y == 1) - 1.0 * (y == 0),
)
LOGISTIC = dataclasses.replace(
    _BINOMIAL,
    loss=lambda z, y, _: z.graph.apply("softplus", (1 - 2 * y) * z),
    weights=_FREQUENCIES,
    targets=None,
    binary=True,
    proportions=_BINOMIAL,
)
POISSON = Family(
    "poisson",
    loss=lambda z, y, _: z.graph.apply("exp", z) - y - y * (z - _log(y)),
    mean=np.exp,
    link=np.log,
    of_mean=_counts,
    variance=_same,
    dispersion=1.0,
    measures=_DEVIANCE,
    targets=Range(lambda y: y >= 0, "not be negative"),
    distribution=distributions.POISSON,
    recession=lambda y: -1.0 * (y == 0),
)
GAMMA = Family(
    "gamma",
    loss=_gamma,
    mean=np.exp,
    link=np.log,
    of_mean=lambda mean, y: _counts(y, mean) / mean,
    variance=lambda mean: mean * mean,
    measures=_DEVIANCE,
    weights=_PRECISIONS,
    targets=Range(lambda y: y > 0, "be positive"),
    distribution=distributions.GAMMA,
    informs_evenly=True,
)
HUBER = Family("huber", loss=_huber, clip=HUBER_EPSILON)
FAMILIES = {family.name: family for family in (LINEAR, LOGISTIC, POISSON, GAMMA, HUBER)}


def read_family(given: Any) -> Family:
    return (
        given if isinstance(given, Family) else FAMILIES[checks.choice("family", given, FAMILIES)]
    )


@functools.lru_cache(maxsize=32)
def _restored(name: str, proportions: bool) -> Family:
    return _BINOMIAL if proportions else FAMILIES.get(name) or Family(name)


@functools.lru_cache(maxsize=64)
def row_losses(
    family: Family, weighted: bool, offset: bool, curved: bool, guides: bool
) -> BlockProgram:
    """From columns z, y, weight and offset, and one scale, to loss, slope and any curvature."""
    inputs = z, y, weight, shift, scale = list(map(Graph().input, "zywos"))
    loss, slope, curvature = family.expansion(z, y, scale)
    curvature = guiding(slope, z, y, _LEAST_GUIDE) if guides else curvature
    loss, slope, curvature = substituted([loss, slope, curvature], {z: z + shift if offset else z})
    outputs = [loss, slope, curvature][: 2 + curved]
    return BlockProgram(inputs, [weight * node if weighted else node for node in outputs], [4])
