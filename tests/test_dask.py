"""Dask collections on a cluster of worker processes."""

import os
import pickle
import signal
import threading

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import likeliest as lk
from chunking import assert_same
from likeliest.inputs.chunks import Stream

RNG = np.random.default_rng(0)
X = np.sort(RNG.standard_t(4, 150_000) + 9 * (RNG.random(150_000) < 0.3))
POINTS = RNG.normal(size=(6000, 3)) + 6 * RNG.integers(2, size=(6000, 1))
FRAME = pd.DataFrame(POINTS, columns=list("abc")).assign(
    site=["north", "south"] * 2980 + ["east"] * 40, sold=RNG.poisson(3, 6000), days=RNG.uniform(1, 2, 6000)
)
MIXTURE = lk.Mixture(lk.StudentT(df=4), k=2)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize(
    ("model", "x"),
    [(lk.Normal(), X), (MIXTURE, X), (lk.Logistic(), X), (lk.Mixture(lk.MultivariateNormal(), k=2), POINTS)],
    ids=["summary", "mixture", "family", "vectors"],
)
def test_arrays_whose_blocks_do_not_line_up(model, x):
    weights = np.arange(len(x)) % 3
    rows = da.from_array(x, ((0, 1000, len(x) - 1000), 2)[: x.ndim])
    fit = lk.fit(model, rows, weights=da.from_array(weights, len(x) // 2))
    assert_same(fit, lk.fit(model, x, weights=weights))


@pytest.mark.usefixtures("client")
def test_frames_with_an_empty_partition():
    frame = dd.from_pandas(FRAME, npartitions=3)
    frame, whole = frame.map_partitions(lambda part: part[part.index >= 2000]), FRAME[2000:]
    for model in (lk.Poisson(exposure="days"), lk.Poisson(lk.Linear(["a", "site"]))):
        assert_same(lk.fit(model, "sold", data=frame), lk.fit(model, "sold", data=whole))
    assert_same(lk.fit(lk.Gamma(), frame["days"]), lk.fit(lk.Gamma(), whole["days"]))
    assert_same(lk.fit(lk.Gamma(), frame["days"].to_dask_array()), lk.fit(lk.Gamma(), whole["days"]))
    model, axes = lk.MultivariateNormal(), {"rate": [2, 3, 4]}
    ours, theirs = (lk.fit_classifier(model, data[["a", "b"]], data["site"]) for data in (frame, whole))
    np.testing.assert_allclose(ours.predict_proba(FRAME), theirs.predict_proba(FRAME), rtol=1e-9)
    ours, theirs = (lk.grid(lk.Poisson(), data["sold"], axes) for data in (frame, whole))
    np.testing.assert_allclose(ours.loglik, theirs.loglik, rtol=1e-12)


@pytest.mark.usefixtures("client")
def test_refusals():
    x = da.from_array(X, 50_000)
    with pytest.raises(lk.DataError, match=r"in chunk \d, x\[\d+\] is -"):
        lk.fit(lk.Gamma(), x)
    with pytest.raises(lk.DataError, match="same number of rows"):
        lk.fit(lk.Normal(), x, weights=x[1:])
    with pytest.raises(lk.DataError, match="all be Dask"):
        lk.fit(lk.Normal(), x, weights=lk.Chunks([X]))


def test_a_task_keeps_to_one_thread_of_a_worker(client):
    def native_threads(*_):
        return psutil.Process().num_threads() - threading.active_count()

    def started(*_):
        before = native_threads()
        lk.logsumexp(np.zeros(10**6))
        return native_threads() - before

    client.run(lk.set_num_threads, 9)
    assert list(Stream.of(da.from_array(X, 40_000), None, None, "raise").map(started)) == [0] * 4
    assert min(client.run(started).values()) > 0


def test_only_a_bounded_sample_and_summaries_travel(client, monkeypatch):
    sizes, compute = [], dask.compute

    def measured(*tasks):
        results = compute(*tasks)
        sizes.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(dask, "compute", measured)
    lk.fit(lk.Logistic(), da.random.default_rng(0).normal(size=2 * 10**6, chunks=500_000).persist())
    assert sizes[0] < 4e6
    assert max(sizes[1:]) < 2000


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_the_local_schedulers_give_the_clusters_bits(client, scheduler):
    x = da.from_array(X, 40_000)
    with dask.config.set(scheduler=scheduler):
        local = lk.fit(lk.Logistic(), x)
    assert local.params == lk.fit(lk.Logistic(), x).params


def test_a_worker_that_dies_mid_fit_changes_nothing(client, monkeypatch):
    x = da.from_array(X, 30_000).map_blocks(lambda block: block + 1).persist()
    expected, passes = lk.fit(MIXTURE, x).to_json(), []
    # This cluster's own worker, which holds some of the blocks.
    holder = next(workers[0] for workers in client.who_has(x).values())
    victim = client.run(os.getpid, workers=[holder])[holder]

    def compute_and_kill(*tasks):
        passes.append(client.compute(list(tasks)))
        if len(passes) == 2:
            os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
        return client.gather(passes[-1])

    monkeypatch.setattr(dask, "compute", compute_and_kill)
    assert lk.fit(MIXTURE, x).to_json() == expected
    assert len(passes) > 2
    assert victim not in client.run(os.getpid).values()
