"""Special functions, spelt with the machine's operations, with derivatives that stay accurate.

The textbook's derivatives cancel: that of sinc near 0, and those of erfcx and Voigt's profile far
out. There a series takes over from the library, and a series can be differentiated as it stands.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from thalweg.graph.nodes import Node

MOST_ORDER = 12  # of `polygamma`

_ROOT_2, _ROOT_PI = math.sqrt(2), math.sqrt(math.pi)
_SINC = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]  # exact to rounding up to 1
_MOMENTS = [float(math.prod(range(1, 2 * k, 2))) for k in range(22)]  # even ones, of the normal
_FAR = 7.0  # the |z| from which those moments give Faddeeva's w(z) to rounding
_UNDERFLOW = 750.0  # exp(−750) is 0
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def either(chosen: Node, a: Node | float, b: Node | float) -> Node:
    """a where `chosen` is 1, and b where it is 0. The other may be NaN, in value or in slope."""
    apply = chosen.graph.apply
    first, second = apply("chain", chosen, a), apply("chain", 1 - chosen, b)
    return first if _is_zero(b) else second if _is_zero(a) else first + second


def _is_zero(a: Node | float) -> bool:
    return getattr(a, "value", a) == 0


def _polynomial(coefficients: Sequence[float], x: Node) -> Node:
    total = x.graph.number(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _complex_polynomial(coefficients: Sequence[float], x: Node, y: Node) -> tuple[Node, Node]:
    """Both parts of its value at x + iy (Knuth, volume 2, section 4.6.4)."""
    r, s = x + x, x * x + y * y
    a, b = map(x.graph.number, coefficients[:-3:-1])
    for coefficient in coefficients[-3::-1]:
        a, b = b + r * a, coefficient - s * a
    return x * a + b, y * a


def sinc(x: Node) -> Node:
    near = x.graph.apply("seam", x**2, 1)
    small, large = either(near, x, 0), either(near, 1, x)
    return either(near, _polynomial(_SINC, small * small), x.graph.apply("sin", large) / large)


def erfcx_slope(y: Node, x: Node) -> Node:
    far = x.graph.apply("seam", _FAR, x)
    u = 1 / either(far, x, _FAR) ** 2
    series = -u * _polynomial(_MOMENTS[1:], u * -0.5) / _ROOT_PI
    return either(far, series, 2 * (x * y - 1 / _ROOT_PI))


def polygamma(order: Node, x: Node) -> Node:
    """By the sum of Euler and Maclaurin, and below 0 by reflection (DLMF 5.15.8 and 5.15.6)."""
    n, apply = int(order.value or 0), x.graph.apply
    if not n:
        return apply("scipy_psi", x)
    negative, shift, factorial = apply("seam", x, 0), 9 + n, math.factorial
    t = either(negative, 1 - x, x)
    u = 1 / (t + shift)
    terms = [b * factorial(2 * k + n - 1) / factorial(2 * k) for k, b in enumerate(_BERNOULLI, 1)]
    total = u**n * (_polynomial([factorial(n - 1), *terms], u * u) + u * (factorial(n) / 2))
    for k in reversed(range(shift)):
        total += factorial(n) / (t + k) ** (n + 1)
    cotangent = [0.0, 1.0]  # then each derivative of it, as a polynomial in itself
    for _ in range(n):
        slope = [k * c for k, c in enumerate(cotangent)][1:]
        cotangent = [-a - b for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True)]
    angle = math.pi * either(negative, x - apply("rint", x), 0.5)
    poles = math.pi ** (n + 1) * _polynomial(cotangent, 1 / apply("tan", angle))
    return either(negative, -total - poles, total if n % 2 else -total)


def voigt(x: Node, σ: Node, γ: Node, *, imaginary: bool = False) -> Node:
    """A part of w(z)/(σ√(2π)), at z = (x + iγ)/(σ√2).

    Far out it is Lorentz's profile times a series in (σ/(x + iγ))², which holds at σ = 0 too. Close
    to the real axis that series lacks Gauss's profile, which is all that there is at γ = 0.
    """
    apply, size = x.graph.apply, x**2 + γ**2
    across, above = (x / σ) ** 2 / 2, (γ / σ) ** 2 / 2  # the squares of z's parts
    far = apply("seam", 2 * (_FAR * σ) ** 2, size) * (1 - apply("seam", σ * γ, 0))
    by_axis = far * apply("seam", above, 1) * apply("seam", across, _UNDERFLOW)
    scale = 1 / (_ROOT_2 * either(1 - far + by_axis, σ, 1))
    a, b = x * scale, γ * scale
    # SciPy's is quickest at 0.
    w = apply(f"scipy_wofz_{'imag' if imaginary else 'real'}", either(far, 0, a), either(far, 0, b))
    a, b = either(by_axis, a, 0), either(by_axis, b, 0)
    turn = -apply("sin", 2 * a * b) if imaginary else apply("cos", 2 * a * b)
    gauss = either(by_axis, apply("exp", b * b - a * a) * turn, 0)

    inverse = 1 / either(far, size, 1)
    p, q = either(far, x, 0) * inverse, either(far, γ, 0) * inverse  # i/(x + iγ) is q + ip
    c, d = σ * p, σ * q
    real, imag = _complex_polynomial(_MOMENTS, c * c - d * d, -2 * c * d)
    lorentz = (p * real + q * imag if imaginary else q * real - p * imag) / math.pi
    return either(far, lorentz, 0) + either(far, gauss, w) * (scale / _ROOT_PI)
