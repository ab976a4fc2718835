"""Real worker processes on loopback."""

import json
import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from samples import expected, plants

import thalweg as tw
from thalweg.fit.cluster import Cluster


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as connected:
        yield connected


def test_arrays_survive_a_killed_worker(client, monkeypatch):
    random = np.random.default_rng(0)
    x = random.standard_normal((20_000, 5)) * np.logspace(-2, 2, 5) + 3
    y = (x[:, 2] - 3 + random.logistic(size=len(x)) > 0).astype(int)
    passes, run = [], Cluster.map

    def killing(self, *arguments):
        passes.append(arguments)
        if len(passes) == 5:
            os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
        return run(self, *arguments)

    monkeypatch.setattr(Cluster, "map", killing)
    spread = da.from_array(x, (3000, 2))
    there, here = (
        tw.regress(spread, da.from_array(y, 7000), family="logistic"),
        tw.regress(x, y, family="logistic"),
    )
    assert len(passes) > 6
    assert there.params == pytest.approx(here.params, rel=1e-6)
    assert there.stderr == pytest.approx(here.stderr, rel=1e-6)
    np.testing.assert_allclose(there.predict(spread).compute(), here.predict(x), rtol=1e-6)


def test_frames_whose_partitions_see_different_levels(client):
    frame = plants(600).sort_values("soil")
    fit = tw.regress(dd.from_pandas(frame, 5, sort=False), "height")
    assert fit.params == pytest.approx(expected(frame), rel=1e-6)
    assert fit.dropped == 2


def test_curves(client):
    frame, model = plants(600), "height ~ a*`sun (h)`^b"
    there, here = tw.fit(model, dd.from_pandas(frame, 3)), tw.fit(model, frame)
    assert there.params == pytest.approx(here.params, rel=1e-7)


def test_the_scheduler_option(client, tmp_path, thalweg_command):
    frame = plants(600)
    for part in range(3):
        frame[part::3].to_csv(tmp_path / f"part{part}.csv", index=False)
    address = client.scheduler.address
    status, out, _ = thalweg_command(
        "regress", tmp_path / "*.csv", "--target", "height", "--scheduler", address, "--json"
    )
    assert status == 0
    assert json.loads(out)["params"] == pytest.approx(expected(frame), rel=1e-6)
