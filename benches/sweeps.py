"""Our own times over many variants of a call, to show that none falls off a cliff."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import likeliest as lk
from harness import best_time, duration
from workloads.fits import CONTINUOUS, DISCRETE
from workloads.gaussian_mixtures import clusters, model_and_start


def variants() -> Iterator[tuple[str, ...]]:
    """The prior is on the first estimated parameter, and the top fifth of the rows are censored."""
    yield "Family: time at n=100, n=1e6", "Plain", "Prior", "Weights", "Censored"
    pairs = [(truth, type(truth)()) for truth, *_ in CONTINUOUS] + [
        (truth, model) for truth, model, *_ in DISCRETE
    ]
    for truth, model in pairs:
        known = {"n": truth.params["n"]} if "n" in truth.params else {}
        name, value = next(item for item in truth.params.items() if item[0] != "n")
        with_prior = type(truth)(**known, **{name: lk.Normal(value, 1)})
        cells: list[list[str]] = [[], [], [], []]
        for rows in (100, 10**6):
            x, limit = truth.sample(rows, rng=1), truth.ppf(0.8)
            censored = lk.Censored.right(np.minimum(x, limit), censored=x >= limit)
            weights = np.random.default_rng(1).uniform(0.5, 2, rows)
            calls = [(model, x, None), (with_prior, x, None), (model, x, weights), (model, censored, None)]
            for cell, (own, data, own_weights) in zip(
                cells, calls[:3] if isinstance(truth, lk.VonMises) else calls
            ):
                cell.append(duration(best_time(partial(lk.fit, own, data, weights=own_weights), 0.05)[0]))
        yield type(truth).__name__, *(", ".join(cell) for cell in cells)


def shapes() -> Iterator[tuple[str, ...]]:
    counts = (2, 5, 16, 64, 256)
    yield "ns for each row and component", *(f"k={k}, full / diag" for k in counts)
    for d in (1, 2, 4, 5, 8, 17, 32, 64, 128, 256):
        cells = []
        for k in counts:
            rows, times = max(2 * k * d, 20000, min(10**6, 10**8 // (k * d * d))), []
            x, centres = clusters(rows, d, k)
            for structure in ("full", "diag"):
                model, start = model_and_start(centres, structure)
                seconds = best_time(partial(lk.em_step, model, x, start), 0.05)[0]
                times.append(f"{float(f'{1e9 * seconds / rows / k:.2g}'):g}")
            cells.append(" / ".join(times))
        yield f"d={d}", *cells
