"""The distribution of censored rows, estimated without a family."""

import numpy as np

from ..inputs.arrays import Array
from .canvas import evenly

_MOST_CUTS, _ROUNDS = 100, 2000


def _kaplan_meier(x: Array, is_exact: Array, weights: Array) -> tuple[Array, Array]:
    """A row that is censored at a time was still at risk then."""
    times, places = np.unique(x, return_inverse=True)
    events, leaving = np.bincount(places, weights * is_exact), np.bincount(places, weights)
    survival = np.cumprod(np.maximum(1 - events / np.cumsum(leaving[::-1])[::-1], 0))
    return times[events > 0], 1 - survival[events > 0]


def _turnbull(lower: Array, upper: Array, weights: Array) -> tuple[Array, Array]:
    """EM for the masses of the cells between cuts, where each row lies in a run of cells."""
    bounds = np.unique(np.r_[lower, upper])
    cuts = bounds[np.isfinite(bounds)]
    cuts, size = cuts[evenly(len(cuts), _MOST_CUTS)], min(len(cuts), _MOST_CUTS) + 1
    # Cell j runs from just above cut j − 1 up to cut j.
    last = np.searchsorted(cuts, upper)
    first = np.minimum(np.searchsorted(cuts, lower, "right"), last)
    runs = np.bincount(first * size + last, weights)
    first, last = np.divmod(np.flatnonzero(runs), size)
    shares, masses = runs[runs > 0] / runs.sum(), np.full(size, 1 / size)
    for _ in range(_ROUNDS):
        cdf = np.r_[0, np.cumsum(masses)]
        pulls = shares / (cdf[last + 1] - cdf[first])
        masses *= np.cumsum(np.bincount(first, pulls, size + 1) - np.bincount(last + 1, pulls, size + 1))[:-1]
    return cuts, np.cumsum(masses)[:-1]


def censored_cdf(lower: Array, upper: Array, weights: Array) -> tuple[Array, Array, bool]:
    """Points, the cdf at each, and whether it is a step function: if not, it is known only at the points."""
    is_exact = lower == upper
    if is_exact.any() and np.all(is_exact | (upper == np.inf)):
        return *_kaplan_meier(lower, is_exact, weights), True
    return *_turnbull(lower, upper, weights), False
