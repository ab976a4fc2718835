"""`minimize` at its defaults, against SymPy and SciPy's L-BFGS-B."""

import json
import sys
from pathlib import Path

import numpy as np
import scipy.optimize
import sympy
from timing import Table, seconds

import thalweg as tw

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT.parent / "shared" / "reference" / "mgh.json"


def problems():
    if REFERENCE.exists():
        return json.loads(REFERENCE.read_text())
    sys.path.append(str(ROOT / "tests"))
    from problems import PROBLEMS

    return [p | {"formula": str(tw.Formula(p["formula"]).to_sympy())} for p in PROBLEMS]


def lambdified(text, names):
    sympy.core.cache.clear_cache()
    symbols = sympy.symbols(names, real=True)
    f = sympy.sympify(text, dict(zip(names, symbols, strict=True)))
    return sympy.lambdify([symbols], (f, [f.diff(s) for s in symbols]), "math", cse=True)


def with_scipy(function, x0, **options):
    return scipy.optimize.minimize(function, x0, jac=True, method="L-BFGS-B", options=options)


def formulas():
    fresh, again, solved = {}, {}, 0
    for problem in problems():
        text, x0, name = problem["formula"], problem["start"], problem["name"]
        formula = tw.Formula(text)
        function = lambdified(text, formula.variables)

        def solves(result, minima=problem["minima"]):
            return any(result.fun - m <= 1e-5 * abs(m) + 1e-10 for m in minima)

        assert solves(tw.minimize(formula, x0))
        solved += solves(with_scipy(function, x0))
        fresh[name] = (
            seconds(lambda: tw.minimize(text, x0), rounds=3),  # noqa: B023
            seconds(lambda: with_scipy(lambdified(text, formula.variables), x0), rounds=1),  # noqa: B023
        )
        again[name] = (
            seconds(lambda: tw.minimize(formula, x0)),  # noqa: B023
            seconds(lambda: with_scipy(function, x0)),  # noqa: B023
        )
    for title, times in (("Text to answer", fresh), ("A compiled formula again", again)):
        table = Table(title)
        for name, (mine, theirs) in times.items():
            table.row(name, mine, {"SymPy, L-BFGS-B": theirs})
        table.summary()
    print(
        f"SciPy, at its defaults, stops short on {len(fresh) - solved} of {len(fresh)}; we on none."
    )


def rosenbrock_pairs(x):
    a, b = x[::2], x[1::2]
    gap, g = b - a * a, np.empty_like(x)
    g[::2], g[1::2] = -400 * a * gap - 2 * (1 - a), 200 * gap
    return 100 * (gap @ gap) + (1 - a) @ (1 - a), g


def smoothing(n):
    """Denoising under a soft total-variation penalty: every variable is tied to its neighbours."""
    noisy = np.sin(np.arange(n) / 10) + np.random.default_rng(0).normal(0, 0.3, n)

    def function(x):
        misfit, jumps = x - noisy, np.diff(x)
        lengths = np.sqrt(jumps * jumps + 0.01)
        g, pull = misfit.copy(), jumps / lengths
        g[1:] += pull
        g[:-1] -= pull
        return misfit @ misfit / 2 + lengths.sum(), g

    return function


def functions():
    """SciPy runs until its gradient is as small as ours, or until it can get no farther."""
    table = Table("A NumPy objective with its gradient")
    for n in (100, 1_000_000):
        cases = {"Rosenbrock pairs": (rosenbrock_pairs, np.tile([-1.2, 1], n // 2))}
        cases["smoothing"] = (smoothing(n), np.zeros(n))
        for name, (function, x0) in cases.items():
            result = tw.minimize(function, x0, jac=True)
            assert result.success
            assert np.abs(result.jac).max() < 1e-4
            gtol = np.abs(result.jac).max()
            assert np.abs(with_scipy(function, x0, ftol=0, gtol=gtol).x - result.x).max() < 1e-5
            rounds = 5 if n < 1000 else 1
            mine = seconds(lambda: tw.minimize(function, x0, jac=True), rounds=rounds)  # noqa: B023
            theirs = seconds(lambda: with_scipy(function, x0, ftol=0, gtol=gtol), rounds=rounds)  # noqa: B023
            table.row(f"{name}, {n:,} variables", mine, {"L-BFGS-B": theirs})
    table.summary()


if __name__ == "__main__":
    formulas()
    functions()
