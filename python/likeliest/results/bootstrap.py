"""Percentile intervals from refits of resampled rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _likeliest as core
from ..errors import DataError, NoEstimateError
from ..inputs.arrays import Array

#: The rows that are resampled at a time, which bounds the memory.
_BATCH = 2**20


def _total(weights: Array) -> float:
    total = float(weights.sum())
    if not 1.5 <= total < 2**62:
        raise DataError(f"a bootstrap draws as many rows as the weights sum to, but that is {total:g}")
    return total


def resamples(weights: Array, count: int, seed: int) -> Iterator[core.Partition]:
    """``count`` resamples in batches. A weight stands for that many rows."""
    rng, rows, total = np.random.default_rng(seed), np.flatnonzero(weights > 0), _total(weights)
    step, is_even = max(_BATCH // len(rows), 1), (weights[rows] == 1).all()
    for size in (min(step, count - done) for done in range(0, count, step)):
        if is_even:
            yield core.Partition.even(
                size, len(rows), rows[rng.integers(len(rows), size=size * len(rows))], None
            )
        else:
            drawn = rng.multinomial(round(total), weights[rows] / total, size).astype(float)
            yield core.Partition.even(size, len(rows), np.tile(rows, size), drawn.ravel())


def percentiles(values: Array, level: float) -> tuple[Any, Any]:
    """The interval from values along the first axis, which are NaN where a resample has no estimate."""
    has_failed, tail = np.isnan(values).reshape(len(values), -1).any(axis=1), (1 - level) / 2
    if has_failed.mean() > tail:
        raise NoEstimateError(
            f"{has_failed.sum():,} of {len(values):,} resamples have no estimate, which is more than a tail "
            "of the interval holds; use method='profile', a prior, or regularize=True"
        )
    low, high = np.quantile(values[~has_failed], [tail, 1 - tail], axis=0, method="inverted_cdf")
    if np.all(low == high):
        raise NoEstimateError(
            "nearly every resample gives the same value, so the bootstrap shows no uncertainty; use "
            "method='profile'"
        )
    return (low, high) if np.ndim(low) else (float(low), float(high))


def resampled_weights(weights: Array, count: int, seed: int) -> Iterator[Array]:
    """Each resample as the number of times that it holds each row."""
    rng, total = np.random.default_rng(seed), _total(weights)
    return (rng.multinomial(round(total), weights / total).astype(float) for _ in range(count))
