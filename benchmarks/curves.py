"""`fit` against SciPy's `curve_fit`, from equal starts to equal accuracy, and from none."""

import itertools
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import sympy
from scipy import sparse
from scipy.optimize import curve_fit, least_squares
from timing import Table, once, seconds

import thalweg as tw

MODELS = {  # text, the same for SciPy, the truth and the start
    "decay": (
        "y ~ a*exp(-k*t) + c",
        lambda t, a, c, k: a * np.exp(-k * t) + c,
        (5, 1, 0.7),
        (3, 0, 1),
    ),
    "peak": (
        "y ~ a*exp(-(t - m)^2/(2s^2)) + c",
        lambda t, a, c, m, s: a * np.exp(-((t - m) ** 2) / (2 * s**2)) + c,
        (5, 1, 4, 0.8),
        (4, 0, 4.5, 1),
    ),
}


def from_a_start():
    table, random = Table("Fitting curves"), np.random.default_rng(0)
    for name, (text, function, truth, p0) in MODELS.items():
        start = dict(zip(function.__code__.co_varnames[1:], p0, strict=True))
        for work, groups, rows in [
            ("1,000,000 rows", 1, 10**6),
            ("5,000 fits of 40 rows", 5000, 40),
            ("50 rows", 1, 50),
        ]:
            t = np.linspace(0, 10, rows)
            ys = function(t, *truth) + random.normal(0, 0.1, (groups, rows))
            data = {
                "t": np.tile(t, groups),
                "y": ys.ravel(),
                "g": np.repeat(np.arange(groups), rows),
            }

            def ours(text=text, data=data, start=start, by="g" if groups > 1 else None):
                fit = tw.fit(text, data, start=start, by=by)
                return fit.params, fit.stderr

            def theirs(function=function, t=t, ys=ys, p0=p0):
                return [curve_fit(function, t, y, p0)[0] for y in ys]

            found = np.reshape([*ours()[0].values()], (len(p0), -1)).T
            np.testing.assert_allclose(found, theirs(), rtol=1e-4)
            table.row(f"{name}, {work}", seconds(ours), {"curve_fit": seconds(theirs, rounds=3)})


def functions():
    table, random = Table("NumPy functions as models"), np.random.default_rng(0)
    for name, (_, function, truth, p0) in MODELS.items():
        start = dict(zip(function.__code__.co_varnames[1:], p0, strict=True))
        for rows in (10**6, 50):
            t = np.linspace(0, 10, rows)
            data = {"t": t, "y": function(t, *truth) + random.normal(0, 0.1, rows)}

            def ours(function=function, data=data, start=start):
                fit = tw.fit(function, data, target="y", start=start)
                return fit.params, fit.stderr

            theirs = partial(curve_fit, function, t, data["y"], p0)
            np.testing.assert_allclose([*ours()[0].values()], theirs()[0], rtol=1e-4)
            table.row(f"{name}, {rows:,} rows", seconds(ours), {"curve_fit": seconds(theirs)})


def global_fits(groups=1000):
    """SciPy has the pattern of the Jacobian, or the Jacobian itself, and makes no errors."""
    table, random = Table("A global fit of 1,000 groups"), np.random.default_rng(0)
    for name, rows in itertools.product(MODELS, (20, 200)):
        text, function, truth, p0 = MODELS[name]
        names, g = function.__code__.co_varnames[1:], np.arange(groups).repeat(rows)
        own, t = len(names) - 1, np.tile(np.linspace(0, 10, rows), groups)  # the last is shared
        each = np.array(truth[:own])[:, None] * random.uniform(0.9, 1.1, (own, groups))
        y = function(t, *each[:, g], truth[-1]) + random.normal(0, 0.1, len(t))
        places = np.column_stack([*(g + k * groups for k in range(own)), 0 * g + own * groups])
        layout = places.ravel(), np.arange(0, places.size + 1, own + 1)
        formula = tw.Formula(text.partition("~")[2], ["t", *names])
        slopes = sympy.lambdify(
            formula.variables, [formula.diff(n).to_sympy() for n in names], cse=True
        )

        def residuals(θ, function=function, t=t, y=y, places=places):
            return function(t, *θ[places.T]) - y

        def jacobian(θ, slopes=slopes, t=t, places=places, layout=layout):
            columns = np.broadcast_arrays(*slopes(t, *θ[places.T]))
            return sparse.csr_array((np.column_stack(columns).ravel(), *layout))

        def ours(text=text, data={"t": t, "y": y, "g": g}, start=dict(zip(names, p0, strict=True))):  # noqa: B006, B008
            fits = tw.fit(text, data, start=start, by="g", shared=[*start][-1:])
            return fits.rss.sum(), fits.stderr

        θ0 = np.repeat(p0, [groups] * own + [1]).astype(float)
        modes = {
            "pattern": {"jac_sparsity": jacobian(θ0 + 0.1) != 0},
            "Jacobian": {"jac": jacobian},
        }
        mine = seconds(ours)
        for mode, options in modes.items():
            peers = {}
            for scale in (1.0, "jac"):
                theirs = partial(least_squares, residuals, θ0, x_scale=scale, **options)
                np.testing.assert_allclose(ours()[0], 2 * theirs().cost, rtol=1e-7)
                peers[f"least_squares, x_scale={scale}"] = seconds(theirs, rounds=2)
            table.row(f"{name}, {rows} rows each, given the {mode}", mine, peers)


def without_a_start(cases=100):
    """The tests' laboratory models, of up to 6 parameters, on 30 to 100,000 rows."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    import laboratory

    random, times = np.random.default_rng(), []
    while len(times) < cases:
        name, rows = random.choice(list(laboratory.MODELS)), int(10 ** random.uniform(1.5, 5))
        seed = random.integers(10**6)
        rows = max(rows, len(laboratory.drawn(name, seed)[1]["x"]))
        text, table, truth, rss = laboratory.drawn(name, seed, rows)
        if len(truth) > 6:
            continue
        expression = tw.Formula(text).to_sympy()
        symbols = {str(symbol): symbol for symbol in expression.free_symbols}
        function = sympy.lambdify([symbols[n] for n in ("x", *truth)], expression, "scipy")
        ours = partial(tw.fit, f"y ~ {text}", table)
        theirs = partial(
            curve_fit, function, table["x"], table["y"], [*truth.values()], maxfev=9999
        )
        first, fit = once(ours)
        assert fit.success, (name, seed, rows)
        assert fit.rss <= 1.001 * rss, (name, seed, rows)
        times.append((rows, first, *(seconds(f, rounds=2, budget=0.01) for f in (ours, theirs))))
    rows, first, ours, theirs = np.transpose(times)
    print("\n### No start, against `curve_fit` from the true values\n")
    print("| Rows | Cases | Our median | Over `curve_fit`'s, median | Slowest first call |")
    print("|---|---|---|---|---|")
    for low, high in [(0, 1000), (1000, 10_000), (10_000, 10**5), (0, 10**5)]:
        some = (low < rows) & (rows <= high)
        ratio, median = np.median((ours / theirs)[some]), np.median(ours[some])
        cells = f"{median * 1e3:.1f} ms | {ratio:.1f}× | {first[some].max() * 1e3:.0f} ms"
        print(f"| {low:,} to {high:,} | {some.sum()} | {cells} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    from_a_start()
    functions()
    global_fits()
    without_a_start()
