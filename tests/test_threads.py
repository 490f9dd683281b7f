"""Results do not depend on threads, and the pool coexists with forks and with Python's own threads."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import likeliest as lk
from likeliest import _likeliest as core

RNG = np.random.default_rng(0)
X = RNG.standard_t(5, 600_011) + 6 * (RNG.random(600_011) < 0.3)
SOME, POSITIVE, COUNTS = X[:140_003], np.abs(X), RNG.poisson(np.abs(X))
POINTS = RNG.normal(size=(30_011, 4)) + 4 * RNG.integers(3, size=(30_011, 1))
HOLES = np.where(RNG.random(POINTS.shape) < 0.02, np.nan, POINTS)
AXES = {"loc": np.linspace(-1, 1, 41), "scale": np.linspace(0.5, 3, 23)}
TWO_NORMALS = lk.Mixture([lk.Normal(0, 1), lk.Normal(5, 2)], weights=[0.5, 0.5])


def fitted(model, x, **options):
    fit = lk.fit(model, x, **options)
    return np.concatenate([[fit.loglik], fit.trace, *map(np.ravel, fit.params.values())])


JOBS = {
    "logsumexp": lambda: lk.logsumexp(X),
    "logsumexp_signed": lambda: lk.logsumexp(X / 9, b=X[::-1], return_sign=True),
    "logsumexp_rows": lambda: lk.logsumexp(X[:600_000].reshape(-1, 12), axis=1),
    "logsumexp_columns": lambda: lk.logsumexp(X[:600_000].reshape(-1, 12), axis=0),
    "softmax": lambda: lk.softmax(X),
    "logpdf": lambda: lk.StudentT(4, 0, 1).logpdf(X),
    "fit_normal": lambda: fitted(lk.Normal(), X),
    "fit_gamma": lambda: fitted(lk.Gamma(), POSITIVE, weights=COUNTS),
    "fit_laplace": lambda: fitted(lk.Laplace(), X),
    "fit_counts": lambda: fitted(lk.NegativeBinomial(), COUNTS, weights=POSITIVE),
    "fit_student": lambda: fitted(lk.StudentT(), SOME),
    "fit_censored": lambda: fitted(lk.Weibull(), lk.Censored.right(np.abs(SOME), censored=SOME < 0)),
    "grid_products": lambda: lk.grid(lk.Cauchy(), X[:20_000], AXES).posterior,
    "grid_sums": lambda: lk.grid(lk.Logistic(), X[:2_000], AXES).loglik,
    "grid_one_cell": lambda: lk.grid(lk.Cauchy(), X, {"loc": [0], "scale": [1]}).loglik,
    "em_step": lambda: lk.em_step(lk.Mixture(lk.Normal(), k=2), X, TWO_NORMALS)[0].weights,
    "fit_mixture": lambda: fitted(lk.Mixture(lk.Normal(), k=2), SOME),
    "fit_mixture_of_vectors": lambda: fitted(lk.Mixture(lk.MultivariateNormal(), k=3), POINTS),
    "fit_mixture_with_holes": lambda: fitted(
        lk.Mixture(lk.MultivariateNormal(), k=3), HOLES, nan_policy="omit", n_starts=2
    ),
}


def bits(name):
    return np.asarray(JOBS[name]()).tobytes()


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)


@pytest.mark.usefixtures("simd")
@pytest.mark.parametrize("name", JOBS)
def test_the_same_bits_on_any_number_of_threads(name, threads):
    results = set()
    for count in (1, 2, 5):
        threads(count)
        assert lk.get_num_threads() == count
        results.add(bits(name))
    assert len(results) == 1


def test_python_threads_share_the_pool_and_get_their_own_results(threads):
    threads(3)
    alone = [bits(name) for name in JOBS]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(bits, [*JOBS] * 2))
    assert [name for name, got, wanted in zip([*JOBS] * 2, together, alone * 2) if got != wanted] == []


@pytest.mark.parametrize(
    ("job", "function"),
    [
        ("logsumexp", "logsumexp"),
        ("logsumexp_rows", "logsumexp"),
        ("softmax", "softmax"),
        ("fit_student", "fit"),
        ("grid_products", "grid"),
        ("em_step", "em_step"),
        ("fit_mixture", "fit"),
    ],
)
def test_the_gil_is_released(job, function, threads):
    """With forced switches off, a watcher can see a native call in progress only if that call lets go."""
    threads(1)
    running, seen, done = [None], set(), threading.Event()

    def note_native_call(frame, event, called):
        running[0] = called.__name__ if event == "c_call" else None

    def watch():
        while not done.is_set():
            seen.add(running[0])
            time.sleep(1e-4)

    watcher, interval, profile = threading.Thread(target=watch), sys.getswitchinterval(), sys.getprofile()
    sys.setswitchinterval(1000)
    watcher.start()
    sys.setprofile(note_native_call)
    try:
        for _ in range(500):
            JOBS[job]()
            if function in seen:
                break
    finally:
        sys.setprofile(profile)
        done.set()
        watcher.join()
        sys.setswitchinterval(interval)
    assert function in seen


FORK = """
import os, signal
import numpy as np
import likeliest as lk

lk.set_num_threads(3)
x = np.random.default_rng(0).standard_t(4, 600_000)
work = lambda: (lk.logsumexp(x), lk.fit(lk.Logistic(), x).loglik)
before = work()
for generation in range(2):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        break
    signal.alarm(50)  # A child that deadlocks must not outlive the test.
    assert work() == before
assert work() == before
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_a_child_and_a_grandchild_can_work_after_the_pool_was_used():
    result = run_python(FORK)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("level", core.simd_levels()[1])
def test_the_environment_caps_the_instruction_set_and_the_threads(level):
    result = run_python(
        "import likeliest; likeliest.show_config()", LIKELIEST_SIMD=level, OMP_NUM_THREADS="1"
    )
    assert f"SIMD: {level} " in result.stdout, result.stderr
    assert "threads: 1\n" in result.stdout


def test_an_unknown_instruction_set_is_refused():
    result = run_python("import likeliest", LIKELIEST_SIMD="mmx")
    assert result.returncode != 0
    assert "LIKELIEST_SIMD is 'mmx'" in result.stderr


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", 10**9])
def test_an_impossible_number_of_threads_is_refused(count, threads):
    with pytest.raises(lk.DataError, match="n is"):
        threads(count)
