"""The options and accessories around the main jobs, each beside its usual peer."""

import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.optimize
import statsmodels.api as sm
import sympy
import torch
from regression import awkward
from sklearn import linear_model
from timing import Table, seconds, shown

import thalweg as tw
import thalweg.sklearn


def race(table, work, ours, peer, theirs, rtol=1e-5):
    np.testing.assert_allclose(ours(), theirs(), rtol=rtol, atol=rtol * 1e-2)
    table.row(work, seconds(ours, rounds=3), {peer: seconds(theirs, rounds=3)})


def formulas(table):
    f = tw.Formula("exp(-x^2/3)*cos(2y) + (x - y)^2/10 + log(1 + z^2)")
    expression = f.to_sympy()
    symbols = sorted(expression.free_symbols, key=str)
    value = sympy.lambdify(symbols, expression, cse=True)
    slopes = sympy.lambdify(symbols, [expression.diff(s) for s in symbols], cse=True)
    hessian = sympy.lambdify(symbols, sympy.hessian(expression, symbols), cse=True)
    point = {"x": 0.3, "y": 0.4, "z": 0.5}
    many = dict(zip("xyz", np.random.default_rng(0).normal(size=(3, 10**6)), strict=True))
    for work, ours, theirs in [
        ("Formula at a point", lambda: f(**point), lambda: value(**point)),
        ("Formula on 1,000,000 points", lambda: f(**many), lambda: value(**many)),
        ("Gradient on 1,000,000 points", lambda: f.gradient(**many), lambda: slopes(**many)),
        ("Hessian at a point", lambda: f.hessian(**point), lambda: hessian(**point)),
    ]:
        race(table, work, ours, "lambdify", theirs)


def solving(table):
    f = tw.Formula(" + ".join(f"(1 - x{i})^2 + 30(x{i + 1} - x{i}^2)^2" for i in range(7)))
    expression, start, box = f.to_sympy(), np.full(8, 0.1), [(-2, 0.8)] * 8
    symbols = sorted(expression.free_symbols, key=str)
    both = sympy.lambdify([symbols], (expression, [expression.diff(s) for s in symbols]), cse=True)

    def with_scipy(method="L-BFGS-B", **more):
        tight = {"ftol": 0, "gtol": 1e-8} if method == "L-BFGS-B" else {}
        return scipy.optimize.minimize(
            both, start, jac=True, method=method, options=tight, **more
        ).x

    def on_dict(x):
        value, slopes = both(np.concatenate([x["a"], x["b"]]))
        return value, {"a": np.array(slopes[:4]), "b": np.array(slopes[4:])}

    def with_dict():
        found = tw.minimize(on_dict, {"a": start[:4], "b": start[4:]}, jac=True).x
        return np.concatenate([found["a"], found["b"]])

    for work, ours, theirs in [
        (
            "`record=True`",
            lambda: tw.minimize(f, start, record=True).x,
            lambda: with_scipy(callback=[].append),
        ),
        ("Bounds", lambda: tw.minimize(f, start, bounds=box).x, lambda: with_scipy(bounds=box)),
        ("A function of a dict", with_dict, with_scipy),
        ("`scipy_method`", lambda: with_scipy(tw.scipy_method()), with_scipy),
    ]:
        race(table, work, ours, "L-BFGS-B", theirs)


def fitting(table):
    x, y = awkward(400_000, 30)
    ridge = linear_model.Ridge(alpha=0, solver="cholesky")
    fortran, single = np.asfortranarray(x), x.astype(np.float32)
    frame = pd.DataFrame(x[:, :5], columns=list("abcde"))
    frame["site"] = np.random.default_rng(0).choice([f"s{i:02}" for i in range(40)], len(x))
    labelled, events = frame.assign(y=y), y > 0
    fit, fitted = tw.regress(x, y), linear_model.LinearRegression().fit(x, y)
    newton = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-8)
    for work, ours, peer, theirs in [
        (
            "Fortran order, 400,000 × 30",
            lambda: tw.regress(fortran, y).coef,
            "Ridge",
            lambda: ridge.fit(fortran, y).coef_,
        ),
        (
            "float32",
            lambda: tw.regress(single, y).coef,
            "Ridge in float64",
            lambda: ridge.fit(single.astype(float), y).coef_,
        ),
        (
            "A text column of 40 levels",
            lambda: tw.regress(labelled, "y").coef,
            "get_dummies, Ridge",
            lambda: ridge.fit(pd.get_dummies(frame, drop_first=True, dtype=float), y).coef_,
        ),
        ("`predict`", lambda: fit.predict(x), "scikit-learn", lambda: fitted.predict(x)),
        (
            "A fit with standard errors",
            lambda: list(tw.regress(x, y).stderr.values()),
            "statsmodels",
            lambda: sm.OLS(y, sm.add_constant(x, prepend=False)).fit().bse,
        ),
        (
            "`sklearn.LinearRegression`",
            lambda: thalweg.sklearn.LinearRegression().fit(x, y).coef_,
            "Ridge",
            lambda: ridge.fit(x, y).coef_,
        ),
        (
            "`sklearn.LogisticRegression`",
            lambda: thalweg.sklearn.LogisticRegression().fit(x, events).coef_,
            "newton-cholesky",
            lambda: newton.fit(x, events).coef_,
        ),
    ]:
        race(table, work, ours, peer, theirs, rtol=1e-4)


def checkpoints(table):
    arrays = {f"w{i}": np.ones((500, 400), np.float32) for i in range(50)}
    tensors = [torch.ones(500, 400, requires_grad=True) for _ in arrays]
    ours, theirs = tw.Adam(), torch.optim.Adam(tensors)
    ours.update(arrays, {name: a.copy() for name, a in arrays.items()})
    sum(t.sum() for t in tensors).backward()
    theirs.step()
    with tempfile.TemporaryDirectory() as folder:
        path, other = Path(folder) / "run.npz", Path(folder) / "run.pt"

        def with_thalweg():
            ours.save(path)
            return tw.load(path)

        def with_torch():
            torch.save(theirs.state_dict(), other)
            theirs.load_state_dict(torch.load(other))

        def bare():
            with (Path(folder) / "bare").open("wb") as stream:
                stream.write(contents)
                stream.flush()
                os.fsync(stream.fileno())

        np.testing.assert_equal(with_thalweg().state_dict(), ours.state_dict())
        table.row("Save and load 80 MB", seconds(with_thalweg), {"torch.save": seconds(with_torch)})
        contents = path.read_bytes()  # torch.save does not flush, so this is the least that we owe
        print(f"| A bare write and flush of as many bytes | | | {shown(seconds(bare))} | |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = Table("Side roads")
    for part in (formulas, solving, fitting, checkpoints):
        part(results)
    results.summary()
