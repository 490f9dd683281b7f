"""Likelihood grids."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.scipy.stats
import numpy as np

import likeliest as lk
from harness import Case, Contender, best_time

jax.config.update("jax_enable_x64", True)


def jitted(logpdf: Callable, x: np.ndarray, locs: np.ndarray, scales: np.ndarray) -> Contender:
    """The faster of two forms: a row of cells at a time, and one broadcast expression."""

    def grid(x: jax.Array, locs: jax.Array, scales: jax.Array) -> jax.Array:
        return jax.lax.map(lambda loc: logpdf(x, loc=loc, scale=scales[:, None]).sum(axis=1), locs)

    def whole(x: jax.Array, locs: jax.Array, scales: jax.Array) -> jax.Array:
        return logpdf(x, loc=locs[:, None, None], scale=scales[:, None]).sum(axis=2)

    arguments = [jax.numpy.asarray(array) for array in (x, locs, scales)]
    runs = [lambda f=f: f(*arguments).block_until_ready() for f in map(jax.jit, (grid, whole))]
    for run in runs:
        run()
    return Contender(min(runs, key=lambda run: best_time(run, 0)[0]))


def cases() -> Iterator[Case]:
    rng, stats = np.random.default_rng(1), jax.scipy.stats
    for name, model, logpdf, cells, rows, target in [
        ("Cauchy", lk.Cauchy(), stats.cauchy.logpdf, (200, 200), 10**4, 10),
        ("t(4)", lk.StudentT(4), partial(stats.t.logpdf, df=4.0), (200, 200), 10**4, 10),
        ("Normal", lk.Normal(), stats.norm.logpdf, (200, 200), 10**4, 200),
        ("Cauchy", lk.Cauchy(), stats.cauchy.logpdf, (37, 53), 70001, 10),
        ("Logistic", lk.Logistic(), stats.logistic.logpdf, (61, 47), 5003, 2),
    ]:
        x, locs, scales = rng.standard_t(4, rows), np.linspace(-1, 1, cells[0]), np.linspace(0.3, 3, cells[1])
        axes = dict(zip(("mu", "sigma") if name == "Normal" else ("loc", "scale"), (locs, scales)))
        ours = Contender(partial(lk.grid, model, x, axes), lambda grid: grid.loglik)
        yield Case(
            f"grid, {name}, {cells[0]} × {cells[1]} cells × {rows} rows",
            "JAX",
            target,
            ours,
            jitted(logpdf, x, locs, scales),
        )
