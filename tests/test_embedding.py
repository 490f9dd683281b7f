"""Grouped, regression, classifier and chunked fits inside a host program: its threads, forks and signals."""

import os
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import likeliest as lk
from test_threads import run_python

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200_003, 3))
Y = X @ [1, -1, 0.5] + RNG.logistic(size=len(X))
KEYS = RNG.integers(2000, size=len(X))
CHUNKS = lk.Chunks(np.array_split(Y, 2))
SAVED = lk.fit(lk.Bernoulli(lk.Linear()), Y > 0, data=X)

JOBS = {
    "groups": lambda: lk.fit_groups(lk.Logistic(), Y, by=KEYS).params["scale"].tobytes(),
    "learned": lambda: lk.fit_groups(lk.Bernoulli(lk.Beta()), Y > KEYS % 2, by=KEYS).priors["p"].to_json(),
    "regression": lambda: lk.fit(lk.Bernoulli(lk.Linear()), Y > 0, data=X).to_json(),
    "classifier": lambda: lk.fit_classifier(lk.MultivariateNormal(), X, Y > 0).predict_proba(X).tobytes(),
    "chunks": lambda: lk.fit(lk.StudentT(), CHUNKS).to_json(),
    "summary": lambda: lk.Summary(lk.MultivariateNormal()).update(X).fit().to_json(),
    "loading": lambda: lk.from_json(SAVED.to_json()).predict(X).mean().tobytes(),
}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs fork, signals and /proc")


def run_job(name):
    return JOBS[name]()


def printed(code, **environment):
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    head = "import os, signal\nimport numpy as np\nimport likeliest as lk\n"
    result = run_python(head + textwrap.dedent(code), PYTHONPATH=path, **environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_many_threads_get_the_bits_of_one(threads):
    threads(1)
    alone = list(map(run_job, JOBS))
    threads(3)
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(run_job, [*JOBS] * 3))
    assert [name for name, got, wanted in zip([*JOBS] * 3, together, alone * 3) if got != wanted] == []


@on_linux
def test_forks_after_the_pool_was_used_and_while_it_is_busy():
    printed("""
        import multiprocessing, threading
        import joblib
        from test_embedding import JOBS, run_job

        lk.set_num_threads(3)
        before, done = list(map(run_job, JOBS)), threading.Event()
        assert len(os.listdir("/proc/self/task")) > 2

        def keep_busy():
            while not done.is_set():
                run_job("groups")

        threading.Thread(target=keep_busy, daemon=True).start()
        with multiprocessing.get_context("fork").Pool(2, signal.alarm, (50,), maxtasksperchild=1) as pool:
            assert pool.map_async(run_job, JOBS, 1).get(60) == before
        done.set()
        assert joblib.Parallel(2, "multiprocessing", timeout=60)(map(joblib.delayed(run_job), JOBS)) == before
    """)


@on_linux
def test_ctrl_c_ends_a_long_fit_and_leaves_the_library_usable():
    """Left alone, each call would run far beyond the alarm. The benchmarks measure the delay."""
    names = printed("""
        from test_embedding import JOBS, KEYS, X, Y

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        lk.set_num_threads(2)
        before, endless = JOBS["regression"](), {"tol": 0, "max_iter": 10**9}
        mixture = lk.Mixture(lk.StudentT(), k=6)
        wide, labels = np.random.default_rng(0).normal(size=(40_000, 200)), KEYS[:40_000] % 60
        calls = {
            "groups": lambda: lk.fit_groups(mixture, Y, by=KEYS % 4, **endless),
            "regression": lambda: lk.fit(lk.Categorical(lk.Linear()), labels, data=wide, **endless),
            "classifier": lambda: lk.fit_classifier(mixture, Y, KEYS % 2, **endless),
            "chunks": lambda: lk.fit(mixture, lk.Chunks([Y, Y]), **endless),
        }
        for name, call in calls.items():
            signal.setitimer(signal.ITIMER_REAL, 0.4)
            try:
                call()
            except KeyboardInterrupt:
                print(name)
            assert JOBS["regression"]() == before
    """)
    assert names == ["groups", "regression", "classifier", "chunks"]


def test_ctrl_c_inside_the_source_of_chunks_comes_through():
    passes = iter([True, False])

    def source():
        yield Y
        if not next(passes):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lk.fit(lk.StudentT(), lk.Chunks(source))
    assert run_job("regression") == SAVED.to_json()


@on_linux
@pytest.mark.parametrize(
    ("setup", "variable"),
    [
        ("", "1"),
        ("", "1,4"),
        ("os.environ['OMP_NUM_THREADS'] = '1'", ""),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", ""),
        ("import threadpoolctl; threadpoolctl.threadpool_limits(1)", ""),
        ("lk.set_num_threads(1)", "4"),
    ],
)
def test_each_limit_keeps_the_pool_from_starting(setup, variable):
    code = f"""
        {setup}
        count, before = lk.get_num_threads(), len(os.listdir("/proc/self/task"))
        lk.fit(lk.Logistic(), np.arange(10.0**6))
        print(count, len(os.listdir("/proc/self/task")) - before)
    """
    assert printed(code, OMP_NUM_THREADS=variable) == ["1", "0"]


def test_threadpoolctl_reports_limits_and_restores(threads):
    threads(3)
    with threadpool_limits(1):
        assert [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "likeliest"] == [1]
    with threadpool_limits(1, "blas"):
        assert lk.get_num_threads() == 3


@on_linux
def test_memory_stays_flat():
    (growth,) = printed("""
        import contextlib, gc

        x = np.random.default_rng(0).normal(size=(40, 2))
        y, keys = x @ [1, 2] + np.arange(40) % 3, np.arange(40) % 2
        text = lk.fit(lk.Normal(), y).to_json()

        def resident(rounds):
            for _ in range(rounds):
                lk.fit(lk.Logistic(), lk.Chunks([y]))
                lk.fit(lk.Normal(lk.Linear()), y, data=x).stderr
                lk.fit_groups(lk.Normal(), y, by=keys)
                lk.fit_classifier(lk.Normal(), y, keys).predict(y)
                lk.Summary(lk.Normal()).update(y).fit()
                lk.from_json(text)
                with contextlib.suppress(lk.DataError):
                    lk.fit(lk.Gamma(), y)
            gc.collect()
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        print(-resident(1000) + resident(600))
    """)
    assert int(growth) < 200_000
