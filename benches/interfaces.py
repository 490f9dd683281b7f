"""Each family's fit through each kind of input, at four sizes, beside the peer on the same input."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import likeliest as lk
from harness import best_time
from workloads.fits import CONTINUOUS, DISCRETE, by_histogram

SIZES = {"100": 100, "1e4": 10**4, "1e6": 10**6, "1e7": 10**7}
INPUTS: dict[str, Callable[[np.ndarray], Any]] = {
    "array": lambda x: x,
    "float32": lambda x: x.astype(np.float32 if x.dtype.kind == "f" else np.int32),
    "strided": lambda x: np.repeat(x, 2, axis=0)[::2],
    "list": lambda x: x.tolist(),
    "pandas": lambda x: pd.Series(x) if x.ndim == 1 else pd.DataFrame(x),
    "Polars": lambda x: pl.Series(x) if x.ndim == 1 else pl.DataFrame(x),
    "chunks": lambda x: np.array_split(x, max(len(x) // 10**6, 1)),
}
#: A peer that takes longer than this on 1e4 rows searches, whatever the input. It is timed on at most 1e5
#: rows of an array, and scaled.
SEARCH_SECONDS = 4e-4


def ratios(model: Any, peer: Callable[[Any], Any], x: np.ndarray, searches: bool) -> dict[str, float]:
    found, part = {}, x[: 10**5]
    scaled = best_time(partial(peer, part), 0.01)[0] * len(x) / len(part) if searches else None
    for name, held_as in INPUTS.items():
        data = held_as(x)
        if name != "chunks":
            ours, theirs = partial(lk.fit, model, data), lambda data=data: peer(np.asarray(data))
        elif len(x) >= 10**6 and not isinstance(model, lk.Laplace):
            ours, theirs = (
                partial(lk.fit, model, lk.Chunks(data)),
                lambda data=data: peer(np.concatenate(data)),
            )
        else:
            continue
        found[name] = (scaled or best_time(theirs, 0.01)[0]) / best_time(ours, 0.01)[0]
    return found


def shown(ratio: float, least: float = 2) -> str:
    return f"{float(f'{ratio:.2g}'):g}×{' **missed**' * (ratio < least)}"


def summary(found: dict[str, float]) -> str:
    worst = min(found, key=found.__getitem__)
    return f"{shown(found['array'], 0)}; {worst} {shown(found[worst])}"


def rows() -> Iterator[tuple[str, ...]]:
    yield "Fit: ratio on an array; the worst input", *(f"n={label}" for label in SIZES)
    cases = [(truth, type(truth)(), partial(family.fit, **fixed)) for truth, family, fixed, *_ in CONTINUOUS]
    cases += [
        (truth, model, partial(by_histogram, logpmf, size=size)) for truth, model, logpmf, size in DISCRETE
    ]
    for truth, model, peer in cases:
        x, cells = truth.sample(10**7, rng=91), []
        searches = x.dtype.kind == "f" and best_time(partial(peer, x[: 10**4]), 0.01)[0] > SEARCH_SECONDS
        for count in SIZES.values():
            cells.append(summary(ratios(model, peer, x[:count], searches)))
        yield type(truth).__name__, *cells
