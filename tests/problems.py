"""Test problems of Moré, Garbow and Hillstrom (1981) that need no table of data.

Each is (residuals, start, the values of the minima that the paper accepts).
"""

import math


def _each(count, residual):
    return [residual(i) for i in range(1, count + 1)]


def _sum(terms):
    return "(" + " + ".join(terms) + ")"


def _gulf(i):
    t = i / 100
    return f"exp(-abs({25 + (-50 * math.log(t)) ** (2 / 3)} - x2)^x3/x1) - {t}"


def _brown_dennis(i):
    t = i / 5
    return f"(x1 + {t}*x2 - exp({t}))^2 + (x3 + x4*sin({t}) - cos({t}))^2"


def _powell(k):
    a, b, c, d = (f"x{k + j}" for j in range(1, 5))
    return [f"{a} + 10{b}", f"sqrt(5)*({c} - {d})", f"({b} - 2{c})^2", f"sqrt(10)*({a} - {d})^2"]


def _penalty_2(n):
    near = [
        f"exp(x{i}/10) + exp(x{i - 1}/10) - exp({i}/10) - exp({i - 1}/10)" for i in range(2, n + 1)
    ]
    near += [f"exp(x{i}/10) - exp(-1/10)" for i in range(2, n + 1)]
    last = _sum(_each(n, lambda j: f"{n - j + 1}*x{j}^2")) + " - 1"
    return ["x1 - 0.2", *[f"sqrt(1e-5)*({r})" for r in near], last]


def _trigonometric(n):
    cosines = _sum(_each(n, lambda j: f"cos(x{j})"))
    return _each(n, lambda i: f"{n} - {cosines} + {i}*(1 - cos(x{i})) - sin(x{i})")


def _almost_linear(n):
    names = _each(n, "x{}".format)
    return [*_each(n - 1, lambda i: f"x{i} + {_sum(names)} - {n + 1}"), "*".join(names) + " - 1"]


def _integral(n):
    t = [j / (n + 1) for j in range(n + 1)]

    def residual(i):
        weight = lambda j: (1 - t[i]) * t[j] if j <= i else t[i] * (1 - t[j])  # noqa: E731
        return f"x{i} + {t[1] / 2}*" + _sum(
            _each(n, lambda j: f"{weight(j)}*(x{j} + {t[j] + 1})^3")
        )

    return _each(n, residual), [s * (s - 1) for s in t[1:]]


def _banded(n):
    def residual(i):
        band = [j for j in range(max(1, i - 5), min(n, i + 1) + 1) if j != i]
        return f"x{i}*(2 + 5x{i}^2) + 1 - " + _sum(f"x{j}*(1 + x{j})" for j in band)

    return _each(n, residual)


def _chebyquad(n):
    def residual(i):
        def chebyshev(j):
            z = f"(2x{j} - 1)"
            return _sum(
                f"{math.comb(i, 2 * k)}*({z}^2 - 1)^{k}*{z}^{i - 2 * k}" for k in range(i // 2 + 1)
            )

        return f"{_sum(_each(n, chebyshev))}/{n} + {0 if i % 2 else 1 / (i * i - 1)}"

    return _each(n, residual)


_RANK_ONE = _sum(f"{j}*x{j}" for j in range(2, 10))
_LEAST_SQUARES = {
    "brown_badly_scaled": (["x1 - 1e6", "x2 - 2e-6", "x1*x2 - 2"], [1, 1], [0]),
    "jennrich_sampson": (
        _each(10, lambda i: f"{2 + 2 * i} - exp({i}x1) - exp({i}x2)"),
        [0.3, 0.4],
        [124.362],
    ),
    "gulf": (_each(99, _gulf), [5, 2.5, 0.15], [0]),
    "box_3d": (
        _each(
            10, lambda i: f"exp(-{i / 10}x1) - exp(-{i / 10}x2) - x3*(exp(-{i / 10}) - exp(-{i}))"
        ),
        [0, 10, 20],
        [0],
    ),
    "wood": (
        [
            "10(x2 - x1^2)",
            "1 - x1",
            "sqrt(90)*(x4 - x3^2)",
            "1 - x3",
            "sqrt(10)*(x2 + x4 - 2)",
            "(x2 - x4)/sqrt(10)",
        ],
        [-3, -1, -3, -1],
        [0],
    ),
    "brown_dennis": (_each(20, _brown_dennis), [25, 5, -5, -1], [85822.2]),
    "extended_powell": ([r for k in (0, 4, 8) for r in _powell(k)], [3, -1, 0, 1] * 3, [0]),
    "penalty_2": (_penalty_2(10), [0.5] * 10, [2.93660e-4]),
    "trigonometric": (_trigonometric(10), [0.1] * 10, [0, 2.79506e-5]),
    "brown_almost_linear": (_almost_linear(10), [0.5] * 10, [0, 1]),
    "integral_equation": (*_integral(10), [0]),
    "broyden_banded": (_banded(10), [-1] * 10, [0]),
    "rank_one_with_zeros": (
        ["0*x1 + 0*x10 - 1", *_each(18, lambda i: f"{i}*{_RANK_ONE} - 1"), "-1"],
        [1] * 10,
        [(20**2 + 3 * 20 - 6) / (2 * (2 * 20 - 3))],
    ),
    "chebyquad": (_chebyquad(8), _each(8, lambda j: j / 9), [3.51687e-3]),
}

PROBLEMS = [
    {
        "name": name,
        "formula": " + ".join(f"({r})^2" for r in residuals),
        "start": start,
        "minima": minima,
    }
    for name, (residuals, start, minima) in _LEAST_SQUARES.items()
]

ROSENBROCK = "(1 - x)^2 + 100(y - x^2)^2"
BEALE = "(1.5 - x + x*y)^2 + (2.25 - x + x*y^2)^2 + (2.625 - x + x*y^3)^2"
HIMMELBLAU = "(x^2 + y - 11)^2 + (x + y^2 - 7)^2"
