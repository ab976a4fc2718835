"""`fit` against SciPy's `curve_fit`, from equal starts to equal accuracy."""

import numpy as np
from scipy.optimize import curve_fit
from timing import Table, seconds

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


def main():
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


if __name__ == "__main__":
    main()
