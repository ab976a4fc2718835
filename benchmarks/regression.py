"""`regress` on correlated, badly scaled, off-centre columns with a rare category."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from timing import Table, once, seconds

import thalweg as tw


def awkward(rows, width, *, logistic=False):
    random = np.random.default_rng(width)
    x = random.standard_normal((rows, width))
    for j in range(1, width):
        x[:, j] = 0.9 * x[:, j - 1] + np.sqrt(1 - 0.81) * x[:, j]
    x[:, -1] = random.random(rows) < 2e-4
    z = x @ (random.standard_normal(width) / np.sqrt(width))
    y = z + random.logistic(size=rows) > 0 if logistic else z + random.standard_normal(rows)
    x[:, :-1] += random.uniform(-5, 5, width - 1)
    x[:, :-1] *= 10 ** random.uniform(-2, 2, width - 1)
    return x, y.astype(float)


def timed(fit, expected=None):
    """The best of a few runs, once the coefficients are seen to be the expected ones."""
    duration, coefficients = once(fit)
    if expected is not None:
        np.testing.assert_allclose(
            coefficients, expected, rtol=1e-4, atol=1e-7 * np.abs(expected).max()
        )
    again = 0 if duration > 30 else 1 if duration > 1 else 5
    return min([duration, *(once(fit)[0] for _ in range(again))]), coefficients


def linear():
    rows = {}
    for *shape, order in [
        *[(2_000_000, 20, "C"), (1_000_000, 100, "C"), (200_000, 1000, "C")],
        *[(400_000, 30, "F"), (1_000_000, 100, "F"), (3_000_000, 5, "C"), (300_000, 300, "C")],
    ]:
        x, y = awkward(*shape)
        x, work = np.asarray(x, order=order), "{:,} × {:,}, {} order".format(*shape, order)
        ours, coef = timed(lambda: tw.regress(x, y).coef)  # noqa: B023
        ridge = timed(lambda: Ridge(alpha=0, solver="cholesky").fit(x, y).coef_, coef)[0]  # noqa: B023
        padded = np.column_stack([x, np.ones(len(x))])
        lstsq = timed(lambda: np.linalg.lstsq(padded, y, rcond=None)[0][:-1], coef)[0]  # noqa: B023
        rows[work] = ours, {"lstsq": lstsq, "Ridge, Cholesky": ridge}
    for peer in ("lstsq", "Ridge, Cholesky"):
        table = Table(f"Linear regression against {peer}")
        for work, (ours, peers) in rows.items():
            table.row(work, ours, {peer: peers[peer]})
        table.summary()


def levels():
    """The peer's dummies fill the memory beyond a few hundred levels."""
    import pandas as pd

    table, (x, y) = Table("400,000 rows of five numbers and a text column"), awkward(400_000, 30)
    frame, ridge = pd.DataFrame(x[:, :5], columns=list("abcde")), Ridge(alpha=0, solver="cholesky")
    for count in (40, 400, 3900, 4100, 40_000):
        frame["site"] = np.random.default_rng(0).choice([f"s{i:05}" for i in range(count)], len(x))
        ours, coef = timed(lambda: tw.regress(frame, y).coef[:5])

        def dummies():
            return ridge.fit(pd.get_dummies(frame, drop_first=True, dtype=float), y).coef_[:5]

        def demeaned():
            both = frame.assign(y=y).set_index("site")
            within = (both - both.groupby("site").transform("mean")).to_numpy()
            return np.linalg.lstsq(within[:, :5], within[:, 5])[0]

        peers = {"get_dummies, Ridge": dummies} if count <= 400 else {"pandas, demeaned": demeaned}
        table.row(f"{count:,} levels", ours, {n: timed(f, coef)[0] for n, f in peers.items()})


def logistic():
    from glum import GeneralizedLinearRegressor

    table = Table("Logistic regression")
    newton = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-8)
    glum = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-8)
    for shape in [(1_000_000, 20), (500_000, 100), (100_000, 500)]:
        x, y = awkward(*shape, logistic=True)
        ours, coef = timed(lambda: tw.regress(x, y, family="logistic").coef)  # noqa: B023
        peers = {
            name: timed(lambda: np.ravel(peer.fit(x, y).coef_), coef)[0]  # noqa: B023
            for name, peer in (("newton-cholesky", newton), ("glum", glum))
        }
        table.row("{:,} × {:,}".format(*shape), ours, peers)
    table.summary()


