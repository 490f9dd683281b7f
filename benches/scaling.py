"""Import time, memory, and how time grows with rows and falls with threads."""

import compileall
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

import likeliest as lk
from harness import best_time
from workloads.gaussian_mixtures import clusters, model_and_start

IMPORT = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"
MEMORY = """
import re, numpy as np, likeliest as lk
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
rng = np.random.default_rng(0)
x = rng.normal(size=(10**6, 2))
for j in range(5):
    x[j::5] += 8 * rng.normal(size=2)
wide, w = rng.normal(size=(10**6, 8)), rng.uniform(-1, 9, 10**6)
w.clip(0, out=w)
before = peak()
{}
print((peak() - before) / 1024)
"""


def measured(code: str) -> float:
    return float(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)


def rows() -> Iterator[tuple[str, str, str]]:
    yield "Measure", "Result", "Target"
    # An installed wheel has its bytecode; a checkout may not.
    compileall.compile_dir(lk.__path__[0], quiet=1)
    times = np.min(
        [[measured(IMPORT.format(name)) for name in ("likeliest", "numpy")] for _ in range(15)], axis=0
    )
    yield "`import likeliest` over `import numpy`", f"{times[0] / times[1]:.2f}×", "at most 1.5×"
    for name, code in [
        ("Gaussian mixture, n=1e6, d=2, k=5", "lk.fit(lk.Mixture(lk.MultivariateNormal(), k=5), x)"),
        ("StudentT mixture, n=1e6, k=5", "lk.fit(lk.Mixture(lk.StudentT(df=5), k=5), x[:, 0], n_starts=4)"),
        ("StudentT, n=1e6", "lk.fit(lk.StudentT(), x[:, 0])"),
        (
            "MultivariateNormal, n=1e6, d=8, some weights zero",
            "lk.fit(lk.MultivariateNormal(), wide, weights=w)",
        ),
    ] * (sys.platform == "linux"):
        yield f"Extra memory of a fit: {name}", f"{measured(MEMORY.format(code)):.0f} MB", "at most 40 MB"

    x, centres = clusters(10**7, 2, 5)
    model, start = model_and_start(centres, "full")
    heavy = np.random.default_rng(0).standard_t(4, 10**7)
    axes = {"loc": np.linspace(-1, 1, 40), "scale": np.linspace(0.5, 2, 40)}
    threads = lk.get_num_threads()
    for name, call in [
        ("EM iteration", lambda n: lk.em_step(model, x[:n], start)),
        ("StudentT fit", lambda n: lk.fit(lk.StudentT(), heavy[:n])),
        ("Cauchy grid", lambda n: lk.grid(lk.Cauchy(), heavy[: n // 10], axes)),
    ]:
        small, large = (best_time(partial(call, n), 0.5)[0] for n in (10**6, 10**7))
        yield f"Ten times the rows: {name}", f"{large / small:.1f}× the time", "at most about 12×"
        lk.set_num_threads(1)
        yield (
            f"{threads} threads over one: {name}",
            f"{best_time(partial(call, 10**7), 0.5)[0] / large:.2f}×",
            "at least 1.7× for two",
        )
        lk.set_num_threads(threads)
