"""The cost of chunks and of Dask, and how the library behaves inside a host program."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import likeliest as lk
from harness import best_time, duration

Rows = Iterator[tuple[str, str, str]]

CHUNK, CHUNKS = 10**6, 4
START = lk.Mixture([lk.Normal(mu, 1) for mu in (-1, 0, 4)], weights=np.full(3, 1 / 3))


def cpu_time(run: Callable[[], Any]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def passes() -> Rows:
    """The pass is one evaluation of the log-likelihood, the cheapest kind. The chunks are in memory, so to
    read them is to load each cell once."""
    rng = np.random.default_rng(0)
    data = rng.normal(size=(CHUNKS * CHUNK, 10))
    heavy = np.sort(rng.standard_t(4, len(data)))
    mixed = np.sort(data[:, 0] + 5 * rng.integers(3, size=len(data)))
    flags = (data @ np.linspace(-1, 1, 10) > rng.logistic(size=len(data))).astype(float)
    for name, model, x, predictors in [
        ("StudentT", lk.StudentT(), heavy, None),
        ("mixture of 3 Normals", lk.Mixture(lk.Normal(), k=3), mixed, None),
        ("logistic regression, p=10", lk.Bernoulli(lk.Linear()), flags, data),
    ]:
        starts: list[None] = []

        def source(x: np.ndarray = x, starts: list[None] = starts) -> Iterator[np.ndarray]:
            starts.append(None)
            yield from np.split(x, CHUNKS)

        chunks = None if predictors is None else lk.Chunks(np.split(predictors, CHUNKS))
        calls = [
            partial(lk.fit, model, x, data=predictors),
            partial(lk.fit, model, lk.Chunks(source), data=chunks),
        ]
        whole, chunked = (call() for call in calls)
        assert abs(whole.loglik - chunked.loglik) < 1e-3
        yield f"Passes over sorted chunks: {name}", str(len(starts)), "few"
        runs = [partial(fit._evaluate, fit._estimates) for fit in (whole, chunked)]
        runs.append(lambda x=x, predictors=predictors: (x.max(), predictors is None or predictors.max()))
        times = np.min([list(map(cpu_time, runs)) for _ in range(7)], axis=0)
        yield (
            f"A pass over chunks of 1e6 rows, over one in memory: {name}",
            f"{times[1] / times[0]:.2f}×",
            f"at most 1.2×, plus {times[2] / times[0]:.2f}× to read",
        )
        times = np.min([list(map(cpu_time, calls)) for _ in range(3)], axis=0)
        yield f"The whole fit in chunks, over that in memory: {name}", f"{times[1] / times[0]:.2f}×", ""


def dask_overhead() -> Rows:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        for partitions in (2, 32):
            x = da.random.default_rng(0).standard_t(4, 100 * partitions, chunks=100).persist()
            wait(x)
            fit = lk.fit(lk.StudentT(), x)
            seconds = best_time(partial(fit._evaluate, fit._estimates), 1.5)[0]
            yield (
                f"Dask's overhead for each pass, {partitions} partitions on two workers",
                duration(seconds),
                "",
            )


def python_threads() -> Rows:
    x = np.random.default_rng(0).standard_t(4, (16, 200_000))
    times = []
    for count in (1, 2):
        with ThreadPoolExecutor(count) as pool:
            times.append(best_time(lambda: list(pool.map(partial(lk.fit, lk.StudentT()), x)), 1)[0])
    yield "Two Python threads over one: StudentT fits, n=2e5", f"{times[0] / times[1]:.2f}×", "near 2×"


def interrupts() -> Rows:
    rng = np.random.default_rng(0)
    x, wide, keys = (
        rng.normal(size=4 * 10**6),
        rng.normal(size=(10**5, 200)),
        rng.integers(60, size=4 * 10**6),
    )
    mixture, endless = lk.Mixture(lk.StudentT(), k=6), {"tol": 0, "max_iter": 10**9}
    calls = {
        "mixture": lambda: lk.fit(mixture, x, **endless),
        "groups": lambda: lk.fit_groups(mixture, x, by=keys, **endless),
        "regression": lambda: lk.fit(lk.Categorical(lk.Linear()), keys[: len(wide)], data=wide, **endless),
        "classifier": lambda: lk.fit_classifier(mixture, x, keys % 2, **endless),
        "chunks": lambda: lk.fit(mixture, lk.Chunks(np.split(x, 4)), **endless),
    }
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    for name, call in calls.items():
        delays = []
        for wait in (0.05, 0.3, 0.9):
            sent = time.perf_counter() + wait
            signal.setitimer(signal.ITIMER_REAL, wait)
            try:
                call()
                raise SystemExit(f"the fit of {name} ended before it could be interrupted")
            except KeyboardInterrupt:
                delays.append(time.perf_counter() - sent)
        yield f"Longest delay after Ctrl-C: {name}", duration(max(delays)), "at most 0.2 s"
    signal.signal(signal.SIGALRM, handler)


def memory() -> Rows:
    x, dist = np.random.default_rng(0).gamma(2, size=20), lk.Gamma(2, rate=1)

    def resident(rounds: int) -> int:
        for _ in range(rounds):
            lk.fit(lk.Gamma(), x), lk.logsumexp(x), dist.logpdf(x), START.responsibilities(x)
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = resident(10_000)
    yield "Growth of memory over a million calls", f"{(resident(250_000) - before) / 1e6:.2f} MB", "none"


def rows() -> Rows:
    yield "Measure", "Result", "Target"
    threads = lk.get_num_threads()
    lk.set_num_threads(1)
    yield from passes()
    yield from python_threads()
    lk.set_num_threads(threads)
    yield from dask_overhead()
    if sys.platform == "linux":
        yield from interrupts()
        yield from memory()


if __name__ == "__main__":
    for row in rows():
        print(*row, sep=" | ", flush=True)
