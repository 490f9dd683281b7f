"""Quantiles, expectations and modes for distributions that have no closed form for them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..inputs.arrays import Array

_SIGN = np.int64(-(2**63))


def special() -> Any:
    """``scipy.special``, imported on first use because it is slow to load."""
    import scipy.special

    return scipy.special


def _rank(x: Array) -> Array:
    """Maps doubles to integers in the same order. On those integers' bits it is its own inverse."""
    bits = x.view(np.int64)
    return np.where(bits < 0, _SIGN - bits, bits)


def first_true(test: Callable[[Array], Array], low: Array, high: Array, is_whole: bool) -> Array:
    """The smallest x in (low, high] that passes a monotone test.

    It divides the doubles between the two, not the distance, so it needs no scale and at most 64 rounds. A few
    problems are cut into many parts at once, which costs no more than cutting them in two.
    """
    decode: Callable[[Array], Array] = (
        (lambda k: k.astype(float)) if is_whole else lambda k: _rank(k).view(float)
    )
    below, above = (end.astype(np.int64) if is_whole else _rank(np.array(end, float)) for end in (low, high))
    parts = 64 if below.size <= 16 else 2
    steps = np.arange(1, parts).reshape(-1, *[1] * below.ndim)
    while (below + 1 < above).any():
        stride = np.maximum(above // parts - below // parts, 1)
        points = np.minimum(below + steps * stride, np.maximum(above - 1, below))
        passes = test(decode(points)) & (points > below)
        below = np.where(passes, below, points).max(axis=0)
        above = np.maximum(np.where(passes, points, above).min(axis=0), below)
    return decode(np.asarray(above))


@functools.cache
def half_interval_rule() -> tuple[Array, Array]:
    """Tanh-sinh nodes and weights on (0, 1). They crowd towards 0, down to 1e-290, for integrands that diverge."""
    t = np.arange(-97, 53) / 16
    odds = np.exp(np.pi * np.sinh(t))
    nodes = odds / (1 + odds)
    return nodes, np.pi / 16 * np.cosh(t) * nodes / (1 + odds)


def highest(function: Callable[[Array], Array], candidates: Array, finite: bool = False) -> float:
    """The best candidate, refined between its neighbours. With ``finite``, an infinite value does not count."""
    points = np.unique(candidates[np.isfinite(candidates)])
    for _ in range(12):
        values = function(points)
        best = int(np.argmax(np.where(np.isnan(values) | (finite & np.isinf(values)), -np.inf, values)))
        peak = points[best]
        points = np.union1d(
            np.linspace(points[max(best - 1, 0)], points[min(best + 1, len(points) - 1)], 41), peak
        )
    return float(peak)