def sparse():
    """Twenty entries a row, in columns of unequal frequency and scale."""
    table = Table("Sparse, 1,000,000 × 50,000, l2 = 1")
    random = np.random.default_rng(0)
    rows, width = (10**6, 50_000)
    columns = (width * random.random(20 * rows) ** 2).astype(np.int32)
    values = random.standard_normal(20 * rows) * (10 ** random.uniform(-0.5, 0.5, width))[columns]
    x = scipy.sparse.csr_array((values, columns, np.arange(0, 20 * rows + 1, 20, dtype=np.int32)))
    x.sum_duplicates()
    z = x @ random.normal(0, 0.15, width)
    y, events = z + random.standard_normal(rows), z + random.logistic(size=rows) > 0

    def close(peer, coef):
        assert np.linalg.norm(peer - coef) < 1e-3 * np.linalg.norm(coef)

    ours, coef = timed(lambda: tw.regress(x, y, l2=1, intercept=False).coef)
    theirs, peer = timed(lambda: scipy.sparse.linalg.lsqr(x, y, damp=1, atol=1e-8, btol=1e-8)[0])
    close(peer, coef)
    table.row("linear", ours, {"lsqr": theirs})
    ours, coef = timed(lambda: tw.regress(x, events, l2=1, family="logistic").coef)
    theirs, peer = timed(
        lambda: LogisticRegression(tol=1e-9, max_iter=2000).fit(x, events).coef_[0]
    )
    close(peer, coef)
    table.row("logistic", ours, {"lbfgs": theirs})


WITH_PANDAS = """
import sys, pandas
from sklearn.linear_model import Ridge
frame = pandas.read_csv(sys.argv[1], engine=sys.argv[2])
y = frame.pop("y")
print(Ridge(alpha=0, solver="cholesky").fit(frame, y).coef_[0])
"""
WITH_THALWEG = "import sys, thalweg; print(thalweg.regress(sys.argv[1], 'y').coef[0])"


def small_and_large():
    import duckdb

    table, (x, y) = Table("Small arrays and a large file"), awkward(200, 6)
    x = x[:, :5].copy()
    np.testing.assert_allclose(tw.regress(x, y).coef, LinearRegression().fit(x, y).coef_)
    theirs = seconds(lambda: LinearRegression().fit(x, y))
    table.row("200 × 5", seconds(lambda: tw.regress(x, y)), {"LinearRegression": theirs})
    x, y = awkward(2_600_000, 20)
    columns = {f"x{j}": x[:, j].copy() for j in range(20)} | {"y": y}  # noqa: F841
    with tempfile.TemporaryDirectory() as folder:
        duckdb.sql("from columns").write_csv(path := str(Path(folder) / "large.csv"))

        def script(*arguments):
            return np.array(float(subprocess.check_output([sys.executable, "-c", *arguments])))

        ours, first = timed(lambda: script(WITH_THALWEG, path))
        peers = {
            f"pandas ({e}), Ridge": timed(lambda e=e: script(WITH_PANDAS, path, e), first)[0]
            for e in ("c", "pyarrow")
        }
        for name, theirs in peers.items():
            table.row(
                f"{Path(path).stat().st_size / 1e9:.1f} GB of CSV, whole process",
                ours,
                {name: theirs},
            )


def aligned_text():
    table, (x, y) = Table("Columns aligned by spaces"), awkward(2_000_000, 6)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "aligned.txt"
        np.savetxt(path, np.c_[x, y], "%13.5e", header="a b c d e f y")

        def with_numpy():
            data = np.loadtxt(path)
            return np.linalg.lstsq(np.c_[data[:, :-1], np.ones(len(data))], data[:, -1])[0][:-1]

        ours, coef = timed(lambda: tw.regress(path, "y").coef)
        np.testing.assert_allclose(with_numpy(), coef, rtol=1e-6)
        theirs = timed(lambda: np.loadtxt(path))[0]
        table.row(f"{path.stat().st_size / 1e6:.0f} MB, and the fit", ours, {"loadtxt": theirs})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = "linear", "levels", "logistic", "sparse", "small_and_large", "aligned_text"
    for part in sys.argv[1:] or parts:
        globals()[part]()
