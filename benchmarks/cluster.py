"""`regress` on Dask arrays that workers hold, against Dask's own `lstsq` and dask-glm."""

import warnings
from functools import partial

import dask.array as da
import dask_glm.algorithms
import numpy as np
import scipy.optimize
from dask_glm.algorithms import lbfgs, newton
from dask_glm.families import Logistic
from distributed import Client, LocalCluster, wait
from regression import awkward, timed
from timing import Table

import thalweg as tw

PARTITIONS = 8


def _without_iprint(*args, iprint, **options):
    """dask-glm still passes this option, which SciPy has dropped."""
    return scipy.optimize.fmin_l_bfgs_b(*args, **options)


dask_glm.algorithms.fmin_l_bfgs_b = _without_iprint


def held(client, array):
    chunks = (len(array) // PARTITIONS, *array.shape[1:])
    wait(kept := client.persist(da.from_array(array, chunks, name=False)))
    return kept


def compare(client):
    """dask-glm needs standardised columns to converge, and is given them."""
    table = Table("On a Dask cluster of two workers")
    for rows, width in [(100_000, 10), (2_000_000, 20), (400_000, 100)]:
        for family in ("linear", "logistic"):
            x, y = awkward(rows, width, logistic=family == "logistic")
            x = (x - x.mean(axis=0))[:, :-1] / x.std(axis=0)[:-1]
            padded, x, y = (held(client, a) for a in (np.column_stack([x, np.ones(rows)]), x, y))
            ours, coef = timed(lambda x=x, y=y, family=family: tw.regress(x, y, family=family).coef)
            if family == "linear":
                solvers = {"dask.array's lstsq": lambda x, y: da.linalg.lstsq(x, y)[0].compute()}
            else:
                solvers = {
                    "dask-glm, newton": lambda x, y: newton(x, y, family=Logistic, tol=1e-6),
                    "dask-glm, lbfgs": lambda x, y: lbfgs(x, y, family=Logistic, max_iter=1000),
                }
            peers = {}
            for name, solve in solvers.items():  # lbfgs stops short, and is let off with that
                peers[name], found = timed(partial(solve, padded, y))
                np.testing.assert_allclose(found[:-1], coef, atol=2e-3 if "lbfgs" in name else 1e-6)
            table.row(f"{family}, {rows:,} × {width - 1}", ours, peers)
    table.summary()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as connected:
        compare(connected)
